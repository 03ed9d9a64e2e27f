//! Columns of the types that tables really have.

use std::collections::BTreeMap;
use std::error::Error;

use chrono::{DateTime, Utc};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use steadline::{OnItemFailure, Pipeline};
use tokio_postgres::types::{FromSql, Json, ToSql, Type};
use uuid::Uuid;

use crate::server::Schema;

const TABLE: &str = "CREATE TYPE mood AS ENUM ('calm', 'glad');
    CREATE DOMAIN code AS varchar(3);
    CREATE TABLE things (id uuid PRIMARY KEY, at timestamptz, price numeric, mood mood, body jsonb,
        tags int[], code code)";
const COLUMNS: [&str; 7] = ["id", "at", "price", "mood", "body", "tags", "code"];
const READ: &str =
    "SELECT concat_ws('|', id, at AT TIME ZONE 'UTC', price, mood, body, tags, code) FROM things";
const ID: &str = "6f1c1a52-7a3b-4d0e-9c55-0123456789ab";

fn stored() -> String {
    format!(r#"{ID}|2024-02-29 22:30:00.123456|12345678901234567.90|glad|{{"a": [1]}}|{{1,2}}|abc"#)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_column_is_written_from_text_and_bad_text_costs_its_row() {
    let at = "2024-03-01T00:30:00.123456+02:00";
    let good = [
        ID,
        at,
        "12345678901234567.90",
        "glad",
        r#"{"a":[1]}"#,
        "{1,2}",
        "abc",
    ];
    let bad = (0..7).map(|column| {
        let mut row = good;
        row[0] = "00000000-0000-0000-0000-000000000000";
        row[column] = "'); nonsense";
        row
    });
    let rows = Vec::from_iter(bad.chain([good]));
    for upsert in [false, true] {
        let schema = Schema::new(TABLE).await;
        let table = schema.db().table("things");
        let sink = match upsert {
            true => table.upsert(["id"], COLUMNS, |it: &[&str; 7]| {
                it.each_ref().map(|it| it as _)
            }),
            false => table.insert(COLUMNS, |it: &[&str; 7]| it.each_ref().map(|it| it as _)),
        };
        let job = Pipeline::iter(rows.clone()).to(sink.on_item_failure(OnItemFailure::Skip));
        job.run().await.unwrap();
        assert_eq!(schema.column::<String>(READ).await, [stored()]);
    }
}

#[derive(Debug, Clone, PartialEq)]
struct Thing {
    id: Uuid,
    at: DateTime<Utc>,
    price: Decimal,
    body: Value,
    tags: Vec<i32>,
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_usual_types_and_computed_values_are_written_and_read_back() {
    let thing = Thing {
        id: ID.parse().unwrap(),
        at: "2024-02-29T22:30:00.123456Z".parse().unwrap(),
        price: "12345678901234567.90".parse().unwrap(),
        body: json!({ "a": [1] }),
        tags: vec![1, 2],
    };
    fn values(it: &Thing) -> [&(dyn ToSql + Sync); 5] {
        [&it.id, &it.at, &it.price, &it.body, &it.tags]
    }
    for upsert in [false, true] {
        let schema = Schema::new(TABLE).await;
        let (db, columns) = (schema.db(), ["id", "at", "price", "body", "tags"]);
        let table = (db.table("things"))
            .computed("mood", |it: &Thing| ["calm", "glad"][it.tags.len() - 1])
            .computed("code", |it| Some(format!("{:x}", 0xaba + it.tags.len())));
        let sink = match upsert {
            true => table.upsert(["id"], columns, values),
            false => table.insert(columns, values),
        };
        sink.call(vec![thing.clone()]).await.unwrap();
        assert_eq!(schema.column::<String>(READ).await, [stored()]);

        let scan = db.scan("TABLE things", ["at", "id"]).source(|row| {
            Ok(Thing {
                id: row.try_get("id")?,
                at: row.try_get("at")?,
                price: row.try_get("price")?,
                body: row.try_get("body")?,
                tags: row.try_get("tags")?,
            })
        });
        let read = Pipeline::new(scan).collect().await.unwrap();
        assert_eq!(read, std::slice::from_ref(&thing));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_value_that_cannot_be_encoded_costs_its_row() {
    let schema = Schema::new("CREATE TABLE events (id bigint, body jsonb)").await;
    // JSON has no way to write a map whose keys are lists.
    let body = |id: &i64| Json(BTreeMap::from_iter((*id == 2).then_some(([0], 0))));
    let sink = schema
        .db()
        .table("events")
        .computed("body", body)
        .insert(["id"], |id| [id]);
    let job = Pipeline::iter(0..4).to(sink.on_item_failure(OnItemFailure::Skip));
    job.run().await.unwrap();
    assert_eq!(schema.ids().await, [0, 1, 3]);
}

/// Without a column of arrays, each column is sent as one array, in which text has to be escaped.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn text_reaches_its_column_unchanged_in_either_way_of_sending() {
    type Row = [Option<&'static str>; 5];
    let rows: [Row; 3] = [
        [
            r#"{"a": "\\ \" ,;{}"}"#,
            "(2,2),(1,1)",
            r#"(1,"x ""y")"#,
            "glad",
            "19.90",
        ]
        .map(Some),
        [None; 5],
        ["null", "(1,1),(0,0)", "(,NULL)", "calm", "NaN"].map(Some),
    ];
    let tables = "CREATE TYPE mood AS ENUM ('calm', 'glad'); CREATE TYPE pair AS (n int, s text);
        CREATE TABLE things (n serial, a jsonb, b box, c pair, d mood, e numeric, tags int[], tag int)";
    for has_arrays in [false, true] {
        let schema = Schema::new(tables).await;
        let table = schema.db().table("things");
        let table = match has_arrays {
            true => table.computed("tags", |_: &Row| vec![1]),
            false => table.computed("tag", |_: &Row| 1),
        };
        let sink = table.insert(["a", "b", "c", "d", "e"], |it| {
            it.each_ref().map(|it| it as _)
        });
        sink.call(rows.to_vec()).await.unwrap();
        let read =
            "SELECT ARRAY[a::text, b::text, c::text, d::text, e::text] FROM things ORDER BY n";
        let written = rows.map(|row| row.map(|it| it.map(str::to_owned)));
        assert_eq!(schema.column::<Vec<Option<String>>>(read).await, written);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_batch_with_arrays_may_have_more_values_than_a_statement_takes() {
    let schema = Schema::new("CREATE TABLE events (id bigint PRIMARY KEY, tags bigint[])").await;
    let table = (schema.db().table("events"))
        .computed("id", |n: &i64| n % 19_000)
        .computed("tags", |n| vec![*n]);
    let sink = table.upsert(["id"], [], |_| []).batch(40_000);
    let sink = sink.linger(std::time::Duration::from_secs(600));
    sink.call(Vec::from_iter(0..40_000)).await.unwrap();
    let kept = schema.column::<i64>("SELECT tags[1] FROM events ORDER BY 1");
    assert!(kept.await == Vec::from_iter(21_000..40_000));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_numeric_is_read_only_as_a_type_that_keeps_its_digits() {
    struct AnySize;

    impl FromSql<'_> for AnySize {
        fn from_sql(_: &Type, _: &[u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
            Ok(Self)
        }

        fn accepts(_: &Type) -> bool {
            true
        }
    }

    let schema = Schema::new("").await;
    let db = schema.db();
    for (number, fits) in [
        ("0", true),
        ("-19.900000000000000000000000000000000", true),
        ("0.0000000000000000000000000001", true),
        ("0.00000000000000000000000000001", false),
        ("7.9228162514264337593543950335", true),
        ("7.9228162514264337593543950336", false),
        ("792281625142643375935439503.35", true),
        ("1234567890123456789012345678.91", false),
        ("70000000000000000000000000000", true),
        ("1e40", false),
    ] {
        let query = format!("SELECT 1 AS id, n, ARRAY[NULL, n] FROM CAST({number} AS numeric) n");
        let exact = fits.then(|| number.parse::<Decimal>().unwrap());
        let row = db.read(async |tx| Ok(tx.query_one(&query, &[]).await?));
        let row = row.await.unwrap();
        assert_eq!(row.try_get(1).ok(), exact, "{number}");
        assert_eq!(row.try_get(2).ok(), exact.map(|it| vec![None, Some(it)]));
        assert!(row.try_get::<_, AnySize>(1).is_ok());

        let scalar = format!("SELECT {number}::numeric");
        let scalar =
            db.read(async |tx| Ok(tx.query_one_scalar::<Decimal, _>(&scalar, &[]).await.ok()));
        assert_eq!(scalar.await.unwrap(), exact);
        let scan = (db.scan(&query, ["id"])).source(|row| Ok(row.try_get::<_, Decimal>("n")?));
        match Pipeline::new(scan).collect().await {
            Ok(read) => assert_eq!(Some(read[0]), exact),
            Err(error) => assert!(!fits && error.to_string().contains("28 digits"), "{error}"),
        }
    }
}
