//! What every backend of the SQL kit must do. Each one's tests include this, and give it a `Scratch`.

pub(crate) mod commit;
pub(crate) mod resume;
pub(crate) mod scan;
pub(crate) mod sink;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{BatchSinkNode, DeadLetter, OnItemFailure, Pipeline, RunError, SourceNode, sink};
use steadline_connectors::conformance::{BATCH, Row};
use steadline_connectors::sql::{Client, Resilience, Scan, ScanSource, Table, TableSink};

use crate::scratch::Backend;

pub(crate) type Db = Client<Backend>;
pub(crate) type Sink<T, const N: usize> = BatchSinkNode<TableSink<Backend, T, N>>;

/// With no key, so that a row that is written twice is there twice.
pub(crate) const EVENTS: &str = "CREATE TABLE events (id BIGINT);";

/// Makes a test of each function here, with these attributes. One that is left out is dead code.
macro_rules! tests {
    ($(#[$attribute:meta])*) => {
        crate::shared::tests!(@all [$(#[$attribute])*]
            commit::a_commit_lands_and_a_failed_one_leaves_nothing
            commit::an_ignored_error_commits_nothing
            commit::a_read_cannot_write
            commit::work_that_ends_its_transaction_is_unknown
            commit::concurrent_commits_each_land_once
            commit::errors_quote_no_value
            commit::old_tokens_are_deleted_and_a_later_format_is_refused
            resume::each_row_is_written_once_though_the_database_is_ahead
            resume::the_letter_of_an_item_that_has_a_row_already_is_not_for_replay
            resume::an_older_checkpoint_or_lost_batches_are_refused
            resume::a_changed_scan_is_refused
            resume::rows_that_cannot_be_recognised_need_a_key
            scan::every_page_size_gives_every_row_in_order
            scan::keys_of_other_types_are_exact
            scan::a_key_that_could_lose_rows_fails_the_run
            scan::large_rows_come_in_smaller_pages
            scan::a_bad_row_is_rejected_and_a_wrong_name_fails_the_run
            scan::a_value_is_read_only_as_a_type_that_holds_it
            sink::a_value_that_its_column_would_change_fails_its_row
            sink::bad_rows_cost_only_themselves
            sink::many_bad_rows_fare_as_if_each_row_were_sent_alone
            sink::no_row_is_written_after_one_that_ends_the_run
            sink::each_way_of_meeting_a_key_keeps_its_row
            sink::an_upsert_leaves_a_row_with_another_key_alone
            sink::rows_may_refer_to_later_ones
            sink::what_is_amiss_shows_before_any_item_is_read
            sink::a_table_that_is_dropped_makes_no_dead_letters
            sink::names_and_values_stay_as_they_are
        );
    };
    (@all $attributes:tt $($module:ident::$name:ident)*) => {
        $(crate::shared::tests!(@one $attributes $module $name);)*
    };
    (@one [$($attributes:tt)*] $module:ident $name:ident) => {
        #[tokio::test]
        $($attributes)*
        async fn $name() {
            crate::shared::$module::$name().await;
        }
    };
}
pub(crate) use tests;

#[sink]
async fn keep<T: Send + 'static>(letter: DeadLetter<T>, letters: &Mutex<Vec<T>>) {
    letters.lock().unwrap().push(letter.item);
}

/// Writes `items`, and gives those that became dead letters.
pub(crate) async fn load<T: Send + Sync + 'static, const N: usize>(
    items: Vec<T>,
    sink: Sink<T, N>,
) -> Result<Vec<T>, RunError> {
    let letters = Arc::new(Mutex::new(Vec::new()));
    let sink = sink.linger(Duration::from_secs(600));
    Pipeline::iter(items)
        .to(sink.dead_letters(keep(letters.clone())))
        .run()
        .await?;
    Ok(letters.lock().unwrap().drain(..).collect())
}

pub(crate) fn events(table: Table<Backend>) -> Sink<i64, 1> {
    table.insert(["id"], |id| [id])
}

pub(crate) fn ids(scan: Scan<Backend>) -> SourceNode<ScanSource<Backend, i64>> {
    scan.source(|row| Ok(row.try_get("id")?))
}

/// A table of the ids below `count`, stored out of order.
pub(crate) fn numbers(count: i64) -> String {
    let rows = Vec::from_iter((0..count).rev().map(|id| format!("({id})"))).join(",");
    format!("CREATE TABLE numbers (id BIGINT); INSERT INTO numbers VALUES {rows};")
}

pub(crate) fn texts(ids: impl IntoIterator<Item = i64>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string()).collect()
}

#[track_caller]
pub(crate) fn expect<T>(result: Result<T, impl ToString>, words: &str) {
    let error = result.err().expect("it should fail").to_string();
    assert!(error.contains(words), "{error}");
}

/// The conformance suite's table. It has no key either.
pub(crate) const ROWS: &str =
    "CREATE TABLE checked (id BIGINT, text VARCHAR(99) CHECK (text <> ''));
    CREATE INDEX by_id ON checked (id);";

pub(crate) fn resilience(retries: Option<u32>) -> Resilience {
    retries.map_or_else(Resilience::default, |retries| {
        (Resilience::default().opens(|it| it.retries(retries)))
            .source(|it| it.retries(retries))
            .sink(|it| it.retries(retries))
    })
}

pub(crate) fn write_rows(db: &Db, rows: Pipeline<Row>) -> steadline::Job {
    let sink = (db.table("checked")).insert(["id", "text"], |row: &Row| [&row.id, &row.text]);
    rows.to(sink.batch(BATCH).on_item_failure(OnItemFailure::Skip))
}

pub(crate) fn read_rows(db: &Db) -> Pipeline<Row> {
    let scan = db.scan("SELECT id, text FROM checked", ["id"]).page(BATCH);
    let source = scan.source(|row| {
        Ok(Row {
            id: row.try_get("id")?,
            text: row.try_get("text")?,
        })
    });
    Pipeline::new(source.on_item_failure(OnItemFailure::Skip))
}

pub(crate) async fn stored_rows(scratch: &crate::scratch::Scratch) -> Vec<Row> {
    let row = |line: &String| {
        let (id, text) = line.split_once('|').unwrap();
        Row {
            id: id.parse().unwrap(),
            text: text.into(),
        }
    };
    scratch
        .rows("SELECT id, text FROM checked")
        .await
        .iter()
        .map(row)
        .collect()
}

pub(crate) async fn fill_rows(scratch: &crate::scratch::Scratch, rows: &[Row]) {
    let row = |Row { id, text }: &Row| format!("({id}, NULLIF('{text}', ''))");
    let rows = Vec::from_iter(rows.iter().map(row)).join(",");
    scratch
        .run(&format!("INSERT INTO checked VALUES {rows}"))
        .await;
}
