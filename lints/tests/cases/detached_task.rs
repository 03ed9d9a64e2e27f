use tokio::task::spawn as launch;

#[sink]
async fn forgets(row: Row) {
    tokio::spawn(write(row)); // fires
    let _ = tokio::task::spawn_blocking(|| write(row)); // fires
    let _handle = std::thread::spawn(|| write(row)); // fires
    drop(task::spawn(write(row))); // fires
    launch(write(row)); // fires
}

#[sink]
async fn waits(row: Row, set: &mut JoinSet<()>) -> Result<()> {
    tokio::spawn(write(row)).await?;
    let handle = tokio::spawn(write(row));
    tokio::select! { _ = handle => {} }
    handles.push(tokio::spawn(write(row)));
    set.spawn(write(row));
    Command::new("gzip").spawn();
    Ok(())
}

#[source]
async fn drives(#[output] out: &mut Output<Row>) -> Result<()> {
    let (client, connection) = tokio_postgres::connect(DSN, NoTls).await?;
    tokio::spawn(async move { connection.await });
    let (resolver, bg) = Resolver::new(stream);
    tokio::spawn(bg);
    let (tx, mut rx) = mpsc::channel(8);
    let sender = tx.clone();
    tokio::spawn(produce(sender));
    out.send(rx.recv().await).await
}

fn in_the_background(row: Row) {
    tokio::spawn(write(row));
}

#[sink]
async fn through_a_helper(row: Row) {
    in_the_background(row); // fires in the command
}
