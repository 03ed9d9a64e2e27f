use steadline::{sink};

#[sink(batch = size * 2)]
fn print(rows: &[u32], size: usize) {
    println!("{rows:?} {size}");
}

fn main() {
    _ = print(4);
}
