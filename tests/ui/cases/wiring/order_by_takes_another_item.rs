use steadline::transform;

struct Event(u32);

fn customer(id: &u32) -> u32 {
    *id
}

#[transform(concurrency = 8, order_by = customer)]
async fn apply(event: &Event) -> u32 {
    event.0
}

fn main() {}
