use steadline::sink;

struct Writer(Vec<u32>);

fn finish(_: Writer, _: bool) {}

#[sink]
async fn store(row: &u32, #[setup(close = finish)] writer: &mut Writer) {
    writer.0.push(*row);
}

fn main() {}
