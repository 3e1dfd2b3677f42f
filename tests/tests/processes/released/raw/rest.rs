//! The stores that take JSON over HTTP.

use std::fs;

use idempot::store::d1::D1Store;
use idempot::store::d1::reqwest::{Certificate, Client};
use idempot_test_support::server_url;
use serde_json::{Value, json};
use url::{Position, Url};

use super::{Raw, text};

fn option(url: &Url, name: &str) -> Option<String> {
    let mut options = url.query_pairs();
    options.find_map(|option| (option.0 == name).then(|| option.1.into_owned()))
}

async fn post(store: &Url, target: &str, headers: &[(&str, &str)], body: Value) -> Value {
    #[allow(deprecated, reason = "it is the provider that the stores build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = Client::builder().no_proxy();
    if let Some(path) = option(store, "ca_file") {
        client = client.tls_certs_only([Certificate::from_pem(&fs::read(path).unwrap()).unwrap()]);
    }
    let mut request = client.build().unwrap().post(target).body(body.to_string());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = request.send().await.unwrap();
    let (status, text) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success(), "{status}: {text}");
    serde_json::from_str(&text).unwrap()
}

/// Posts to the host of an `upstash://` or a `d1://` URL, and returns the result.
async fn post_with_token(url: &Url, body: Value) -> Value {
    let plain = option(url, "tls").is_some_and(|tls| tls == "false");
    let place = &url[Position::BeforeHost..Position::AfterPath];
    let target = format!("{}://{place}", if plain { "http" } else { "https" });
    let token = percent_encoding::percent_decode_str(url.password().unwrap());
    let bearer = format!("Bearer {}", token.decode_utf8_lossy());
    post(url, &target, &[("authorization", &bearer)], body).await["result"].take()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// A line is a key and its value.
pub struct Upstash(Url);

impl Raw for Upstash {
    const FILE: &str = "upstash.txt";
    const HAS_DATES: bool = false;

    async fn open(server: &str) -> Self {
        Self(server_url(server).parse().unwrap())
    }

    fn url(&self) -> String {
        self.0.to_string()
    }

    async fn load(&self, file: &[u8]) {
        let pairs = text::pairs(file).flat_map(|(key, value)| [key, value]);
        post_with_token(&self.0, ["MSET"].into_iter().chain(pairs).collect()).await;
    }

    async fn dump(&self) -> Vec<u8> {
        let mut lines = Vec::new();
        for key in items(&post_with_token(&self.0, json!(["KEYS", "*"])).await) {
            let value = post_with_token(&self.0, json!(["GET", key])).await;
            lines.push([key, &value].map(|text| text.as_str().unwrap()).join(" "));
        }
        text::file("", lines)
    }
}

/// There is one database, so the table gets a name of its own.
pub struct D1 {
    url: Url,
    table: String,
}

impl D1 {
    async fn run(&self, statements: impl IntoIterator<Item = &str>) -> Value {
        let query = |sql| json!({ "sql": sql, "params": [] });
        let batch = Value::from_iter(statements.into_iter().map(query));
        post_with_token(&self.url, json!({ "batch": batch })).await
    }
}

impl Raw for D1 {
    const FILE: &str = "d1.sql";
    const HAS_DATES: bool = true;

    async fn open(server: &str) -> Self {
        let (url, table) = (server_url(server).parse().unwrap(), text::new_name());
        Self { url, table }
    }

    fn url(&self) -> String {
        text::with_option(self.url.as_str(), "table", &self.table)
    }

    async fn load(&self, file: &[u8]) {
        let script = str::from_utf8(file)
            .unwrap()
            .replace("idempot_records", &self.table);
        self.run(script.trim_end().split_terminator(';')).await;
    }

    async fn dump(&self) -> Vec<u8> {
        let outcomes = self.run([&*text::sqlite_inserts(&self.table)]).await;
        let line = |row: &Value| row["line"].as_str().unwrap().to_owned();
        let ddl = D1Store::ddl("idempot_records").unwrap();
        text::file(&ddl, items(&outcomes[0]["results"]).map(line))
    }
}

/// A line is an item, as it is on the wire. Nothing is signed, so the server has to be an emulator.
pub struct DynamoDb(Url);

impl DynamoDb {
    async fn call(&self, action: &str, mut body: Value) -> Value {
        body["TableName"] = self.0.host_str().into();
        let endpoint = option(&self.0, "endpoint").expect("an emulator's URL has an endpoint");
        let region = option(&self.0, "region").unwrap();
        let signature = format!(
            "AWS4-HMAC-SHA256 Credential=test/20260101/{region}/dynamodb/aws4_request, \
             SignedHeaders=host, Signature=0"
        );
        let headers = [
            ("authorization", &*signature),
            ("content-type", "application/x-amz-json-1.0"),
            ("x-amz-target", &format!("DynamoDB_20120810.{action}")),
        ];
        post(&self.0, &endpoint, &headers, body).await
    }
}

impl Raw for DynamoDb {
    const FILE: &str = "dynamodb.jsonl";
    const HAS_DATES: bool = true;

    async fn open(server: &str) -> Self {
        let mut url = Url::parse(&server_url(server)).unwrap();
        url.set_host(Some(&text::new_name())).unwrap();
        Self(url)
    }

    fn url(&self) -> String {
        self.0.to_string()
    }

    async fn load(&self, file: &[u8]) {
        let table = json!({
            "AttributeDefinitions": [{ "AttributeName": "id", "AttributeType": "S" }],
            "KeySchema": [{ "AttributeName": "id", "KeyType": "HASH" }],
            "BillingMode": "PAY_PER_REQUEST",
        });
        self.call("CreateTable", table).await;
        for item in serde_json::Deserializer::from_slice(file).into_iter::<Value>() {
            self.call("PutItem", json!({ "Item": item.unwrap() })).await;
        }
    }

    async fn dump(&self) -> Vec<u8> {
        let scan = self.call("Scan", json!({ "ConsistentRead": true })).await;
        text::file("", items(&scan["Items"]).map(Value::to_string))
    }
}
