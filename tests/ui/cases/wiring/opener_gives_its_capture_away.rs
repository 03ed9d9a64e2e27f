use steadline::{transform};

#[transform]
fn starts(text: &str, #[setup] prefix: &String) -> bool {
    text.starts_with(prefix)
}

fn main() {
    let prefix = String::new();
    _ = starts(move || std::future::ready(Ok::<_, std::io::Error>(prefix)));
}
