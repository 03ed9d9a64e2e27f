use steadline::transform;

#[transform(concurrency = 8)]
async fn running(item: &u32, total: &mut u32) -> u32 {
    *total += item;
    *total
}

fn main() {}
