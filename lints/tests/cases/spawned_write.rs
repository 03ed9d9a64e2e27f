use steadline::spawn;
use steadline_connectors::http::Client;
use steadline_connectors::postgres::Postgres;

#[edge(idempotent = false)]
async fn charge(order: Order) -> Result<Receipt> {}

#[edge(idempotent = true)]
async fn quote(order: Order) -> Result<Price> {}

async fn checkout(order: Order) -> Result<Receipt> {
    charge(order).await
}

async fn in_background(order: Order) -> Result<Receipt> {
    tokio::spawn(checkout(order)).await?
}

#[transform]
async fn spawns(order: Order, tasks: &mut JoinSet<()>) -> Result<Receipt> {
    tokio::spawn(charge(order)).await?; // fires in the command
    tasks.spawn(async move { checkout(order).await }); // fires in the command
    tokio::spawn(async move { spawn(charge(order)).await }); // fires in the command
    in_background(order).await // fires in the command
}

#[transform]
async fn near_misses(order: Order) -> Result<Receipt> {
    tokio::spawn(quote(order)).await?;
    steadline::spawn(charge(order)).await?;
    spawn(charge(order)).await?;
    tokio::spawn(archive(charge(order).await?)).await?;
    tokio::try_join!(charge(order), checkout(order))
}

#[transform(idempotent = false)]
async fn declared(order: Order) -> Result<Receipt> {
    tokio::spawn(charge(order)).await?
}

#[sink]
async fn never_repeated(order: Order) -> Result<()> {
    tokio::spawn(charge(order)).await?
}

#[transform]
async fn connectors(order: Order, http: &Client, db: Postgres, cx: &Context) -> Result<()> {
    let http = http.clone();
    tokio::spawn(http.post(URL).json(&order).send()).await?; // fires in the command
    tokio::spawn(async move { db.commit(work).await }).await?; // fires in the command
    tokio::spawn(http.post(URL).idempotency_key(cx.key()).send()).await?;
    tokio::spawn(http.get(URL).send()).await?;
    http.post(URL).send().await
}
