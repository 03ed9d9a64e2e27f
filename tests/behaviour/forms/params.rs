//! Each kind of parameter.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use steadline::{Context, DeadLetter, Output, Pipeline, sink, source, transform};

use super::Log;

#[transform]
fn total(numbers: &[u32], offset: &u32, scale: u32, calls: &mut u32) -> u32 {
    *calls += 1;
    (numbers.iter().sum::<u32>() + offset) * scale + *calls
}

#[tokio::test(start_paused = true)]
async fn state_is_shared_cloned_or_exclusive() {
    let totals = Pipeline::iter([vec![1, 2], vec![3]]).then(total(Arc::new(1), 10, 0));
    assert_eq!(totals.collect().await.unwrap(), [41, 42]);
}

struct Ticket(u32);

#[transform(item_retry = off)]
async fn redeem(ticket: Ticket) -> io::Result<u32> {
    Ok(ticket.0)
}

#[transform]
async fn exclaim(mut text: String, #[context] cx: &Context) -> io::Result<String> {
    text.push('!');
    if cx.attempt() < 3 {
        return Err(io::ErrorKind::TimedOut.into());
    }
    Ok(text)
}

#[tokio::test(start_paused = true)]
async fn an_owned_item_needs_clone_only_for_a_retry_which_gets_it_unchanged() {
    assert_eq!(redeem().call(Ticket(7)).await.unwrap(), 7);
    assert_eq!(exclaim().call("a".to_owned()).await.unwrap(), "a!");
}

#[transform]
async fn longer(word: &'static str, other: &'static str) -> &'static str {
    std::cmp::max_by_key(word, other, |it| it.len())
}

#[tokio::test(start_paused = true)]
async fn a_static_reference_is_a_plain_value() {
    assert_eq!(longer("bb").call("a").await.unwrap(), "bb");
}

trait Tax: Send + Sync {
    fn on(&self, amount: u32) -> u32;
}

impl Tax for u32 {
    fn on(&self, amount: u32) -> u32 {
        amount * self / 100
    }
}

type Shown = dyn Display + Send + Sync;

#[transform]
async fn bill(
    label: &(dyn Display + Send + Sync),
    tax: &dyn Tax,
    round: &(dyn Fn(&u32) -> u32 + Sync),
    mark: fn(&str) -> &str,
) -> Box<dyn Display + Send> {
    Box::new(format!("{label}{}{}", mark(" = "), round(&tax.on(50))))
}

#[tokio::test(start_paused = true)]
async fn items_state_and_outputs_may_be_trait_objects() {
    static ROUND: fn(&u32) -> u32 = |amount| amount + 1;
    let round: &(dyn Fn(&u32) -> u32 + Sync) = &ROUND;
    let node = bill(Arc::new(20_u32) as Arc<dyn Tax>, round, str::trim);
    let line = node.call(Box::new("tea") as Box<Shown>).await.unwrap();
    assert_eq!(line.to_string(), "tea=11");
}

#[transform]
async fn join<'a, 'b: 'a>(words: &'a [&'_ str], with: Cow<'b, str>, last: Option<&str>) -> String {
    [words.join(&*with), last.unwrap_or_default().to_owned()].concat()
}

#[tokio::test(start_paused = true)]
async fn types_may_name_lifetimes_or_leave_them_out() {
    let node = join(Cow::from("-"), Some("."));
    assert_eq!(node.call(vec!["a", "b"]).await.unwrap(), "a-b.");
}

#[derive(Clone)]
struct Step {
    by: u32,
}

#[transform]
fn r#move(
    &(x, y): &(u32, u32),
    Step { by }: Step,
    r#type: u32,
    _: (),
    #[cfg(any())] absent: &Missing,
    #[cfg(test)] present: u32,
    #[context] cx: &Context,
) -> String {
    let present = present + r#type;
    format!("{} {} {}", cx.node(), x + by, y + present)
}

#[tokio::test(start_paused = true)]
async fn parameters_may_be_patterns_raw_identifiers_or_conditional() {
    let node = r#move(Step { by: 10 }, 20, (), 100);
    assert_eq!(node.call((1, 2)).await.unwrap(), "move 11 122");
}

struct Connection {
    name: &'static str,
    log: Log<String>,
}

impl Connection {
    fn opener(
        name: &'static str,
        log: &Log<String>,
    ) -> impl Fn() -> std::future::Ready<io::Result<Self>> + use<> {
        let log = log.clone();
        move || {
            let connection = Self {
                name,
                log: log.clone(),
            };
            connection.note("open");
            std::future::ready(Ok(connection))
        }
    }

    fn note(&self, what: impl Display) {
        self.log
            .lock()
            .unwrap()
            .push(format!("{} {what}", self.name));
    }

    async fn commit(self, completed: bool) -> io::Result<()> {
        self.note(format_args!("commit {completed}"));
        Ok(())
    }

    async fn hang_up(self, _: bool) {
        self.note("hang up");
    }
}

#[sink]
async fn copy(
    #[setup(close = Connection::hang_up)] cache: &Connection,
    row: &u32,
    #[setup(close = Connection::commit)] db: &mut Connection,
) -> anyhow::Result<()> {
    cache.note(row);
    db.note(row);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn resources_open_in_order_and_close_in_reverse() {
    let log = Log::default();
    let node = copy(
        Connection::opener("cache", &log),
        Connection::opener("db", &log),
    );
    node.call(7).await.unwrap();
    assert_eq!(
        *log.lock().unwrap(),
        [
            "cache open",
            "db open",
            "cache 7",
            "db 7",
            "db commit true",
            "cache hang up"
        ]
    );
}

#[source(on_item_failure = dead_letter)]
async fn lines(#[setup] text: &Arc<str>, #[output] out: &mut Output<u32, Vec<u8>>) {
    for line in text.lines() {
        let sent = match line.parse() {
            Ok(number) => out.send(number).await,
            Err(error) => out.reject(line, error).await,
        };
        if sent.is_err() {
            return;
        }
    }
}

#[sink(batch = 10)]
fn keep(letters: Vec<DeadLetter<Vec<u8>>>, kept: Log<Vec<u8>>) {
    kept.lock()
        .unwrap()
        .extend(letters.into_iter().map(|it| it.item));
}

#[tokio::test(start_paused = true)]
async fn a_source_with_no_error_type_may_have_a_setup_and_raw_records() {
    let kept = Log::default();
    let open = || async { anyhow::Ok("1\nx\n2".into()) };
    let numbers = Pipeline::new(lines(open).dead_letters(keep(kept.clone())));
    assert_eq!(numbers.collect().await.unwrap(), [1, 2]);
    assert_eq!(*kept.lock().unwrap(), [b"x"]);
}
