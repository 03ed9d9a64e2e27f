//! MongoDB: a scan that resumes, and sinks with an outcome for each document.
//!
//! The driver repeats a call only once, and never a cursor's next batch, so its retry is off and the
//! connector's is on. Every write here does no harm when it is made twice.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::mongodb::{MongoDb, bson::doc};
//!
//! #[derive(serde::Deserialize, serde::Serialize)]
//! struct Order {
//!     cents: i64,
//! }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mongo = MongoDb::new("mongodb://localhost")?;
//! let paid = mongo.collection("shop", "orders").scan(doc! { "status": "paid" });
//! Pipeline::new(paid.source::<Order>())
//!     .to(mongo.collection("shop", "archive").insert())
//!     .checkpoint("archive.checkpoint")
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod document;
mod error;
mod fence;
mod sink;
mod source;

use ::mongodb::Client;
pub use ::mongodb::bson;
use ::mongodb::bson::{Document, RawDocumentBuf, doc};
use ::mongodb::options::{Acknowledgment, ClientOptions, ConnectionString};
use serde::Serialize;
use steadline::{BatchSinkNode, Verdict};

use self::error::judge;
pub use self::sink::CollectionSink;
use self::source::Find;
pub use self::source::{Scan, ScanSource};
pub use crate::Error;
use crate::documents::{self, Store, described};
use crate::kit::{self, CONNECT_TIMEOUT};

/// A client for a `mongodb://` or `mongodb+srv://` connection string, which must not ask for `w=0`.
pub type MongoDb = documents::Client<Backend>;

/// The settings of a [`MongoDb`] client that its connection string does not hold.
pub type Builder = documents::Builder<Backend>;

/// How each kind of call is repeated. `opens`, `source` and `sink` each retry for 5 minutes.
pub type Resilience = kit::Resilience<MongoDb>;

/// A collection, on its way to being a source or a sink. Made by [`MongoDb::collection`].
pub type Collection = documents::Collection<Backend>;

impl MongoDb {
    /// A collection, which must exist by the time that a job runs.
    pub fn collection(&self, database: &str, name: &str) -> Collection {
        Collection::new(self, database, name)
    }
}

impl Collection {
    /// Reads the documents that match `filter`, in the order of their `_id`. `doc! {}` matches all.
    pub fn scan(self, filter: Document) -> Scan {
        let projection = doc! {};
        Scan::new(self, Find { filter, projection })
    }

    /// A sink that adds each item as a document, once.
    ///
    /// An item with no `_id` gets an `ObjectId`, which a resume or a redelivery gives it again.
    /// One with an `_id` that is taken fails, unless the stored document is the same.
    pub fn insert<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<CollectionSink<T>> {
        CollectionSink::node(self, None)
    }

    /// A sink that replaces the document with the same values in the fields of `key`, or else adds one.
    ///
    /// The key must be `["_id"]`, or have a unique index.
    pub fn upsert<T: Serialize + Sync + 'static>(
        self,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> BatchSinkNode<CollectionSink<T>> {
        CollectionSink::node(self, Some(key.into_iter().map(Into::into).collect()))
    }
}

/// Stands for MongoDB in the types of [`documents`].
#[derive(Debug, Clone, Default)]
pub struct Backend;

type Handle = ::mongodb::Collection<RawDocumentBuf>;

impl Store for Backend {
    const NAME: &str = "mongodb";
    const POLICIES: [&str; 3] = ["mongodb open", "mongodb source", "mongodb sink"];

    type Extra = ();
    type Address = ConnectionString;
    type Connection = Client;
    type Handle = Handle;

    fn parse(&self, address: &str) -> Result<ConnectionString, Error> {
        let words = "the MongoDB connection string is not valid; it looks like \
            `mongodb://user:password@host/?option=value`, with each `@`, `:` or `/` in the password percent-encoded";
        let address = ConnectionString::parse(address);
        let address = address.map_err(|it| described(Verdict::Fatal, words, it))?;
        match address.write_concern.as_ref().and_then(|it| it.w.as_ref()) {
            Some(Acknowledgment::Nodes(0)) => Err(Error::setting(
                "with `w=0` MongoDB does not say whether a write was made, so items would be lost",
            )),
            _ => Ok(address),
        }
    }

    async fn connect(&self, address: &ConnectionString, (): &()) -> Result<Client, Error> {
        let mut options = ClientOptions::parse(address.clone()).await.map_err(judge)?;
        (options.retry_reads, options.retry_writes) = (Some(false), Some(false));
        options.max_adaptive_retries = Some(0);
        // Below an attempt's timeout, so that the error can say why no server would do.
        (options.server_selection_timeout).get_or_insert(CONNECT_TIMEOUT);
        let concern = options.write_concern.get_or_insert_default();
        concern.w.get_or_insert(Acknowledgment::Majority);
        Client::with_options(options).map_err(judge)
    }

    /// The server would make a missing collection for a sink, and call it empty for a source, so a
    /// name that is misspelt would pass unnoticed.
    async fn open(client: &Client, database: &str, name: &str) -> Result<Handle, Error> {
        // In this form it needs no right but one to the collection itself.
        let list = doc! {
            "listCollections": 1,
            "filter": { "name": name },
            "nameOnly": true,
            "authorizedCollections": true,
        };
        let db = client.database(database);
        let reply = db.run_command(list).await.map_err(judge)?;
        let first = (reply.get_document("cursor").ok())
            .and_then(|it| it.get_array("firstBatch").ok()?.first()?.as_document());
        match first.and_then(|it| it.get_str("type").ok()) {
            Some("collection") => Ok(db.collection(name)),
            Some(kind) => Err(Error::setting(format!(
                "`{database}.{name}` is a {kind}, in which `_id` need not be unique; name a plain collection"
            ))),
            None => Err(Error::setting(format!(
                "MongoDB has no collection `{database}.{name}`, or this user has no right to it"
            ))),
        }
    }
}
