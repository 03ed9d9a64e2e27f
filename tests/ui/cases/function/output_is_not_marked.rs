use steadline::{Output, Pipeline, source};

#[source]
async fn one(out: &mut Output<u8>, number: u8) {
    _ = out.send(number).await;
}

fn main() {
    _ = Pipeline::new(one(1));
}
