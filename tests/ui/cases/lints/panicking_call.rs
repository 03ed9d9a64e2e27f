#![deny(deprecated)]

use steadline::transform;

mod tokio_postgres {
    pub struct Client;

    impl Client {
        pub async fn execute(&self, _sql: &str) -> std::io::Result<u64> {
            Ok(1)
        }
    }
}

#[transform]
async fn clear(_day: &u32, db: &tokio_postgres::Client) -> u64 {
    db.execute("DELETE FROM orders").await.unwrap()
}

fn main() {}
