#![deny(deprecated)]

use std::io;

use steadline::transform;

mod tokio_postgres {
    pub struct Client;

    impl Client {
        pub async fn execute(&self, _sql: &str) -> std::io::Result<u64> {
            Ok(1)
        }
    }
}

#[transform(idempotent = false, allow(classifier_feature_off))]
async fn record(_order: &u32, db: &tokio_postgres::Client) -> io::Result<u64> {
    db.execute("INSERT INTO orders DEFAULT VALUES").await?;
    db.execute("UPDATE days SET has_orders = true").await
}

fn main() {}
