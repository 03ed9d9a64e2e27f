use steadline::Pipeline;

fn main() {
    _ = Pipeline::iter([1_u32]).aggregate(|item| *item, |item: &u32, sum: &mut u32| *sum += item);
}
