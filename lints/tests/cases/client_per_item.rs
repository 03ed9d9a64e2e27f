use reqwest::Client as Http;

#[transform]
async fn builds(url: &str, dsn: &str) -> Result<()> {
    let a = reqwest::Client::new(); // fires
    let b = reqwest::Client::builder().timeout(LIMIT).build()?; // fires
    let c = Http::new(); // fires
    reqwest::get(url).await?; // fires
    let d = sqlx::PgPool::connect(dsn).await?; // fires
    let e = PgPoolOptions::new().max_connections(5).connect(dsn).await?; // fires
    match tokio_postgres::connect(dsn, NoTls).await {} // fires
}

#[transform]
async fn builds_connectors(job: &Job, url: &str) -> Result<()> {
    let a = steadline_connectors::http::Client::new()?; // fires
    let b = Postgres::new(url)?; // fires
    let c = RabbitMq::builder(url).connect_timeout(LIMIT).build()?; // fires
    let d = kafka::Kafka::new(url)?; // fires
    let e = MySql::new(url)?; // fires
    let f = Sqlite::builder(url).build()?; // fires
    let per_tenant = RabbitMq::new(&job.broker)?;
}

#[sink]
async fn near_misses(job: &Job, state: &mut State) -> Result<()> {
    let per_tenant = sqlx::PgPool::connect(&job.dsn).await?;
    let proxied = reqwest::Client::builder().proxy(job.proxy()).build()?;
    let once = HTTP.get_or_init(|| reqwest::Client::new());
    if state.http.is_none() {
        state.http.insert(reqwest::Client::new());
    }
    let scratch = SqliteConnection::connect("sqlite::memory:").await?;
    let theirs = billing::Client::new();
    let threads = ThreadPool::connect();
}

#[source]
async fn runs_once(#[output] out: &mut Output<Page>) -> Result<()> {
    out.send(reqwest::get(URL).await?).await
}

async fn open(dsn: &str) -> Result<Pool> {
    sqlx::PgPool::connect(dsn).await
}

#[transform]
async fn through_a_helper(job: &Job, dsn: &str) -> Result<()> {
    open(dsn).await?; // fires in the command
    open(&job.dsn).await?;
    ReadPolicy::new().circuit_breaker(BREAKER).call(work).await?; // fires
    ReadPolicy::new().retries(2).call(work).await
}
