#![deny(deprecated)]

use std::fs::File;
use std::io::{self, BufWriter, Write};

use steadline::sink;

#[sink]
fn append(line: &str, file: &mut BufWriter<File>) -> io::Result<()> {
    file.write_all(line.as_bytes())
}

fn main() {}
