use steadline_connectors::postgres::{Error, Postgres};

pub async fn clear(db: &Postgres) -> Result<u64, Error> {
    db.commit(|tx| async move { Ok(tx.execute("DELETE FROM sales", &[]).await?) }).await
}

fn main() {}
