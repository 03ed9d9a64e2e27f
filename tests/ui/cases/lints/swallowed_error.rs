#![deny(deprecated)]

use std::io;

use steadline::sink;

struct Db;

impl Db {
    async fn execute(&self, _sql: &str, _value: &u32) -> io::Result<u64> {
        Ok(1)
    }
}

#[sink]
async fn store(order: &u32, db: &Db) -> io::Result<()> {
    let _ = db.execute("INSERT INTO orders VALUES ($1)", order).await;
    Ok(())
}

fn main() {}
