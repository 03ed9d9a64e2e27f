use steadline::{DeadLetter, Pipeline, sink, transform};

#[transform(on_item_failure = dead_letter)]
fn parse(text: &str) -> Result<u32, std::num::ParseIntError> {
    text.parse()
}

#[sink]
fn review(letter: DeadLetter<&'static str>) {
    println!("{}", letter.item);
}

fn main() {
    _ = Pipeline::iter(["1"]).then(parse()).dead_letters(review()).discard();
}
