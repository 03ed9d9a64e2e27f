use std::thread::sleep as nap;
use std::{fs, thread};

#[transform]
async fn direct(path: &Path, http: &reqwest::blocking::Client, rt: &Handle) -> Result<()> {
    std::thread::sleep(PAUSE); // fires
    thread::sleep(PAUSE); // fires
    nap(PAUSE); // fires
    let text = fs::read_to_string(path)?; // fires
    let file = std::fs::OpenOptions::new().append(true).open(path)?; // fires
    std::fs::File::create(path)?.write_all(b"once")?; // fires
    std::process::Command::new("ls").arg(path).output()?; // fires
    http.get(URL).send()?; // fires
    reqwest::blocking::get(URL)?.text()?; // fires
    ureq::get(URL).call()?; // fires
    rt.block_on(work()); // fires
    println!("{}", std::fs::read(path)?.len()); // fires
    names.iter().map(|name| std::fs::read(name)).count(); // fires
    Ok(())
}

#[source]
async fn bridged(#[output] out: &mut Output<u8>) {
    out.blocking_send(1); // fires
}

#[edge(idempotent = true)]
async fn in_an_edge() -> Result<()> {
    use std::thread::sleep;
    sleep(PAUSE); // fires
    Ok(())
}

#[transform]
async fn through_helpers(&self, path: &Path, store: &Arc<Store>) -> Result<()> {
    disk::load(path)?; // fires in the command
    store.cache.refresh(); // fires in the command
    Store::open().cache.refresh(); // fires in the command
    ping(3);
    in_an_edge().await?;
    Ok(())
}

mod disk {
    pub use self::inner::*;

    mod inner {
        use super::super::*;

        pub fn load(path: &Path) -> Result<Vec<u8>> {
            fs::read(path)
        }
    }
}

struct Store {
    cache: Cache,
}

struct Cache;

impl Store {
    fn open() -> Self {}
}

impl Cache {
    fn refresh(&self) {
        Self::wait();
    }

    fn wait() {
        nap(PAUSE);
    }
}

fn ping(n: u8) {
    pong(n)
}

fn pong(n: u8) {
    ping(n)
}

#[transform]
async fn near_misses(path: &Path, other: &Other, nap: Nap) -> Result<()> {
    tokio::time::sleep(PAUSE).await;
    tokio::fs::read(path).await?;
    tokio::task::spawn_blocking(move || std::fs::read(path)).await??;
    tokio::task::block_in_place(|| disk::load(path));
    let later = || std::thread::sleep(PAUSE);
    std::process::Command::new("ls").spawn()?;
    std::fs::metadata::<()>;
    other.refresh();
    nap(PAUSE);
    Ok(())
}

mod with_tokio {
    use tokio::fs::{self, File};

    #[transform]
    async fn twins(path: &Path) -> Result<()> {
        fs::read(path).await?;
        let opening = File::open(path);
        tokio::try_join!(fs::write(path, ""), opening)?;
        timeout(PAUSE, fs::read(path)).await??;
        Ok(())
    }
}

#[transform(blocking)]
fn plain(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
}

#[transform]
async fn holds_a_guard(x: u8, state: &Mutex<u8>) {
    let guard = state.lock();
    std::thread::sleep(PAUSE); // fires
}

#[other_crate::transform]
async fn not_ours(x: u8) {
    std::thread::sleep(PAUSE);
}

#[transform]
async fn clients(id: Id, redis: &redis::Client, pg: &mut PgConnection) -> Result<()> {
    let mut cache = redis.get_connection()?; // fires
    let names: Names = cache.hgetall(id)?; // fires
    names.get(id).unwrap();
    users::table.find(id).first(pg)?; // fires
    redis.get_multiplexed_async_connection().await?.get(id).await
}

#[transform]
fn plain_with_no_option(url: &str) -> Result<Response> {
    reqwest::blocking::get(url) // fires
}

#[sink]
fn a_short_write(row: &str) -> Result<()> {
    std::fs::write(PATH, row)
}

#[transform]
async fn waits_on_others(id: Id, pool: &r2d2::Pool<Manager>, kafka: &rdkafka::producer::BaseProducer) -> Result<()> {
    let connection = pool.get()?; // fires
    kafka.flush(WAIT)?; // fires
    let mut child = std::process::Command::new("convert").spawn()?;
    child.wait()?; // fires
    Ok(())
}

#[transform]
async fn only_queues(id: Id, connection: &mut redis::aio::ConnectionManager) -> Result<()> {
    let mut pipe = redis::pipe();
    pipe.incr(id, 1);
    pipe.query_async(connection).await
}
