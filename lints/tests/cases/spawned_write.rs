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
    in_background(order).await // fires in the command
}

#[transform]
async fn near_misses(order: Order) -> Result<Receipt> {
    tokio::spawn(quote(order)).await?;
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
