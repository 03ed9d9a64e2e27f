use steadline::{Output, sink, source};

#[source]
async fn words(#[output] out: &mut Output<String>) {
    _ = out.send(String::new()).await;
}

#[sink]
fn print(text: &str) {
    println!("{text}");
}

fn main() {
    _ = words().to(print()).run();
}
