//! The four programs of `docs/tutorial.md` do what it says.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::{be_the_recipe_if_told, recipe};

macro_rules! step {
    ($name:ident) => {
        mod $name {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
            pub(super) const MAIN: fn() -> anyhow::Result<()> = main;
        }
    };
}

step!(tutorial_1);
step!(tutorial_2);
step!(tutorial_3);
step!(tutorial_4);

async fn printed_by(test: &str, folder: &Path) -> String {
    let output = recipe(test).current_dir(folder).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn a_pipeline() {
    be_the_recipe_if_told(tutorial_1::MAIN);
    let printed = printed_by("tutorial::a_pipeline", Path::new(".")).await;
    assert!(printed.ends_with("100\n200\n300\n"), "{printed}");
}

#[tokio::test]
async fn a_limit() {
    be_the_recipe_if_told(tutorial_2::MAIN);
    let printed = printed_by("tutorial::a_limit", Path::new(".")).await;
    assert!(
        printed.contains("price") && printed.contains("600"),
        "{printed}"
    );
}

#[tokio::test]
async fn an_outage() {
    be_the_recipe_if_told(tutorial_3::MAIN);
    let printed = printed_by("tutorial::an_outage", Path::new(".")).await;
    let expected = "order 13 needs a look: no such product\n599 orders have a price\n";
    assert!(printed.ends_with(expected), "{printed}");
}

#[tokio::test]
async fn a_crash() {
    be_the_recipe_if_told(tutorial_4::MAIN);
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let ids: String = (1..=1000).map(|id| format!("{id}\n")).collect();
    fs::write(path("orders.csv"), format!("id\n{ids}")).unwrap();

    let mut first = recipe("tutorial::a_crash");
    let mut first = first.current_dir(&folder).spawn().unwrap();
    let written = || fs::metadata(path("prices.jsonl.partial")).map_or(0, |it| it.len());
    while written() < 5000 && first.try_wait().unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    first.kill().await.unwrap();
    printed_by("tutorial::a_crash", folder.path()).await;

    let line = |id| format!("{{\"order\":{id},\"cents\":{id}00}}\n");
    let expected: String = (1..=1000).filter(|id| *id != 13).map(line).collect();
    assert_eq!(fs::read_to_string(path("prices.jsonl")).unwrap(), expected);
    let rejected = fs::read_to_string(path("rejected.jsonl")).unwrap();
    assert!(rejected.contains(r#"{"id":13}"#), "{rejected}");
    assert_eq!(rejected.lines().count(), 1, "{rejected}");
}
