use steadline::{Output, Pipeline, transform};

#[transform]
async fn split(text: &str, out: &mut Output<usize>) {
    _ = out.send(text.len()).await;
}

fn main() {
    _ = Pipeline::iter(["a"]).then(split());
}
