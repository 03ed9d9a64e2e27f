use steadline::{Pipeline};

async fn job() {
    _ = Pipeline::iter(["a"]).await;
}

fn main() {
    _ = job();
}
