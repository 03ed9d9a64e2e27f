use std::fs;

use crate::database::{Schema, connect, port};
use crate::server::{Seen, ok};
use crate::{Api, ITEMS, assert_fails_with, be_the_recipe_if_told, recipe};

include!(concat!(env!("OUT_DIR"), "/recipe_1.rs"));

#[tokio::test]
#[ignore = "needs PostgreSQL; run `tests/services postgres`"]
async fn every_row_is_stored_once() {
    be_the_recipe_if_told(main);
    let schema = Schema::new("CREATE TABLE airports (iata text, metres int)").await;
    let folder = tempfile::tempdir().unwrap();
    let rows: String = (0..ITEMS).map(|code| format!("{code}\n")).collect();
    fs::write(folder.path().join("airports.csv"), format!("iata\n{rows}")).unwrap();

    let api = Api::new(403, |seen: &Seen| ok(seen.query("iata").unwrap())).await;
    let mut job = recipe("airports::every_row_is_stored_once");
    job.current_dir(folder.path())
        .env("DATABASE_URL", schema.url(port()))
        .env("HEIGHT_URL", api.server.url("/height"));
    assert_fails_with(&mut job, "HTTP 403").await;
    api.reopen_the_account();
    let again = job.output().await.unwrap();
    assert!(again.status.success(), "{again:?}");

    let query = "SELECT metres::bigint FROM airports WHERE iata = metres::text ORDER BY 1";
    let stored = connect(&schema.name)
        .await
        .unwrap()
        .query(query, &[])
        .await
        .unwrap();
    let stored = stored.iter().map(|row| row.get::<_, i64>(0) as u64);
    assert_eq!(Vec::from_iter(stored), Vec::from_iter(0..ITEMS));
    let rejected = fs::read_to_string(folder.path().join("rejected.jsonl"));
    assert_eq!(rejected.unwrap_or_default(), "");
}
