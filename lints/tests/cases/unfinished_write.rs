use std::io::BufWriter;

#[sink]
async fn no_commit(row: &Row, client: &mut tokio_postgres::Client) -> Result<()> {
    let tx = client.transaction().await?; // fires
    if let Err(error) = tx.execute("DELETE FROM rows", &[]).await {
        tx.rollback().await?;
    }
    Ok(())
}

async fn replace(tx: &mut Transaction, row: &Row) -> Result<()> {
    sqlx::query!("UPDATE rows SET text = $1", row.text).execute(&mut **tx).await
}

#[transform]
async fn lends_it(row: &Row, pool: &sqlx::PgPool) -> Result<()> {
    let mut tx = pool.begin().await?; // fires in the command
    replace(&mut tx, row).await
}

#[transform]
async fn near_misses(row: &Row, pool: &sqlx::PgPool) -> Result<Row> {
    let mut tx = pool.begin().await?;
    replace(&mut tx, row).await?;
    tx.commit().await?;
    let mut handed_on = pool.begin().await?;
    replace(&mut handed_on, row).await?;
    finish(handed_on).await?;
    let mut dry_run = pool.begin().await?;
    replace(&mut dry_run, row).await?;
    dry_run.rollback().await?;
    let mut snapshot = pool.begin().await?;
    sqlx::query("SELECT * FROM rows").fetch_one(&mut *snapshot).await
}

#[sink]
fn no_flush(row: &Row, #[setup(close = finish)] out: &mut BufWriter<File>) -> Result<()> {
    writeln!(out, "{row}") // fires
}

struct Report {
    rows: csv::Writer<File>,
}

impl Report {
    fn add(&mut self, row: &Row) -> Result<()> {
        self.rows.serialize(row)
    }

    fn save(&mut self) -> Result<()> {
        self.rows.flush()
    }

    #[sink]
    fn through_a_helper(&mut self, row: &Row) -> Result<()> {
        self.add(row) // fires in the command
    }

    #[sink]
    fn flushed_by_a_helper(&mut self, row: &Row, log: &mut BufWriter<File>) -> Result<()> {
        log.write_all(row)?;
        self.save()
    }
}

#[sink]
fn unbuffered(row: &[u8], file: &mut std::fs::File) -> Result<()> {
    file.write_all(row)
}

#[sink]
async fn in_a_session(row: &Row, session: &mut mongodb::ClientSession, rows: &mongodb::Collection<Row>) -> Result<()> {
    session.start_transaction().await?; // fires
    rows.insert_one(row).session(session).await
}

#[sink]
async fn leaves_early(bill: &Bill, db: &sqlx::PgPool, is_dry: bool) -> Result<()> {
    let mut tx = db.begin().await?;
    let added = sqlx::query("INSERT INTO bills VALUES ($1)").bind(bill.id).execute(&mut *tx).await?;
    if added.rows_affected() == 0 {
        return Ok(());
    }
    if is_dry {
        return Ok(());
    }
    if bill.lines.is_empty() {
        return Ok(()); // fires
    }
    tx.commit().await
}

#[sink]
async fn by_statements(row: &Row, db: &tokio_postgres::Client) -> Result<()> {
    db.batch_execute("BEGIN").await?;
    db.execute("INSERT INTO rows VALUES ($1)", &[row]).await?;
    db.batch_execute("COMMIT").await?;
    db.batch_execute("BEGIN").await?; // fires
    db.execute("INSERT INTO rows VALUES ($1)", &[row]).await
}

#[edge(idempotent = true)]
async fn drops_its_own_buffer(row: &Row) -> Result<()> {
    let mut file = tokio::io::BufWriter::new(create(row).await?);
    file.write_all(row.bytes()).await // fires
}

#[edge(idempotent = true)]
async fn is_lent_a_buffer(row: &Row, file: &mut tokio::io::BufWriter<File>) -> Result<()> {
    file.write_all(row.bytes()).await
}

async fn fill(mut tx: sqlx::Transaction<'_, Postgres>) -> Result<()> {
    sqlx::query("INSERT INTO rows VALUES (1)").execute(&mut *tx).await.map(drop)
}

#[sink]
async fn gives_it_away(row: &Row, db: &sqlx::PgPool) -> Result<()> {
    let tx = db.begin().await?; // fires in the command
    fill(tx).await
}

#[sink]
fn from_a_builder(row: &Row) -> Result<()> {
    let mut rows = csv::WriterBuilder::new().from_path(PATH)?;
    rows.serialize(row) // fires
}
