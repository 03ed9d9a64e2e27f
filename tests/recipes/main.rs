//! Runs the programs of `docs/guides/recipes.md`, as written, against servers that `tests/services` provides.
//!
//! Each meets an outage, then a throttle, then a closed account, and is run again once that is open.
//! The tutorial's programs are run in the same way, and need no server.

mod airports;
#[path = "../rabbitmq/server.rs"]
#[expect(dead_code, reason = "the connector's own tests use the rest")]
mod broker;
#[path = "../postgres/server.rs"]
#[expect(dead_code, reason = "the connector's own tests use the rest")]
mod database;
mod payments;
#[path = "../http/server.rs"]
#[expect(dead_code, reason = "the connector's own tests use the rest")]
mod server;
#[path = "../http/simulated.rs"]
mod simulated;
mod tutorial;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, process, thread};

use steadline::testing::{Limit, Service};
use tokio::process::Command;

use crate::database::another_process;
use crate::server::{Reply, Seen, Server, status};
use crate::simulated::refusal;

const ITEMS: u64 = 400;

/// Tells a copy of this program to be the recipe.
const RECIPE: &str = "STEADLINE_RECIPE";

/// A process that runs `test`, which must begin with [`be_the_recipe_if_told`].
fn recipe(test: &str) -> Command {
    let mut command = another_process(test);
    command.env_clear().env(RECIPE, "1");
    command
}

fn be_the_recipe_if_told(main: fn() -> anyhow::Result<()>) {
    if env::var_os(RECIPE).is_some() {
        let result = thread::spawn(main).join().unwrap();
        process::exit(
            result
                .inspect_err(|error| eprintln!("{error}"))
                .is_err()
                .into(),
        );
    }
}

struct Api {
    server: Server,
    /// How many calls it will have served when the account closes.
    credit: Arc<AtomicU64>,
}

impl Api {
    async fn new(closed: u16, serve: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let service = Service::new()
            .outage(Duration::ZERO..Duration::from_secs(6))
            .limit(Limit::token_bucket(50.0, 5));
        let credit = Arc::new(AtomicU64::new(ITEMS / 3));
        let limit = credit.clone();
        let answer = move |seen: &Seen, _| match service.served() < limit.load(Relaxed) {
            true => refusal(&service).unwrap_or_else(|| serve(seen)),
            false => status(closed),
        };
        let server = Server::new(answer).await;
        Self { server, credit }
    }

    fn reopen_the_account(&self) {
        self.credit.store(u64::MAX, Relaxed);
    }
}

async fn assert_fails_with(recipe: &mut Command, reason: &str) {
    let output = recipe.output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(reason), "{said}");
}
