//! Return types that are a `Result` under another name, or only named like one.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use steadline::{Context, EdgeError, Output, Pipeline, Verdict, edge, sink, source, transform};

use super::Log;

type ShopResult<T> = Result<T, io::Error>;
type PageResult<T> = ShopResult<Vec<T>>;

#[transform]
async fn double(number: u32, #[context] cx: &Context) -> ShopResult<u32> {
    match cx.attempt() {
        1 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(number * 2),
    }
}

#[source]
async fn numbers(#[output] out: &mut Output<u32>) -> ShopResult<()> {
    Ok(out.send(4).await?)
}

#[sink]
fn refuse(number: &u32, seen: Log<u32>) -> ShopResult<()> {
    seen.lock().unwrap().push(*number);
    Err(io::ErrorKind::InvalidData.into())
}

#[tokio::test(start_paused = true)]
async fn an_alias_is_retried_and_fails_like_any_result() {
    let seen = Log::default();
    let job = Pipeline::new(numbers()).then(double());
    assert!(job.to(refuse(seen.clone())).run().await.is_err());
    assert_eq!(*seen.lock().unwrap(), [8]);
}

#[derive(Debug, PartialEq)]
struct SearchResult<T>(T);

struct Query(u32);

#[transform]
fn search(query: Query) -> SearchResult<u32> {
    SearchResult(query.0)
}

struct Index<Row>(Row);

impl<Row: Clone + Send + Sync> Index<Row> {
    #[transform]
    fn first(&self, _: &u32) -> SearchResult<Row> {
        SearchResult(self.0.clone())
    }
}

#[tokio::test(start_paused = true)]
async fn a_type_that_is_only_named_like_a_result_is_an_item() {
    assert_eq!(search().call(Query(1)).await.unwrap(), SearchResult(1));
    assert_eq!(Index('a').first().call(1).await.unwrap(), SearchResult('a'));
}

#[edge(idempotent = true)]
async fn page(calls: &AtomicU32) -> PageResult<u32> {
    match calls.fetch_add(1, Ordering::Relaxed) {
        0 => Err(io::ErrorKind::TimedOut.into()),
        call => Ok(vec![call]),
    }
}

#[tokio::test(start_paused = true)]
async fn an_edge_may_return_an_alias() {
    assert_eq!(page(&AtomicU32::new(0)).await.unwrap(), [1]);
}

#[derive(Debug, thiserror::Error)]
enum ShopError {
    #[error("the till is down")]
    Till(#[from] io::Error),
    #[error(transparent)]
    Edge(#[from] EdgeError<ShopError>),
}

#[edge(idempotent = true)]
async fn ring(calls: &Log<u32>, amount: u32) -> Result<(), ShopError> {
    calls.lock().unwrap().push(amount);
    Err(io::Error::from(io::ErrorKind::TimedOut).into())
}

#[transform]
async fn sell(amount: &u32, calls: Log<u32>) -> Result<(), ShopError> {
    Ok(ring(&calls, *amount).await?)
}

#[tokio::test(start_paused = true)]
async fn an_edge_and_its_node_may_share_an_error_enum_which_keeps_the_mark() {
    let calls = Log::default();
    assert!(sell(calls.clone()).call(5).await.is_err());
    assert_eq!(*calls.lock().unwrap(), [5; 4]);
    let error = ShopError::from(ring(&calls, 5).await.unwrap_err());
    assert_eq!(steadline::Failure::new(error).verdict(), Verdict::Exhausted);
}
