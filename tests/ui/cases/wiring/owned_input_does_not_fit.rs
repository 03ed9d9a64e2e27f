use steadline::{Pipeline, transform};

#[transform]
fn shout(text: String) -> String {
    text + "!"
}

fn main() {
    _ = Pipeline::iter(["a"]).then(shout());
}
