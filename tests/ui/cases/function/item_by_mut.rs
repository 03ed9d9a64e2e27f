use steadline::{Pipeline, transform};

#[transform]
fn shout(text: &mut String) {
    text.push('!');
}

fn main() {
    _ = Pipeline::iter(["a"]).then(shout());
}
