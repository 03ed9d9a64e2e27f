use sqlx::PgPool;

#[transform]
async fn expects(id: Id, db: &PgPool) -> Result<Row> {
    Ok(sqlx::query(SQL).fetch_one(db).await.expect("a row")) // fires
}

async fn load(db: &PgPool) -> Result<Row> {
    sqlx::query(SQL).fetch_one(db).await
}

#[transform]
async fn unwraps_a_helper(id: Id, db: &PgPool) -> Row {
    load(db).await.unwrap() // fires in the command
}

#[transform]
async fn near_misses(id: Id, db: &PgPool, seen: &Mutex<Set>, limit: &Semaphore) -> Result<Row> {
    seen.lock().unwrap().insert(id);
    let permit = limit.acquire().await.expect("never closed");
    let url = reqwest::Url::parse(URL).unwrap();
    tokio::task::spawn_blocking(work).await.unwrap();
    Ok(sqlx::query(SQL).fetch_optional(db).await?.unwrap())
}
