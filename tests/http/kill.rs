//! A POST with no key is not made twice, however the job is killed.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use steadline::Pipeline;
use steadline::checkpoint::Checkpoint;
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::http::Writer;
use steadline_connectors::jsonl;

use crate::payments::{Bank, PAYMENTS, Payer, charge};
use crate::server::{HANG, Server, ok};

#[tokio::test(flavor = "multi_thread")]
async fn fifty_kills_double_no_charge() {
    if let Some((payer, folder)) = Payer::of_this_process() {
        let path = |name| Path::new(&folder).join(name);
        let letters = DeadLetterFile::new(path("letters"));
        let job = Pipeline::new(jsonl::source::<i64>(path("in")))
            .then(charge(payer).dead_letters(letters.sink()))
            .to(jsonl::sink(path("out")));
        job.checkpoint(path("checkpoint")).run().await.unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(
        path("in"),
        String::from_iter((0..PAYMENTS).map(|id| format!("{id}\n"))),
    )
    .unwrap();
    let setting = folder.path().to_str().unwrap().to_owned();
    let bank = Bank::open("kill::fifty_kills_double_no_charge", setting).await;
    let [mut last] = bank.kill_often().await;
    assert!(last.wait().await.unwrap().success());

    let lines = |name| {
        let text = fs::read_to_string(path(name)).unwrap();
        Vec::from_iter(text.lines().map(|it| it.parse::<Value>().unwrap()))
    };
    let receipt = |it: Value| (it["id"].as_i64().unwrap(), it["number"].as_i64().unwrap());
    bank.audit(
        lines("out").into_iter().map(receipt).collect(),
        lines("letters"),
    );
}

#[tokio::test]
async fn a_batch_is_not_sent_again_in_another_cut_even_if_it_had_a_key() {
    for is_keyed in [false, true] {
        let (server, folder) = (
            Server::script([ok(""), HANG, ok("")]).await,
            tempfile::tempdir().unwrap(),
        );
        let path = |name| folder.path().join(name);
        fs::write(path("in"), "1\n2\n3\n4\n5\n6\n").unwrap();
        let run = |size| {
            let writer = Writer::new(crate::client().post(server.url("/")));
            let writer = if is_keyed {
                writer.idempotency_keys()
            } else {
                writer
            };
            let sink = writer.batch_sink::<u32>(size).unwrap();
            let sink = sink.dead_letters(DeadLetterFile::new(path("letters")).sink());
            let checkpoint = Checkpoint::new(path("checkpoint")).every(Duration::from_secs(600));
            Pipeline::new(jsonl::source(path("in")))
                .to(sink)
                .checkpoint(checkpoint)
                .run()
        };
        let is_hanging = async {
            while server.count() < 2 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            ended = run(2) => panic!("{ended:?}"),
            () = is_hanging => {}
        }
        run(3).await.unwrap();
        let sent = server
            .seen()
            .into_iter()
            .flat_map(|it| serde_json::from_str::<Vec<u32>>(&it.body).unwrap());
        assert_eq!(Vec::from_iter(sent), [1, 2, 3, 4, 5, 6]);
        assert_eq!(
            fs::read_to_string(path("letters"))
                .unwrap()
                .matches("\"unknown\"")
                .count(),
            2
        );
    }
}
