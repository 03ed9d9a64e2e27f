//! The servers that `tests/services` has started, and a database on them for each test.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use futures::TryStreamExt;
use mongodb::bson::{Document, doc};
use mongodb::{Client, Database};
use steadline_connectors::mongodb::{Collection, MongoDb};
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::time::sleep;

/// A test that moves the primary, or sets the one fail point, has the servers to itself.
static SERVERS: RwLock<()> = RwLock::const_new(());

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `tests/services mongodb`"))
}

pub(crate) fn home() -> PathBuf {
    variable("STEADLINE_MONGODB_HOME").into()
}

pub(crate) fn ports() -> [u16; 2] {
    let first = variable("STEADLINE_MONGODB_PORT").parse().unwrap();
    [first, first + 1]
}

/// That of a server which is in no replica set, and asks for no login.
pub(crate) fn standalone_port() -> u16 {
    variable("STEADLINE_MONGODB_STANDALONE_PORT")
        .parse()
        .unwrap()
}

pub(crate) fn password() -> String {
    let password = fs::read_to_string(home().join("password")).unwrap();
    password.trim().to_owned()
}

/// For one server, or a proxy before it.
pub(crate) fn direct_url(port: u16) -> String {
    let password = password();
    format!("mongodb://tester:{password}@127.0.0.1:{port}/?directConnection=true")
}

pub(crate) fn url() -> String {
    let (password, [first, second]) = (password(), ports());
    format!("mongodb://tester:{password}@127.0.0.1:{first},127.0.0.1:{second}/?replicaSet=tests")
}

pub(crate) async fn admin(url: &str) -> Database {
    Client::with_uri_str(url).await.unwrap().database("admin")
}

pub(crate) async fn until_done(admin: &Database, command: Document) {
    for _ in 0..600 {
        if admin.run_command(command.clone()).await.is_ok() {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    admin.run_command(command).await.unwrap();
}

/// Makes a replica set with a user, unless another program has.
async fn initiate() {
    let [first, second] = ports().map(|port| format!("127.0.0.1:{port}"));
    let anyone = admin(&format!("mongodb://{first}/?directConnection=true")).await;
    let hello = anyone.run_command(doc! { "hello": 1 }).await.unwrap();
    if hello.contains_key("setName") {
        return;
    }
    // A set of one elects itself at once. After that, only a test may start an election.
    let [first, second] = [(0, first), (1, second)].map(|(id, it)| doc! { "_id": id, "host": it });
    let set = doc! { "_id": "tests", "members": [&first] };
    until_done(&anyone, doc! { "replSetInitiate": set }).await;
    let user = doc! { "createUser": "tester", "pwd": password(), "roles": ["root"] };
    until_done(&anyone, user).await;

    let tester = admin(&direct_url(ports()[0])).await;
    let settings = doc! { "electionTimeoutMillis": 3_600_000 };
    let set =
        doc! { "_id": "tests", "version": 2, "members": [first, second], "settings": settings };
    until_done(&tester, doc! { "replSetReconfig": set }).await;
    let note = doc! { "appendOplogNote": 1, "data": {}, "writeConcern": { "w": 2 } };
    until_done(&tester, note).await;
}

/// A new database that has the collection `items`.
pub(crate) struct Shop {
    pub(crate) db: Database,
    pub(crate) primary: u16,
    _turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
}

impl Shop {
    pub(crate) async fn new() -> Self {
        Self::create(Ok(SERVERS.read().await)).await
    }

    pub(crate) async fn alone() -> Self {
        Self::create(Err(SERVERS.write().await)).await
    }

    async fn create(
        _turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
    ) -> Self {
        static INITIATED: OnceCell<()> = OnceCell::const_new();
        INITIATED.get_or_init(initiate).await;
        let client = Client::with_uri_str(url()).await.unwrap();
        let db = client.database(&format!("test_{:x}", fastrand::u64(..)));
        db.create_collection("items").await.unwrap();
        let hello = db.run_command(doc! { "hello": 1 }).await.unwrap();
        let (_, port) = hello.get_str("primary").unwrap().split_once(':').unwrap();
        let primary = port.parse().unwrap();
        Self { db, primary, _turn }
    }

    /// By way of the connector.
    pub(crate) fn items(&self) -> Collection {
        self.items_at(&url())
    }

    pub(crate) fn items_at(&self, url: &str) -> Collection {
        (MongoDb::new(url).unwrap()).collection(self.db.name(), "items")
    }

    pub(crate) fn bare(&self) -> mongodb::Collection<Document> {
        self.db.collection("items")
    }

    pub(crate) async fn run(&self, command: Document) {
        self.db.run_command(command).await.unwrap();
    }

    pub(crate) async fn unique_index(&self, field: &str) {
        let index = doc! { "key": { field: 1 }, "name": field, "unique": true };
        (self.run(doc! { "createIndexes": "items", "indexes": [index] })).await;
    }

    pub(crate) async fn documents(&self) -> Vec<Document> {
        let items = self.bare();
        let all = items.find(doc! {}).sort(doc! { "n": 1 }).await.unwrap();
        all.try_collect().await.unwrap()
    }

    /// The field `n` of each document, in order.
    pub(crate) async fn numbers(&self) -> Vec<i32> {
        let all = self.documents().await;
        all.iter().map(|it| it.get_i32("n").unwrap()).collect()
    }
}

pub(crate) fn numbered(count: i32) -> Vec<Document> {
    (0..count).map(|n| doc! { "n": n }).collect()
}
