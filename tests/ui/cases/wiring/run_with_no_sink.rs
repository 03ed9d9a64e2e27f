use steadline::Pipeline;

fn main() {
    _ = async { Pipeline::iter([1_u32]).run().await };
}
