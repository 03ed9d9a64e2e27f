use steadline::Pipeline;

fn main() {
    _ = Pipeline::iter([1_u32]).clone();
}
