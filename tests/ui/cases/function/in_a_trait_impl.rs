use steadline::{sink};

trait Store {
    fn put(&self, row: &u32);
}

impl<T> Store for Vec<T>
where
    T: Send,
{
    #[sink]
    fn put(&self, row: &u32) {
        println!("{row}");
    }
}

fn main() {}
