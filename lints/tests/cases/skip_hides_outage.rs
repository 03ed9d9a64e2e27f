#[transform(on_item_failure = skip)] // fires
async fn by_default(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(on_item_failure = skip, max_failures(in_a_row = off), circuit_breaker = off)] // fires
async fn unbounded(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(on_item_failure = skip, circuit_breaker)]
async fn has_a_breaker(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(on_item_failure = skip, max_failures = 10)]
async fn accepts_the_loss(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(on_item_failure = dead_letter)]
async fn keeps_them(id: Id) -> Result<Page> {
    get(id).await
}

#[transform(on_item_failure = skip)]
async fn no_io(line: &str, seen: &Mutex<Set>) -> Result<Row> {
    seen.lock().await.insert(line);
    line.parse()
}

#[sink(on_item_failure = skip)]
async fn skips_only_permanent_failures(row: &Row) -> Result<()> {
    put(row).await
}

#[transform(on_item_failure = skip, blocking)] // fires
fn blocking_io(url: &str) -> Result<Response> {
    ureq::get(url).call()
}

#[transform(on_item_failure = skip, blocking)]
fn only_computes(image: &Image) -> Result<Image> {
    image.resize(SIZE)
}
