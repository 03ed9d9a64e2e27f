//! Options from a TOML file. The walk-through in `lints/cli/tests/operate` has the environment.

use std::fs;

use steadline::Verdict::{Permanent, Transient};
use steadline::testing::Faults;
use steadline::{Job, Pipeline, Quota, Rate, RateLimiter, Report, RunError, RunErrorKind};
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::events::listen;
use crate::rig::*;

async fn run(rig: &Rig, job: Job, text: impl AsRef<[u8]>) -> Result<Report, RunError> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    rig.finish(job.options_file(file.path())).await
}

/// Saves each text at its second.
async fn run_saving(rig: &Rig, job: Job, texts: &[(u64, &str)]) {
    let file = NamedTempFile::new().unwrap();
    let operator = async {
        for &(at, text) in texts {
            sleep(ms((at * 1000 + 1).saturating_sub(rig.now() as u64))).await;
            fs::write(&file, text).unwrap();
        }
    };
    fs::write(&file, texts[0].1).unwrap();
    let run = rig.finish(job.options_file(file.path()));
    tokio::join!(run, operator).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_file_overrides_the_parts_that_it_names_however_it_is_spelt() {
    for text in [
        "['echo.v2']\nconcurrency = 2\nitem_retry.backoff = 'linear(\"1s\", max = \"1.5s\")'",
        "\u{feff}[echo.v2] # it has a dot\r\nconcurrency = \"2\"\r\n[echo.v2.item-retry]\r\nbackoff = 'linear(\"1s\", max = \"1500ms\")'\r\n",
        "'echo.v2' = { concurrency = 0x2, item_retry = { backoff = 'linear(\"1s\", max = \"1.5s\")' } }",
    ] {
        let rig = Rig::new(Faults::new().fail([0], 2, Transient));
        let echo = rig.echo().name("echo.v2").item_retry(retries(2));
        run(&rig, numbers(2).then(echo).to(rig.store()), text)
            .await
            .unwrap();
        assert_eq!(rig.calls(), "0@0 1@0 0@1000 0@2500", "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_option_has_the_effect_that_it_has_in_an_attribute() {
    use RunErrorKind::*;

    let slow = || Faults::new().latency(secs(1));
    let bad = || Faults::new().poison([0, 1], Permanent);
    let down = || Faults::new().down(ms(0)..secs(100));
    let throttled = Faults::new().fail([0], 1, steadline::Verdict::Throttled(Some(secs(9))));
    let broken = Faults::new().fail([0], 1, steadline::Verdict::Broken);
    let steady = "item_retry = { jitter = 'none', backoff = 'constant(\"1s\")', retries";
    for (faults, text, error, millis) in [
        (slow(), "concurrency = 'auto(max = 2)'", None, 2000),
        (slow(), "concurrency = 4\nrate_limit = '2/s'", None, 2500),
        (
            slow(),
            "timeout = '300ms'\nitem_retry = 'off'",
            Some(Failed),
            300,
        ),
        (
            slow(),
            "deadline = '400ms'\ntimeout = 'off'",
            Some(Failed),
            401,
        ),
        (bad(), "on_item_failure = 'skip'", None, 0),
        (
            bad(),
            "on_item_failure = 'skip'\nmax_failures = 1",
            Some(TooManyFailures),
            0,
        ),
        (
            bad(),
            "on_item_failure = 'skip'\nmax_failures.in_a_row = 1",
            Some(TooManyFailures),
            0,
        ),
        (
            bad(),
            "on_item_failure = 'skip'\nmax_failures = { share = 0.1, after = 1 }",
            Some(TooManyFailures),
            0,
        ),
        (down(), &format!("{steady} = 5 }}"), Some(Failed), 5000),
        (
            down(),
            &format!("{steady} = 9 }}\ncircuit_breaker = true"),
            Some(BreakerOpen),
            5000,
        ),
        (
            down(),
            &format!("{steady} = 9 }}\ncircuit_breaker.failures = 2"),
            Some(BreakerOpen),
            2000,
        ),
        (throttled, "max_wait = '5s'", Some(LongWait), 0),
        (
            broken,
            "node_restart = { jitter = 'none', backoff = 'exponential(\"7s\", factor = 3)', reset_after = 5 }",
            None,
            7000,
        ),
    ] {
        let rig = Rig::new(faults);
        let job = numbers(4).then(rig.echo()).to(rig.store());
        let result = run(&rig, job, format!("[echo]\n{text}")).await;
        assert_eq!(
            (result.err().map(|it| it.kind()), rig.now()),
            (error, millis),
            "{text}"
        );
    }

    let rig = Rig {
        opens: Faults::new().fail([STORE], 1, Transient),
        ..Rig::default()
    };
    let text = "[bulk]\nbatch = 2\nlinger = '1s'\nnode_retry = 1\nmax_bytes = 1_000";
    run(&rig, numbers(4).to(rig.bulk(100)), text).await.unwrap();
    assert_eq!(rig.seen.batches.values(), [[0, 1], [2, 3]]);
}

#[tokio::test(start_paused = true)]
async fn a_longer_max_pause_leaves_the_breaker_of_a_dead_letter_node_a_pausing_one() {
    let rig = Rig::new(Faults::new().down(ms(0)..secs(1800)));
    let echo = rig.echo().concurrency(4).dead_letters(rig.review());
    let text = "echo.circuit_breaker.max_pause = '1h'";
    run(&rig, numbers(50).then(echo).to(rig.store()), text)
        .await
        .unwrap();
    assert_eq!(rig.rows(), upto(50));
}

#[tokio::test(start_paused = true)]
async fn a_shared_limiter_or_quota_changes_for_every_node() {
    let (rig, limiter) = (Rig::default(), RateLimiter::new(Rate::per_minute(1)));
    let quota = Quota::new().calls(Rate::per_minute(1)).budget(1);
    let job = (numbers(3).then(rig.echo().rate_limit(&limiter).quota(&quota)))
        .to(rig.store().rate_limit(&limiter).quota(&quota));
    let text =
        "echo.rate_limit = '10/s'\necho.quota.calls = '1000/s'\nstore.quota.budget = 9_000_000_000";
    run(&rig, job, text).await.unwrap();
    assert!((500..600).contains(&rig.now()), "{}", rig.now());
}

#[tokio::test(start_paused = true)]
async fn a_mistake_refuses_the_run_and_says_where_it_is_and_what_to_write() {
    let deep = format!("[echo]\nconcurrency = '{}'", "(".repeat(100_000));
    let nested = format!("a = {}", "{ a = ".repeat(100_000));
    for (text, words) in [
        (
            "[echo]\n\nconcurency = 8",
            "line 3: `echo`: `#[transform]` has no option `concurency`\nhelp: did you mean `concurrency = 8`?",
        ),
        (
            "[ecko]\nconcurrency = 8",
            "line 2: the job has no node `ecko`\nhelp: did you mean `echo`?",
        ),
        (
            "[orders.csv]\nmax_failures = 8",
            "no node `orders.csv`\nhelp: it has `feed`, `map`, `echo` and `store`",
        ),
        ("[echo]\nworkers = 8", "did you mean `concurrency = 8`?"),
        (
            "[echo]\njitter = 'none'",
            "`item_retry(a = 1)` is `item_retry.a = 1`",
        ),
        (
            "[echo]\nitem_retry.retrys = 1",
            "did you mean `retries = 1`?",
        ),
        (
            "[echo]\nitem_retry.backoff.base = '1s'",
            "a backoff is one string",
        ),
        ("[echo]\ntimeout = 5", "`timeout` needs a unit"),
        ("[echo]\ntimeout = '5 minutes'", "write `timeout = \"5m\"`"),
        ("[echo]\nrate_limit = 50", "write `rate_limit = \"50/s\"`"),
        ("[echo]\nconcurrency = -1", "cannot be negative"),
        (
            "[echo]\nconcurrency = [1]",
            "takes a whole number or `auto`",
        ),
        ("[echo]\nconcurrency = 'cores()'", "takes a plain value"),
        (
            "[echo]\nconcurrency = '2, window = 9'",
            "takes a whole number",
        ),
        (
            "[echo]\nconcurrency = 0\nmax_wait = '1s'",
            "line 2: `echo`: `concurrency` must be at least 1",
        ),
        (
            "[echo]\nconcurrency = 8\nwindow = 4",
            "line 3: `echo`: `window` must be at least `concurrency`",
        ),
        (
            "[echo]\nidempotent = true",
            "only the program can set `idempotent`",
        ),
        (
            "[echo]\non_item_failure = 'dead_letter'",
            "only the program can give",
        ),
        ("[echo]\nbatch = 5", "one item at a time"),
        ("[echo]\nquota.calls = '5/s'", "gives it no `quota`"),
        (
            "[echo]\nquota.tokens = '5/s'",
            "did you mean `units = \"5/s\"`?",
        ),
        (
            "[store]\ncircuit_breaker = true",
            "`circuit_breaker` is not allowed on a sink",
        ),
        ("[map]\nconcurrency = 2", "`map` is a step"),
        ("concurrency = 2", "belongs to no node"),
        ("pause = true", "did you mean `paused`?"),
        ("paused = 'yes'", "`true` or `false`"),
        ("[echo]\nrate_limit = 5/s", "line 2: "),
        ("[echo]\n'' = 1", "line 2: `echo`: "),
        (&deep, "takes a whole number"),
        (&nested, "line 1: "),
        (&" ".repeat(2 << 20), "at most 1 MiB"),
    ] {
        let rig = Rig::default();
        let job = Pipeline::new(rig.feed(1)).map(|it| it).then(rig.echo());
        let error = run(&rig, job.to(rig.store()), text).await.unwrap_err();
        assert_eq!(
            (error.kind(), &*rig.resource(FEED)),
            (RunErrorKind::Options, "")
        );
        assert!(error.to_string().contains(words), "{error}");
    }
    let rig = Rig::default();
    let error = rig.finish(numbers(1).to(rig.store()).options_file("absent.toml"));
    let error = error.await.unwrap_err().to_string();
    assert!(
        error.starts_with("the options file absent.toml cannot be read"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn saving_the_file_changes_a_running_job_and_deleting_a_line_changes_it_back() {
    let rig = Rig::new(Faults::new().latency(ms(2100)));
    let job = numbers(8).then(rig.echo().concurrency(2)).to(rig.store());
    let texts = [
        (0, "paused = true\necho.concurrency = 1"),
        (9, "echo.concurrency = 1"),
        (12, "echo.concurrency = 3"),
        (13, ""),
    ];
    run_saving(&rig, job, &texts).await;
    assert_eq!(
        rig.calls(),
        "0@10000 1@12100 2@14200 3@14200 4@16300 5@16300 6@18400 7@18400"
    );
}

#[tokio::test(start_paused = true)]
async fn a_bad_save_changes_nothing_and_is_reported_once() {
    let (lines, _listening) = listen();
    let rig = Rig::default();
    let job = numbers(4).then(rig.echo()).to(rig.store());
    let texts = [
        (0, "echo.rate_limit = '1/10s'"),
        (1, "echo.rate_limit = '100/s'\nstore.concurrency = 0"),
        (14, "echo.rate_limit = '100/s'\necho.item_retry = 9"),
    ];
    run_saving(&rig, job, &texts).await;
    assert_eq!(rig.calls(), "0@0 1@10000 2@15000 3@15010");
    let told = |words| {
        lines
            .values()
            .iter()
            .filter(|it| it.contains(words))
            .count()
    };
    assert_eq!(told("line 2: `store`: `concurrency` must be at least 1"), 1);
    assert_eq!(told("limits changed to concurrency 1, rate 100/1s"), 1);
    assert_eq!(told("only from the next run"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_empty_for_a_moment_does_not_end_a_pause() {
    let (rig, file) = (Rig::default(), NamedTempFile::new().unwrap());
    let operator = async {
        for (wait, text) in [(900, ""), (200, "paused = true\n"), (5000, "")] {
            sleep(ms(wait)).await;
            fs::write(&file, text).unwrap();
        }
    };
    fs::write(&file, "paused = true").unwrap();
    let job = numbers(1).then(rig.echo()).to(rig.store());
    let run = rig.finish(job.options_file(file.path()));
    tokio::join!(run, operator).0.unwrap();
    assert_eq!(rig.calls(), "0@7000");
}
