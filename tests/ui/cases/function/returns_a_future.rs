use steadline::{Pipeline, sink};

#[sink]
fn print(text: String) -> impl Future<Output = ()> {
    async move { println!("{text}") }
}

fn main() {
    _ = Pipeline::iter(["a"]).to(print());
}
