#[sink]
async fn discards(rows: &[Row], db: &Db) -> Result<()> {
    let _ = db.insert_many(rows).await; // fires
    db.upsert(rows).await.ok(); // fires
    for row in rows {
        _ = sqlx::query(SQL).bind(row).execute(db).await; // fires
        if let Err(error) = db.put(row).await { // fires
            tracing::warn!(%error, "not stored");
        }
        match db.save(row).await { // fires
            Ok(()) => {}
            Err(error) => eprintln!("{error}"),
        }
    }
    Ok(())
}

#[sink]
fn to_a_file(row: &Row, file: &mut BufWriter<File>) {
    let _ = writeln!(file, "{row}"); // fires
}

#[sink]
async fn never_flushed(line: &[u8], file: &mut File) -> Result<()> {
    file.write_all(line).await?;
    let _ = file.flush().await; // fires
    Ok(())
}

#[sink]
async fn best_effort_beside_a_checked_write(row: &Row, db: &Db, cache: &Cache) -> Result<()> {
    db.insert(row).await?;
    let _ = cache.put(row).await;
    Ok(())
}

#[sink]
async fn near_misses(rows: &[Row], text: &mut String, seen: &mut Set, progress: &Sender<usize>) {
    let _ = writeln!(text, "{rows:?}");
    let _ = seen.insert(rows);
    let _ = progress.send(rows.len()).await;
    let _ = io::stdout().flush();
}

#[sink]
async fn handles(row: &Row, db: &Db, file: &mut File) -> Result<()> {
    if let Err(error) = db.insert(row).await {
        let _ = file.flush().await;
        return Err(error);
    }
    let _ = db.insert(row).await?;
    db.store(row).await;
    Ok(())
}

#[transform]
async fn not_a_sink(row: Row, cache: &Cache) -> Row {
    let _ = cache.put(&row).await;
    row
}

async fn try_to_store(row: &Row, db: &Db) {
    if db.insert(row).await.is_err() {
        FAILED.inc();
    }
}

#[sink]
async fn through_a_helper(row: &Row, db: &Db) {
    try_to_store(row, db).await; // fires in the command
}

#[sink]
async fn a_helper_beside_a_checked_write(row: &Row, db: &Db) -> Result<()> {
    try_to_store(row, db).await;
    db.save(row).await
}

#[sink]
async fn fails_at_the_end(rows: &[Row], db: &Db) -> Result<()> {
    for row in rows {
        if db.insert(row).await.is_err() {
            failed += 1;
        }
    }
    ensure!(failed == 0);
}

#[source]
async fn never_stops(#[output] out: &mut Output<u8>) {
    loop {
        out.send(1).await.ok(); // fires
    }
}

#[sink]
async fn logs_a_bad_status(row: &Row, http: &reqwest::Client) -> Result<()> {
    let reply = http.put(URL).json(row).send().await?; // fires
    if !reply.status().is_success() {
        warn!("not stored: {}", reply.status());
    }
    Ok(())
}

#[sink]
async fn in_a_closure(rows: &[Row], db: &Db) {
    stream::iter(rows).for_each(|row| async move { _ = db.insert(row).await }).await; // fires
}

async fn index_row(http: &reqwest::Client, row: &Row) -> Result<()> {
    http.put(URL).json(row).send().await?.error_for_status().map(drop)
}

#[sink]
async fn whatever_its_name(row: &Row, http: &reqwest::Client) -> Result<()> {
    if let Err(error) = index_row(http, row).await { // fires in the command
        warn!(%error);
    }
    Ok(())
}

#[sink]
async fn drops_the_check(row: &Row, http: &reqwest::Client) -> Result<()> {
    let reply = http.put(URL).json(row).send().await?; // fires
    let _ = reply.error_for_status();
    Ok(())
}

#[transform]
async fn drops_its_commit(row: &Row, db: &sqlx::PgPool) -> Result<Id> {
    let tx = db.begin().await?;
    let _ = tx.commit().await; // fires
    Ok(row.id)
}
