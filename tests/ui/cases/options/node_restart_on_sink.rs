use std::io;

use steadline::{Pipeline, sink};

#[sink(node_restart = 3)]
async fn store(row: &u32, rows: &mut Vec<u32>) -> io::Result<()> {
    rows.push(*row);
    Ok(())
}

fn main() {
    _ = Pipeline::iter([1]).to(store(Vec::new())).run();
}
