use steadline::sink;

#[sink(remember)]
async fn store(_row: &str) {}

fn main() {}
