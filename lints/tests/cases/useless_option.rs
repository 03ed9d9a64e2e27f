#[transform(node_retry = 3)] // fires
async fn nothing_to_set_up(id: Id) -> Result<Page> {}

#[transform(ordered = false)] // fires in the command
async fn one_at_a_time(id: Id) -> Result<Page> {}

#[transform(timeout = "1s", max_failures = 10)] // fires
async fn fails_at_once(id: Id) -> Result<Page> {}

#[transform(
    item_retry(retries = 0, jitter = equal), // fires
    node_retry(retries = 2), // fires
    circuit_breaker(
        max_pause = "1m", // fires
        min_calls = 5 // fires
    ),
)]
async fn in_groups(id: Id) -> Result<Page> {}

#[transform(circuit_breaker(sample = "1m"), concurrency = 2)] // fires
async fn alone_in_its_group(id: Id) -> Result<Page> {}

#[transform(
    node_retry = 3,
    ordered = false,
    concurrency = WORKERS,
    max_failures = 10,
    on_item_failure = dead_letter,
    circuit_breaker(when_open = WHEN_OPEN, max_pause = "1m", failure_rate = 0.5, min_calls = 5),
)]
async fn all_in_use(id: Id, #[setup] db: &Db) -> Result<Page> {}

#[source(node_retry = 3)]
async fn a_body_is_setup(#[output] out: &mut Output<Page>) -> Result<()> {
    read(out).await
}

#[transform(node_retry = off, max_failures = 10, policy = Lenient)]
async fn deliberate(id: Id) -> Result<Page> {}

#[edge(idempotent = true, timeout = "1m", deadline = "10s")] // fires
async fn cut_short(id: Id) -> Result<Page> {}

#[transform(concurrency = 8)] // fires
fn never_overlaps(id: Id) -> Page {}

#[transform(concurrency = 8, blocking)]
fn on_threads(id: Id) -> Page {}
