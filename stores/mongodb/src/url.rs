//! Reads a `mongodb://` URL.

use std::time::Duration;

use idempot_store::{Result, StoreError};
use mongodb::Client;
use mongodb::options::ClientOptions;
use percent_encoding::percent_decode_str;

use crate::error::classify;
use crate::{MongoDbStore, MongoDbStoreBuilder};

/// The driver's own 30 s would delay the error at start, and let a call land long after its caller
/// has given up.
const SERVER_SELECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes the client, which connects on first use.
pub(crate) async fn open(url: &str) -> Result<(Client, MongoDbStoreBuilder)> {
    // A list of hosts makes this no URL to a general parser, and the driver refuses options that it
    // does not know. So ours are cut out of the text.
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut collection, mut create_index, mut theirs) = (None, true, Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("collection" | "table", name)) => {
                let name = percent_decode_str(name).decode_utf8();
                collection = Some(name.map_err(|_| wrong("`collection` is UTF-8"))?);
            }
            Some(("create_index", flag)) => {
                let flag = flag.parse();
                create_index = flag.map_err(|_| wrong("`create_index` is true or false"))?;
            }
            _ => theirs.push(pair),
        }
    }

    let url = format!("{base}?{}", theirs.join("&"));
    let mut options = ClientOptions::parse(url).await.map_err(classify)?;
    options
        .server_selection_timeout
        .get_or_insert(SERVER_SELECTION_TIMEOUT);
    let client = Client::with_options(options).map_err(classify)?;
    let database = client.default_database();
    let database = database.unwrap_or_else(|| client.database("idempot"));
    let mut builder = MongoDbStore::builder(database).create_index(create_index);
    if let Some(name) = collection {
        builder = builder.collection(name);
    }
    Ok((client, builder))
}

fn wrong(reason: &str) -> StoreError {
    StoreError::misconfigured(format!("invalid MongoDB URL: {reason}"))
}
