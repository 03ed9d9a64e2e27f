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
