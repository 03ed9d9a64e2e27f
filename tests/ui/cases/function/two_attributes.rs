use steadline::transform;

#[transform]
#[steadline::sink]
async fn print(text: &str) {
    println!("{text}");
}

fn main() {}
