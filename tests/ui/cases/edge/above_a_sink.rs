use steadline::{Pipeline, edge, sink};

#[edge(idempotent = true)]
#[sink]
async fn print(text: &str) -> std::io::Result<()> {
    Ok(println!("{text}"))
}

fn main() {
    _ = Pipeline::iter(["a"]).to(print());
}
