use steadline::{transform};

#[transform]
fn parse(_: &str) -> std::io::Result<Invoice> {
    todo!()
}

fn main() {}
