//! The query.

use std::time::Duration;

use serde_json::{Value, json};
use steadline::Pipeline;
use tempfile::tempdir;

use super::emulator::Account;
use crate::rig::{copy, expect_fatal};

async fn numbered(count: i64) -> Account {
    let account = Account::new(&["/id"]).await;
    for n in 0..count {
        let item = json!({ "id": n.to_string(), "n": n, "tags": ["a", "b"] });
        account.put(item).await;
    }
    account
}

fn read(account: &Account, query: &str, page: usize) -> Pipeline<Value> {
    Pipeline::new(account.items().query(query).page(page).source())
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn a_resume_within_a_page_survives_deletes_a_split_and_pages_of_another_size() {
    let (account, folder) = (numbered(200).await, tempdir().unwrap());
    let all = |page| read(&account, "SELECT * FROM c", page);
    let order = all(30).map(|it| it["n"].as_i64().unwrap()).collect().await;
    let mut order = order.unwrap();
    let error = copy(all(30), folder.path(), Some(order[20])).await;
    assert_eq!(error.unwrap_err().node(), "stop_at");
    let other = read(&account, "SELECT * FROM c WHERE c.n > 1", 30);
    let error = copy(other, folder.path(), None).await;
    expect_fatal(error.unwrap_err(), "query has changed");

    // One that is done, so that the rest of its page moves up, and one that is not.
    account.delete(&order[3].to_string()).await;
    account.delete(&order.remove(25).to_string()).await;
    copy(all(7), folder.path(), Some(order[22]))
        .await
        .unwrap_err();
    let store = account.service.emulator.store();
    store.split_partition("shop", "items", 0, Duration::ZERO);
    store.wait_for_split("shop", "items", 0).await;

    let mut found = copy(all(50), folder.path(), None).await.unwrap();
    found.sort();
    order.sort();
    assert_eq!(found, order);
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn an_ordered_query_with_a_parameter_resumes_in_order() {
    let (account, folder) = (numbered(100).await, tempdir().unwrap());
    let run = async |stop| {
        let text = "SELECT c._rid, c.n FROM c WHERE c.n >= @least ORDER BY c.n";
        let query = account.items().query(text).bind("@least", 10).page(8);
        copy(Pipeline::new(query.source()), folder.path(), stop).await
    };
    run(Some(45)).await.unwrap_err();
    assert_eq!(run(None).await.unwrap(), Vec::from_iter(10..100));
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn results_that_a_resume_could_not_know_are_refused_only_with_a_checkpoint() {
    let account = numbered(5).await;
    for (query, results, words) in [
        ("SELECT c.n FROM c", 5, "add `c._rid`"),
        (
            "SELECT c._rid, c.n, t FROM c JOIN t IN c.tags",
            10,
            "`JOIN`",
        ),
    ] {
        let found = read(&account, query, 100).collect().await;
        assert_eq!(found.unwrap().len(), results);
        let folder = tempdir().unwrap();
        let copied = copy(read(&account, query, 100), folder.path(), None).await;
        expect_fatal(copied.unwrap_err(), words);
    }
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn a_bad_query_is_no_items_fault() {
    let account = numbered(1).await;
    let misspelt = read(&account, "SELEKT secret", 100).collect().await;
    expect_fatal(misspelt.unwrap_err(), "the query cannot be run");
    let no_token = read(&account, "SELECT DISTINCT c.n FROM c", 100)
        .collect()
        .await;
    expect_fatal(no_token.unwrap_err(), "or resumed");
    let query = account.items().query("SELECT * FROM c WHERE c.n = @n");
    let nan = Pipeline::new(query.bind("@n", f64::NAN).source::<Value>());
    expect_fatal(nan.collect().await.unwrap_err(), "NaN");
}
