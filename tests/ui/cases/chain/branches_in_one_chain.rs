use steadline::{Pipeline, sink};

#[sink]
fn print(text: &str) {
    println!("{text}");
}

fn main() {
    _ = Pipeline::iter(["a"]).route().when(|it| it.is_empty()).to(print()).when(|_| true);
}
