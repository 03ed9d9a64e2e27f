#![allow(unused_variables)]

use steadline::sink;

#[sink]
fn store(row: &u32, rows: &mut Vec<u32>) {
    rows.push(0);
}

fn main() {}
