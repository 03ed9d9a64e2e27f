use steadline::sink;

#[sink]
fn show(text: &str) {
    println!("{text}");
}

#[sink]
fn warn(text: &str) {
    eprintln!("{text}");
}

fn main() {
    _ = if std::env::args().count() > 1 { show() } else { warn() };
}
