use steadline::Pipeline;

fn main() {
    _ = Pipeline::iter(["a"]).buffered(4);
}
