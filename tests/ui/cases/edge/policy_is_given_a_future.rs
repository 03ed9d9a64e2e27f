use std::io;

use steadline::ReadPolicy;

async fn fetch() -> io::Result<u32> {
    Ok(1)
}

async fn load(reads: &ReadPolicy) -> io::Result<u32> {
    Ok(reads.call(fetch()).await?)
}

fn main() {
    let _ = load;
}
