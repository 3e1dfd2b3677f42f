use futures_util::TryStreamExt;
use idempot::store::mongodb::mongodb::bson::{Document, doc};
use idempot::store::mongodb::mongodb::{Client, Database};
use idempot_test_support::server_url;
use url::Url;

use super::{Raw, text};

const COLLECTION: &str = "idempot_records";

/// The file has one BSON document after another, as `mongodump` writes them.
pub struct MongoDb {
    url: Url,
    database: Database,
}

impl Raw for MongoDb {
    const FILE: &str = "mongodb.bson";
    const HAS_DATES: bool = true;

    async fn open(server: &str) -> Self {
        let mut url = Url::parse(&server_url(server)).unwrap();
        url.set_path(&text::new_name());
        let client = Client::with_uri_str(&url).await.unwrap();
        let database = client.default_database().unwrap();
        Self { url, database }
    }

    fn url(&self) -> String {
        self.url.to_string()
    }

    async fn load(&self, mut file: &[u8]) {
        let index =
            doc! { "key": { "expires_at": 1 }, "name": "expires_at_1", "expireAfterSeconds": 0 };
        let create = doc! { "createIndexes": COLLECTION, "indexes": [index] };
        self.database.run_command(create).await.unwrap();
        let mut documents = Vec::new();
        while !file.is_empty() {
            documents.push(Document::from_reader(&mut file).unwrap());
        }
        let collection = self.database.collection::<Document>(COLLECTION);
        collection.insert_many(documents).await.unwrap();
    }

    async fn dump(&self) -> Vec<u8> {
        let collection = self.database.collection::<Document>(COLLECTION);
        let mut documents = collection
            .find(doc! {})
            .sort(doc! { "_id": 1 })
            .await
            .unwrap();
        let mut file = Vec::new();
        while let Some(document) = documents.try_next().await.unwrap() {
            document.to_writer(&mut file).unwrap();
        }
        file
    }
}
