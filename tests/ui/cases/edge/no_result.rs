use steadline::edge;

#[edge(idempotent = true)]
async fn fetch(page: u32) -> u32 {
    page
}

fn main() {}
