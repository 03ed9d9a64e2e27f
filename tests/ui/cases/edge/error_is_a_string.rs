use steadline::edge;

#[edge(idempotent = true, allow(opaque_error))]
async fn fetch(page: u32) -> Result<u32, String> {
    Ok(page)
}

fn main() {}
