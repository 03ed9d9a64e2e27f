#![deny(deprecated)]

use std::io;

use steadline::transform;

mod tokio_postgres {
    pub struct Client;

    impl Client {
        pub async fn execute(&self, _sql: &str, _values: &[&u32]) -> std::io::Result<u64> {
            Ok(1)
        }
    }
}

#[transform(allow(classifier_feature_off))]
async fn record(order: &u32, db: &tokio_postgres::Client) -> io::Result<u64> {
    db.execute("INSERT INTO orders VALUES ($1)", &[order]).await
}

fn main() {}
