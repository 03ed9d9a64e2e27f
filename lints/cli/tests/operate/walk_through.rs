//! Follows `docs/guides/operating.md`: runs each of its commands in turn, and compares what they print.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io, thread};

use regex_lite::Regex;
use steadline_connectors::http;

use crate::command::{Operator, eventually};
use crate::program::job;

const PAGE: &str = include_str!("../../../../docs/guides/operating.md");
const BANK: &str = "https://bank.example.com";
const UUID: &str = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";

#[derive(Default)]
struct Bank {
    charged: Vec<u64>,
    has_reopened_accounts: bool,
    /// It answers nothing after account 400, and of those charges only 401.
    is_hanging: bool,
    unanswered: usize,
}

fn serve(bank: &Mutex<Bank>, mut stream: TcpStream) -> io::Result<()> {
    let mut request = BufReader::new(stream.try_clone()?);
    loop {
        let (mut line, mut length) = (String::new(), 0);
        while line != "\r\n" {
            line.clear();
            if request.read_line(&mut line)? == 0 {
                return Ok(());
            } else if let Some(text) = line.strip_prefix("content-length:") {
                length = text.trim().parse().unwrap();
            }
        }
        let payment: serde_json::Value = serde_json::from_reader(request.by_ref().take(length))?;
        let (account, mut bank) = (payment["account"].as_u64().unwrap(), bank.lock().unwrap());
        let (status, body) = match account {
            401.. if bank.is_hanging => {
                bank.charged.extend((account == 401).then_some(account));
                bank.unanswered += 1;
                continue;
            }
            100 | 200 | 300 if !bank.has_reopened_accounts => {
                (422, format!(r#"{{"error":"account {account} is closed"}}"#))
            }
            _ => {
                bank.charged.push(account);
                (200, account.to_string())
            }
        };
        let length = body.len();
        let reply = format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{body}");
        stream.write_all(reply.as_bytes())?;
    }
}

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    (PAGE.split("```").skip(1).step_by(2)).filter_map(move |it| it.strip_prefix(language))
}

/// Without what differs from one run to the next.
fn timeless(text: &str) -> String {
    let varies = format!(r"{UUID}|\d{{4}}-\d\d-\d\dT[\d:.]+Z(, .* ago)?|about (3[5-9]|4[0-4])%");
    let text = Regex::new(&varies).unwrap().replace_all(text, "…");
    text.trim().to_owned()
}

struct Reader {
    operator: Operator,
    origin: String,
    /// Each command of the page that is yet to be run, with what follows it.
    steps: std::vec::IntoIter<(&'static str, &'static str)>,
    /// The ids that the page shows, each with the one that was printed in its place.
    ids: Vec<(String, String)>,
}

impl Reader {
    #[track_caller]
    fn follow(&mut self, start: &str) {
        let (line, expected) = self.steps.next().unwrap();
        let line = line.strip_prefix("cargo ").unwrap();
        assert!(line.starts_with(&format!("steadline {start}")), "{line}");
        let line = (self.ids.iter()).fold(line.to_owned(), |line, (id, own)| line.replace(id, own));
        let printed = eventually(|| {
            let printed = self.operator.run(&line).1.replace(&self.origin, BANK);
            let is_same = timeless(&printed) == timeless(expected);
            // Only a status can be waiting for the job.
            assert!(is_same || start == "status", "{printed}");
            if is_same { Ok(printed) } else { Err(printed) }
        });
        let uuid = Regex::new(UUID).unwrap();
        let pairs = uuid.find_iter(expected).zip(uuid.find_iter(&printed));
        (self.ids).extend(pairs.map(|(id, own)| (id.as_str().into(), own.as_str().into())));
    }

    fn program(&self) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", TEST, "--nocapture"])
            .stdout(Stdio::null());
        command
            .env("STEADLINE_BANK", &self.origin)
            .current_dir(&self.operator.folder);
        command
    }
}

const TEST: &str = "walk_through::an_operator_can_follow_the_manual";

#[tokio::main]
async fn be_the_program(bank: String) {
    // The bank hangs for as long as the test needs.
    let patient = http::Resilience::default().writes(|it| it.timeout(Duration::from_secs(600)));
    let client = http::Client::builder().resilience(patient).build().unwrap();
    if let Err(error) = job(client, bank, env::var_os("REPLAY").is_some()).await {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

#[test]
fn an_operator_can_follow_the_manual() {
    if let Ok(bank) = env::var("STEADLINE_BANK") {
        return be_the_program(bank);
    }
    let program = include_str!("program.rs").replace("pub(crate) ", "");
    assert!(program.ends_with(blocks("rust").next().unwrap()));

    let (bank, listener) = (
        Arc::<Mutex<Bank>>::default(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let steps = blocks("text").flat_map(|it| it.split("\n$ ").skip(1));
    let mut reader = Reader {
        operator: Operator::new(),
        origin: format!("http://{}", listener.local_addr().unwrap()),
        steps: Vec::from_iter(steps.map(|it| it.split_once('\n').unwrap())).into_iter(),
        ids: Vec::new(),
    };
    let served = bank.clone();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let bank = served.clone();
            thread::spawn(move || serve(&bank, stream));
        }
    });
    let rows = String::from_iter((1..=1000).map(|it| format!("{it:04},250\n")));
    fs::write(
        reader.operator.path("payments.csv"),
        format!("account,cents\n{rows}"),
    )
    .unwrap();
    let options = reader.operator.path("payments.toml");
    fs::write(&options, "").unwrap();

    bank.lock().unwrap().is_hanging = true;
    let mut run = reader.program().spawn().unwrap();
    reader.follow("status");

    fs::write(&options, blocks("toml").next().unwrap()).unwrap();
    let (operator, in_use) = (&reader.operator, "a run is using payments.checkpoint");
    eventually(|| match bank.lock().unwrap().unanswered {
        3 => Ok(()),
        calls => Err(format!("{calls} calls are in flight")),
    });
    operator.says("reset payments.checkpoint --yes", 2, in_use);
    run.kill().unwrap();
    run.wait().unwrap();
    reader.follow("status");

    // The environment outranks the file, and is checked as that is.
    for (name, words) in [
        (
            "CHARGE__CONCURRENCY",
            "`charge`: `concurrency` must be at least 1",
        ),
        ("CHARGE__ITEM_RETRY__RETRYS", "did you mean `retries = 0`?"),
        (
            "PAYMENTS_CSV__CONCURRENCY",
            "`concurrency` is not allowed on a source",
        ),
        ("CHRAGE__CONCURRENCY", "did you mean `charge`?"),
    ] {
        let name = format!("PAYMENTS__{name}");
        let error = reader.program().env(&name, "0").output().unwrap().stderr;
        let error = String::from_utf8(error).unwrap();
        assert!(error.starts_with(&name) && error.contains(words), "{error}");
    }

    bank.lock().unwrap().is_hanging = false;
    assert!(reader.program().status().unwrap().success());
    for command in ["letters", "letters", "mark", "mark"] {
        reader.follow(command);
    }

    bank.lock().unwrap().has_reopened_accounts = true;
    for _ in 0..2 {
        assert!(
            reader
                .program()
                .env("REPLAY", "1")
                .status()
                .unwrap()
                .success()
        );
    }
    reader.follow("letters");
    let mut charged = std::mem::take(&mut bank.lock().unwrap().charged);
    charged.sort_unstable();
    assert_eq!(charged, Vec::from_iter(1..=1000));

    reader
        .operator
        .says("status payments.checkpoint", 0, "finished");
    reader.follow("reset");
    reader.follow("reset");
    assert!(reader.program().status().unwrap().success());
    assert_eq!(bank.lock().unwrap().charged.len(), 1000);
    assert_eq!(reader.steps.next(), None);
}
