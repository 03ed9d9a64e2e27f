#[sink(batch = 10)]
async fn ignores(rows: &[Row], db: &Db, sqs: &aws_sdk_sqs::Client, channel: &lapin::Channel) -> Result<()> {
    let results = join_all(rows.iter().map(|row| db.insert(row))).await; // fires
    info!("stored {}", results.len());
    let mut tasks = JoinSet::new();
    for row in rows {
        tasks.spawn(async move { db.put(row).await });
    }
    while let Some(_) = tasks.join_next().await {} // fires
    let _: Vec<_> = stream::iter(rows).map(|row| db.save(row)).buffer_unordered(8).collect().await; // fires
    let _ = tokio::join!(db.insert(&rows[0]), db.insert(&rows[1])); // fires
    while let Some(task) = tasks.join_next().await { // fires
        let _ = task?;
    }
    Ok(())
}

#[sink(batch = 10)]
async fn batches(rows: &[Row], http: &reqwest::Client, sqs: &aws_sdk_sqs::Client, channel: &lapin::Channel) -> Result<()> {
    http.post("https://search/_bulk").body(lines(rows)).send().await?.error_for_status()?; // fires
    sqs.send_message_batch().set_entries(entries(rows)).send().await?; // fires
    channel.basic_publish("", QUEUE, options, rows, properties).await?; // fires
    Ok(())
}

async fn notify(row: &Row) {}

#[sink(batch = 10)]
async fn near_misses(rows: &[Row], db: &Db, sqs: &aws_sdk_sqs::Client, channel: &lapin::Channel) -> Result<()> {
    for result in join_all(rows.iter().map(|row| db.insert(row))).await {
        result?;
    }
    join_all(rows.iter().map(|row| db.insert(row))).await.into_iter().collect::<Result<()>>()?;
    join_all(rows.iter().map(|row| notify(row))).await;
    let (first, second) = tokio::join!(db.insert(&rows[0]), db.insert(&rows[1]));
    first?;
    second?;
    let mut tasks = JoinSet::new();
    tasks.spawn(async move { db.put(rows).await });
    while let Some(result) = tasks.join_next().await {
        result??;
    }
    Ok(())
}

#[sink(batch = 10)]
async fn checked(rows: &[Row], cache: &Cache, sqs: &aws_sdk_sqs::Client, channel: &lapin::Channel) -> Result<()> {
    join_all(rows.iter().map(|row| cache.delete(row))).await;
    let output = sqs.send_message_batch().set_entries(entries(rows)).send().await?;
    ensure!(output.failed().is_empty());
    channel.basic_publish("", QUEUE, options, rows, properties).await?.await?;
    Ok(())
}
