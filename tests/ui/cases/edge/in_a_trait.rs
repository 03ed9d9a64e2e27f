use steadline::{edge};

trait Clock {
    #[edge(idempotent = true)]
    async fn now(&self) -> std::io::Result<u64> {
        Ok(0)
    }
}

fn main() {}
