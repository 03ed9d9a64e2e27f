use reqwest::Client;
use sqlx::PgPool;

#[transform(idempotent = false)]
async fn then_records(bill: &Bill, http: &Client, db: &PgPool) -> Result<()> {
    let reply = http.post(URL).json(bill).send().await?.error_for_status()?; // fires
    sqlx::query("UPDATE bills SET sent = true").execute(db).await?;
    Ok(())
}

#[transform(idempotent = false)]
async fn in_a_loop(bills: &[Bill], http: &Client) -> Result<()> {
    for bill in bills {
        http.post(URL).json(bill).send().await?.error_for_status()?; // fires
    }
    Ok(())
}

async fn submit(http: &Client) -> Result<Id> {
    http.post(URL).send().await?.error_for_status()?.json().await
}

async fn poll(http: &Client, id: Id) -> Result<State> {
    http.get(id.url()).send().await?.error_for_status()?.json().await
}

#[transform(idempotent = false)]
async fn through_helpers(bill: &Bill, http: &Client) -> Result<State> {
    let id = submit(http).await?; // fires in the command
    poll(http, id).await
}

#[transform(idempotent = false)]
async fn by_name(bill: &Bill, bank: &Bank, db: &Db) -> Result<()> {
    bank.charge(bill).await?; // fires in the command
    db.mark_paid(bill).await
}

#[transform(idempotent = false)]
async fn reads_first(bill: &Bill, http: &Client, db: &PgPool) -> Result<Receipt> {
    let token = http.post("https://auth/oauth/token").send().await?.text().await?;
    poll(http, bill.id).await?;
    let reply = http.post(URL).bearer_auth(token).send().await?.error_for_status()?;
    let receipt = reply.json().await?;
    if let Err(error) = sqlx::query("UPDATE bills SET sent = true").execute(db).await {
        warn!(%error);
    }
    Ok(receipt)
}

#[transform(idempotent = false)]
async fn one_or_the_other(bill: &Bill, http: &Client) -> Result<()> {
    if bill.is_urgent {
        return submit(http).await;
    }
    match bill.kind {
        Kind::New => submit(http).await?,
        Kind::Old => poll(http, bill.id).await?,
    }
}

#[transform(idempotent = false)]
async fn one_transaction(bill: &Bill, db: &PgPool) -> Result<()> {
    let mut tx = db.begin().await?;
    sqlx::query("UPDATE accounts SET sum = sum - 1").execute(&mut *tx).await?;
    sqlx::query("INSERT INTO ledger VALUES (1)").execute(&mut *tx).await?;
    tx.commit().await
}

#[transform(idempotent = false, item_retry = off)]
async fn never_retried(bill: &Bill, http: &Client) -> Result<State> {
    let id = submit(http).await?;
    poll(http, id).await
}

#[edge(idempotent = true)]
async fn look_up(http: &Client) -> Result<State> {}

#[transform(idempotent = false)]
async fn then_an_edge(bill: &Bill, http: &Client) -> Result<State> {
    http.post(URL).json(bill).send().await?.error_for_status()?; // fires in the command
    look_up(http).await
}

#[transform(idempotent = false)]
async fn never_refused_later(bill: &Bill, http: &Client) -> Result<State> {
    let request = http.post(URL).json(bill);
    request.send().await?.error_for_status()?;
    poll(http, bill.id).await.permanent()
}

#[transform(idempotent = false)]
async fn prepares_first(bill: &Bill, db: &tokio_postgres::Client) -> Result<u64> {
    let insert = db.prepare("INSERT INTO bills VALUES ($1)").await?;
    db.execute(&insert, &[bill]).await
}

#[transform(idempotent = false)]
async fn after_its_commit(bill: &Bill, http: &Client, db: &PgPool) -> Result<()> {
    let mut tx = db.begin().await?;
    sqlx::query("INSERT INTO ledger VALUES (1)").execute(&mut *tx).await?; // fires
    tx.commit().await?;
    http.put(URL).send().await?.error_for_status().map(drop)
}

#[transform(idempotent = false)]
async fn side_by_side(bill: &Bill, http: &Client) -> Result<()> {
    try_join!(submit(http), poll(http, bill.id)).map(drop) // fires in the command
}
