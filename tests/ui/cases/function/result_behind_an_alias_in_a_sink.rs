use std::io;

use steadline::sink;

type Done = Result<(), io::Error>;

#[sink]
fn print(text: &str) -> Done {
    println!("{text}");
    Ok(())
}

fn main() {}
