use steadline::transform;

#[transform(batch = 64)]
async fn total(rows: &[u32]) -> std::io::Result<u32> {
    Ok(rows.iter().sum())
}

fn main() {}
