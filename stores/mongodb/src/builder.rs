use std::fmt;
use std::time::Duration;

use idempot_store::{RecordId, Result, Store, StoreError};
use mongodb::bson::doc;
use mongodb::options::{
    CollectionOptions, IndexOptions, ReadConcern, ReadPreference, SelectionCriteria, WriteConcern,
};
use mongodb::{Database, IndexModel};

use crate::MongoDbStore;

/// Ends the wait of a write whose caller gave up long ago.
const MAJORITY_TIMEOUT: Duration = Duration::from_secs(10);

/// The settings of a [`MongoDbStore`].
#[derive(Clone)]
#[must_use]
pub struct MongoDbStoreBuilder {
    database: Database,
    collection: String,
    create_index: bool,
}

impl MongoDbStoreBuilder {
    pub(crate) fn new(database: Database) -> Self {
        Self {
            database,
            collection: "idempot_records".into(),
            create_index: true,
        }
    }

    /// The collection that holds the records. The default is `idempot_records`.
    pub fn collection(mut self, name: impl Into<String>) -> Self {
        self.collection = name.into();
        self
    }

    /// Whether to create the TTL index, through which the server frees expired records. On by
    /// default. An app's own migration makes it with
    /// `createIndex({ expires_at: 1 }, { expireAfterSeconds: 0 })`.
    pub fn create_index(mut self, create: bool) -> Self {
        self.create_index = create;
        self
    }

    /// Checks that the collection can be read, and creates its index.
    pub async fn build(self) -> Result<MongoDbStore> {
        let name = &self.collection;
        if name.is_empty() || name.contains(['$', '\0']) || name.starts_with("system.") {
            return Err(StoreError::misconfigured(
                "a MongoDB `collection` has a name, without `$` and not under `system.`",
            ));
        }
        let mut majority = WriteConcern::majority();
        majority.w_timeout = Some(MAJORITY_TIMEOUT);
        let options = CollectionOptions::builder()
            .write_concern(majority)
            .read_concern(ReadConcern::majority())
            .selection_criteria(SelectionCriteria::from(ReadPreference::Primary))
            .build();
        let store = MongoDbStore::new(self.database.collection_with_options(name, options));

        store.get(RecordId::random()).await?;
        if self.create_index {
            let index = ttl_index();
            let creation = store.run(|records| async move { records.create_index(index).await });
            creation.await?;
        }
        Ok(store)
    }
}

fn ttl_index() -> IndexModel {
    let options = IndexOptions::builder().expire_after(Duration::ZERO).build();
    IndexModel::builder()
        .keys(doc! { "expires_at": 1 })
        .options(options)
        .build()
}

impl fmt::Debug for MongoDbStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MongoDbStoreBuilder")
            .field("database", &self.database.name())
            .field("collection", &self.collection)
            .field("create_index", &self.create_index)
            .finish()
    }
}
