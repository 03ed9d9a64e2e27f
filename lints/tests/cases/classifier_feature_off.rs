use reqwest::Client;

#[transform]
async fn by_type(id: u32, http: &reqwest::Client) -> Result<Page> {} // fires

#[transform]
async fn by_import(id: u32, http: &Client) -> Result<Page> {} // fires

#[edge(idempotent = true)]
async fn by_result(id: u32) -> sqlx::Result<Row> {} // fires

#[transform]
async fn by_call(id: u32, db: &Db) -> Result<Row> {
    Ok(sqlx::query!("SELECT 1").fetch_one(db).await?) // fires
}

#[transform]
async fn only_parses(text: &str) -> Result<reqwest::Url> {
    Ok(reqwest::Url::parse(text)?)
}

#[transform(classifier = classify)]
async fn classified(id: u32, http: &reqwest::Client) -> Result<Page> {}

#[transform]
async fn marked(url: &str, http: &reqwest::Client) -> Result<Response> {
    http.get(url).send().await.transient()
}

#[sink]
async fn fails_on_any_error(row: &Row, db: &sqlx::PgPool) -> Result<()> {
    write(db, row).await
}
