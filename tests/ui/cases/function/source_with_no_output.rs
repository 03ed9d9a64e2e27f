use std::io;

use steadline::source;

#[source]
async fn numbers() -> io::Result<()> {
    Ok(())
}

fn main() {}
