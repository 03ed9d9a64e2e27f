#[source]
async fn all_at_once(#[output] out: &mut Output<Row>, pool: &sqlx::PgPool) -> Result<()> {
    let mut out = out.positions::<i64>()?;
    let rows = sqlx::query_as("SELECT * FROM t WHERE id > $1"); // fires
    for row in rows.bind(out.resume_after()).fetch_all(pool).await? {
        out.send(row.clone(), row.id).await?;
    }
    Ok(())
}

async fn page(db: &Client, after: i64) -> Result<Vec<Row>> {
    db.query("SELECT * FROM t WHERE id > $1 LIMIT 100", &[&after]).await
}

#[source]
async fn by_pages(#[output] out: &mut Output<Row>, db: &Client) -> Result<()> {
    let mut out = out.positions::<i64>()?;
    let mut after = out.resume_after().unwrap_or(0);
    loop {
        for row in page(db, after).await? { // fires in the command
            after = row.id;
            out.send(row, after).await?;
        }
    }
}

#[source]
async fn ordered(#[output] out: &mut Output<Row>, db: &Client) -> Result<()> {
    let mut out = out.positions::<i64>()?;
    for row in db.query("SELECT * FROM t WHERE id > $1 ORDER BY id", &[&out.resume_after()]).await? {
        out.send(row.clone(), row.id).await?;
    }
    Ok(())
}

#[source]
async fn sorted(#[output] out: &mut Output<Row>, db: &Client) -> Result<()> {
    let mut out = out.positions::<i64>()?;
    let mut rows = db.query("SELECT * FROM t WHERE id > $1", &[&out.resume_after()]).await?;
    rows.sort_by_key(|row| row.id);
    for row in rows {
        out.send(row.clone(), row.id).await?;
    }
    Ok(())
}

#[source]
async fn counts_first(#[output] out: &mut Output<Row>, db: &Client) -> Result<()> {
    let mut out = out.positions::<i64>()?;
    let after = out.resume_after().unwrap_or(0);
    let last = db.query_one("SELECT max(id) FROM t WHERE id > $1", &[&after]).await?;
    for id in after + 1..=last.get(0) {
        out.send(load(id), id).await?;
    }
    Ok(())
}

#[source]
async fn never_resumes(#[output] out: &mut Output<Row>, db: &Client) -> Result<()> {
    for row in db.query("SELECT * FROM t WHERE total > $1", &[&100]).await? {
        out.send(row).await?;
    }
    Ok(())
}
