//! Clients as an app would make them, with static credentials and nothing to look up.

use std::time::{Duration, UNIX_EPOCH};

use aws_smithy_async::time::StaticTimeSource;
use idempot_dynamodb::aws_sdk_dynamodb::config::retry::RetryConfig;
use idempot_dynamodb::aws_sdk_dynamodb::config::{BehaviorVersion, Builder, Credentials, Region};
use idempot_dynamodb::aws_sdk_dynamodb::{Client, Config};
use idempot_store::Token;
use url::Url;

/// The endpoint in the URL that this variable holds.
pub fn endpoint(variable: &str) -> String {
    let url = Url::parse(&crate::url(variable)).unwrap();
    let endpoint = url.query_pairs().find(|(name, _)| name == "endpoint");
    endpoint.expect("this test needs an emulator").1.into()
}

pub fn url(endpoint: &str, table: &str) -> String {
    format!("dynamodb://test:hunter2@{table}?region=us-east-1&endpoint={endpoint}")
}

pub fn new_table_name() -> String {
    format!("Test_{}", Token::random())
}

pub fn client(endpoint: &str) -> Client {
    Client::from_conf(config(endpoint).build())
}

/// A client of a host whose clock stands at this Unix time.
pub fn client_at(endpoint: &str, millis: u64) -> Client {
    let clock = StaticTimeSource::new(UNIX_EPOCH + Duration::from_millis(millis));
    Client::from_conf(config(endpoint).time_source(clock).build())
}

fn config(endpoint: &str) -> Builder {
    Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .credentials_provider(Credentials::new("test", "hunter2", None, None, "tests"))
        .region(Region::new("us-east-1"))
        .endpoint_url(endpoint)
        .retry_config(RetryConfig::disabled())
}
