use steadline::transform;

const LANES: usize = 8;

#[transform(concurrency = LANES)]
async fn running(item: &u32, total: &mut u32) -> u32 {
    *total += item;
    *total
}

fn main() {}
