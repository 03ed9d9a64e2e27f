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

#[sink(batch = 10)]
async fn checks_only_the_outside(rows: &[Row], db: &Db) -> Result<()> {
    try_join_all(rows.iter().map(|row| tokio::spawn(db.insert(row)))).await?; // fires
    let task = tokio::spawn(db.insert(rows));
    let _ = task.await?; // fires
    let _ = timeout(WAIT, db.insert(rows)).await?; // fires
    Ok(())
}

#[sink(batch = 10)]
async fn only_logs(rows: &[Row], db: &Db) -> Result<()> {
    let results = join_all(rows.iter().map(|row| db.insert(row))).await; // fires
    info!("stored {}", results.iter().filter(|it| it.is_ok()).count());
    for result in join_all(rows.iter().map(|row| db.insert(row))).await { // fires
        if let Err(error) = result {
            warn!(%error);
        }
    }
    Ok(())
}

#[sink(batch = 10)]
async fn through_variables(rows: &[Row], sqs: &aws_sdk_sqs::Client, nats: &async_nats::jetstream::Context) -> Result<()> {
    let request = sqs.send_message_batch().set_entries(entries(rows));
    request.send().await?; // fires
    nats.publish("rows", bytes(rows)).await?; // fires
    nats.publish("rows", bytes(rows)).await?.await?;
    Ok(())
}

#[sink(batch = 10)]
async fn heeds_them(rows: &[Row], db: &Db) -> Result<()> {
    timeout(WAIT, db.insert(rows)).await.context("too slow")??;
    let mut tasks = JoinSet::new();
    tasks.spawn(db.insert(rows));
    for result in tasks.join_all().await {
        println!("{}", result?);
    }
    let results = join_all(rows.iter().map(|row| db.insert(row))).await;
    let failed = results.iter().filter(|it| it.is_err()).count();
    if failed > 0 {
        bail!("{failed} failed");
    }
    Ok(())
}

#[sink(batch = 10)]
async fn one_by_one(rows: &[Row], db: &Db) -> Result<()> {
    let writes = stream::iter(rows).map(|row| db.save(row)).buffer_unordered(8);
    writes.for_each(|_| async {}).await; // fires
    writes.for_each(|result| async { result.unwrap() }).await;
    Ok(())
}

#[transform(batch = 10)]
async fn has_a_result_for_each(rows: &[Row], db: &Db) -> Vec<Result<Id>> {
    join_all(rows.iter().map(|row| db.insert(row))).await
}
