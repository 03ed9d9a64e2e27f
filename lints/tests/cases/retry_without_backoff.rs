#[transform(item_retry(backoff = none))] // fires
async fn none(id: Id) -> Result<Page> {
    get(id).await
}

#[source(node_retry(retries = 9, backoff = constant("0ms")))] // fires
async fn zero(#[output] out: &mut Output<Page>) -> Result<()> {
    out.send(get(FIRST).await?).await
}

#[edge(idempotent = true, backoff = none, retries = 4)] // fires
async fn edge(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(item_retry(retries = 1, backoff = none))]
async fn once(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(item_retry(backoff = none), rate_limit = "5/s")]
async fn paced(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(item_retry(backoff = constant("1ms")))]
async fn brief(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(item_retry(backoff = none))]
async fn no_io(id: Id) -> Result<Page> {
    tokio::task::yield_now().await;
    guess(id)
}
