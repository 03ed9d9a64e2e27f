//! Generic functions, methods and associated functions.

use std::error::Error;
use std::io;
use std::str::FromStr;

use steadline::{Output, Pipeline, sink, source, transform};
use tokio::task::yield_now;

use super::Log;

#[transform]
async fn parse<T: FromStr>(text: &str, skip: &usize) -> Result<T, T::Err>
where
    T::Err: Error,
{
    text[*skip..].parse()
}

type Halve = fn(&u32) -> io::Result<u32>;

#[transform]
async fn apply<T, U, E: Error, F>(item: &T, call: &F) -> Result<U, E>
where
    F: Fn(&T) -> Result<U, E>,
{
    call(item)
}

#[tokio::test(start_paused = true)]
async fn the_item_the_state_the_output_and_the_error_may_be_generic() {
    assert_eq!(parse::<u8>(1).call("#7").await.unwrap(), 7);

    let halve: Halve = |number| Ok(number / 2);
    let node = apply::<u32, _, _, Halve>(halve);
    assert_eq!(node.call(8).await.unwrap(), 4);
}

#[source]
async fn each<I>(#[output] out: &mut Output<I::Item>, items: I) -> io::Result<()>
where
    I: Iterator + Clone,
{
    for item in items {
        out.send(item).await?;
    }
    Ok(())
}

#[sink(batch = N)]
async fn chunks<T: Clone, const N: usize>(rows: &[T], log: Log<Vec<T>>) {
    let mut chunk = Vec::new();
    for row in rows {
        chunk.push(row.clone());
    }
    log.lock().unwrap().push(chunk);
}

#[tokio::test(start_paused = true)]
async fn a_const_parameter_may_set_an_option() {
    let log = Log::default();
    let job = Pipeline::new(each(1..=3)).to(chunks::<u8, 2>(log.clone()));
    job.run().await.unwrap();
    assert_eq!(*log.lock().unwrap(), [vec![1, 2], vec![3]]);
}

#[transform]
async fn count<T>(items: Vec<T>) -> usize {
    let mut count = 0;
    for _item in items {
        yield_now().await;
        count += 1;
    }
    count
}

#[tokio::test(start_paused = true)]
async fn a_generic_element_may_be_held_across_an_await() {
    assert_eq!(count().call(vec!['a', 'b']).await.unwrap(), 2);
}

struct Table<'a, Row, const N: usize> {
    name: &'a str,
    rows: [Row; N],
}

impl<Row: Clone + Send + Sync, const N: usize> Table<'_, Row, N> {
    const LANES: usize = 2;

    #[transform(concurrency = Self::LANES, window = N)]
    async fn get<Key: Copy + Into<usize>>(&self, key: &Key) -> Option<(String, Row)> {
        Some((self.name.to_owned(), self.rows.get((*key).into())?.clone()))
    }

    #[transform]
    fn swap(&mut self, row: Row) -> Row {
        std::mem::replace(&mut self.rows[0], row)
    }

    #[transform]
    fn filled(row: &Row) -> Self {
        Self {
            name: "filled",
            rows: std::array::from_fn(|_| row.clone()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_generic_impl_may_hold_nodes() {
    let table = Table::<_, 2>::filled().call('a').await.unwrap();
    let found = table.get().call(1_u8).await.unwrap();
    assert_eq!(found, Some(("filled".to_owned(), 'a')));

    let (name, rows) = ("letters", ['x']);
    assert_eq!(Table { name, rows }.swap().call('y').await.unwrap(), 'x');
}

struct Units;

impl Units {
    const FEET: u32 = 3;

    #[transform]
    fn inches(feet: &u32) -> u32 {
        feet * 12
    }

    #[transform]
    fn feet(yards: &u32) -> u32 {
        yards * Self::FEET
    }
}

#[transform]
fn depth(number: &u32) -> u32 {
    struct Half(u32);

    impl Half {
        fn of(number: u32) -> Self {
            Self(number / 2)
        }
    }

    if *number == 0 {
        0
    } else {
        1 + depth(&Half::of(*number).0)
    }
}

#[tokio::test(start_paused = true)]
async fn an_associated_function_is_told_from_a_free_one() {
    assert_eq!(Units::inches().call(2).await.unwrap(), 24);
    assert_eq!(Units::feet().call(2).await.unwrap(), 6);
    assert_eq!(depth().call(4).await.unwrap(), 3);
}

macro_rules! node {
    ($name:ident($item:ident: $ty:ty) -> $returned:ty, $retries:expr, $body:block) => {
        #[transform(item_retry = $retries)]
        async fn $name($item: $ty) -> $returned $body
    };
}

node!(length(text: &str) -> io::Result<usize>, 1 + 1, { Ok(text.len()) });

#[tokio::test(start_paused = true)]
async fn a_macro_may_write_a_node() {
    assert_eq!(length().call("abc").await.unwrap(), 3);
}
