use steadline::Pipeline;

fn main() {
    _ = Pipeline::iter(["1"]).map(str::parse::<u32>).flatten();
}
