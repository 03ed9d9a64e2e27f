use reqwest::Client;
use steadline::Context;
use uuid::Uuid;

#[transform]
async fn made_here(bill: &Bill, http: &Client, sqs: &aws_sdk_sqs::Client, #[context] cx: &Context) -> Result<()> {
    http.post(URL).header("Idempotency-Key", Uuid::now_v7().to_string()).send().await?; // fires
    let stamp = Utc::now().timestamp_millis(); // fires
    let key = format!("{}-{stamp}", bill.id);
    http.post(URL).header(IDEMPOTENCY_KEY, key).send().await?;
    http.post(URL).json(&json!({ "sum": bill.sum, "idempotency_key": nanoid!() })).send().await?; // fires
    http.post(URL).json(&Charge { idempotency_key: rand::random(), sum: 1 }).send().await?; // fires
    let id = format!("{}/{}", cx.key(), cx.attempt()); // fires
    sqs.send_message().message_deduplication_id(id).send().await?;
    http.put(format!("{URL}/{}", Uuid::new_v4())).send().await?; // fires
    Ok(())
}

#[edge(idempotent = true)]
async fn upserts(bill: &Bill, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("INSERT INTO bills (id, sum) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING")
        .bind(Uuid::new_v4()) // fires
        .bind(bill.sum)
        .execute(db)
        .await
}

fn token() -> String {
    Uuid::new_v4().to_string()
}

async fn submit(http: &Client, reference: &str) -> Result<Response> {
    http.post(URL).header("Idempotency-Key", reference).send().await
}

async fn submit_afresh(http: &Client) -> Result<Response> {
    submit(http, &token()).await
}

#[transform]
async fn through_helpers(bill: &Bill, http: &Client) -> Result<Response> {
    submit(http, &Uuid::new_v4().to_string()).await?; // fires in the command
    submit_afresh(http).await // fires in the command
}

#[sink]
async fn under_a_library(bill: &Bill, http: &Client) -> Result<()> {
    let once = Uuid::new_v4().to_string();
    (|| submit(http, &once)).retry(backoff()).await?;
    upserts(bill, Uuid::new_v4()).await?;
    (|| submit_afresh(http)).retry(backoff()).await // fires in the command
}

#[transform]
async fn near_misses(bill: &Bill, http: &Client, keys: &mut Keys, #[context] cx: &Context) -> Result<()> {
    http.post(URL).header("X-Request-Id", Uuid::new_v4()).header("Idempotency-Key", cx.key()).send().await?;
    let event = Event { id: bill.id, at: Utc::now() };
    submit(http, &event.id).await?;
    submit(http, &Uuid::new_v5(&NAMESPACE, &bill.id)).await?;
    submit(http, keys.entry(bill.id).or_insert(Uuid::new_v4())).await?;
    submit(http, &format!("{}-{}", bill.id, Utc::now().date_naive())).await?;
    Ok(())
}

#[transform(idempotent = false)]
async fn never_repeated(bill: &Bill, http: &Client) -> Result<Response> {
    submit_afresh(http).await
}

#[transform]
async fn other_sources(bill: &Bill, http: &reqwest::Client, db: &sqlx::PgPool, next: &AtomicU64) -> Result<()> {
    http.post(URL).header("Idempotency-Key", fastrand::u64(..)).send().await?; // fires
    http.post(URL).header("Idempotency-Key", next.fetch_add(1, Relaxed)).send().await?; // fires
    http.put(HOSTS[next.fetch_add(1, Relaxed) % 2]).send().await?;
    sqlx::query("INSERT INTO paid (kind, at, request) VALUES ('card', $1, $2) ON CONFLICT (request) DO NOTHING")
        .bind(Utc::now())
        .bind(Uuid::new_v4()) // fires
        .execute(db)
        .await
}

#[sink]
async fn numbers_its_attempts(bill: &Bill, http: &reqwest::Client) -> Result<()> {
    for attempt in 1..=3 {
        let key = format!("{}-{attempt}", bill.id); // fires
        if http.post(URL).header("Idempotency-Key", key).send().await.is_ok() {
            return Ok(());
        }
    }
    bail!("gave up")
}

#[edge(idempotent = true)]
async fn keyed_edge(http: &reqwest::Client, key: Uuid) -> Result<()> {
    http.post(URL).header("Idempotency-Key", key).send().await
}

#[transform]
async fn fails_after_its_edge(bill: &Bill, http: &reqwest::Client) -> Result<()> {
    keyed_edge(http, Uuid::new_v4()).await?; // fires in the command
    http.get(URL).send().await?;
    keyed_edge(http, Uuid::new_v4()).await
}

#[transform]
fn for_a_later_node(line: &str) -> Result<Bill> {
    Ok(Bill { idempotency_key: Uuid::new_v4(), cents: line.parse()? })
}

#[transform]
async fn under_a_policy(bill: &Bill, http: &reqwest::Client, writes: &WritePolicy) -> Result<()> {
    let key = Uuid::new_v4();
    writes.call_keyed(|| http.post(URL).header("Idempotency-Key", key).send()).await?;
    writes.call_keyed(|| http.post(URL).header("Idempotency-Key", Uuid::new_v4()).send()).await // fires
}

#[edge(idempotent = true)]
async fn stamped(order: &Order, client: &reqwest::Client) -> Result<Response> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(); // fires
    client.post(URL).header("Idempotency-Key", format!("{}-{now:?}", order.id)).send().await
}
