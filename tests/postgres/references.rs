//! Rows of one batch that refer to each other by a foreign key.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{DeadLetter, Pipeline, sink};

use crate::server::Schema;

/// An id, the id that it refers to, and whether it passes the table's check.
type Person = (i64, Option<i32>, bool);

#[sink]
async fn keep_id(letter: DeadLetter<Person>, ids: &Mutex<Vec<i64>>) {
    ids.lock().unwrap().push(letter.item.0);
}

/// Writes `people` in one batch, and gives the ids of those written and of the dead letters.
async fn write(people: &[Person], upsert: bool, deferred: &str) -> (Vec<i64>, Vec<i64>) {
    let table = format!(
        "CREATE TABLE events (id bigint PRIMARY KEY, other int REFERENCES events {deferred},
        good bool CHECK (good))"
    );
    let (schema, letters) = (Schema::new(&table).await, Arc::new(Mutex::new(Vec::new())));
    let (table, columns) = (schema.db().table("events"), ["id", "other", "good"]);
    let sink = match upsert {
        true => table.upsert(["id"], columns, |it: &Person| [&it.0, &it.1, &it.2]),
        false => table.insert(columns, |it: &Person| [&it.0, &it.1, &it.2]),
    };
    let sink = sink.linger(Duration::from_secs(600));
    let job = Pipeline::iter(people.to_vec()).to(sink.dead_letters(keep_id(letters.clone())));
    job.run().await.unwrap();
    let mut letters = letters.lock().unwrap().clone();
    letters.sort_unstable();
    (schema.ids().await, letters)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_bad_row_does_not_part_two_that_refer_to_each_other() {
    let people = [(1, Some(2), true), (3, None, false), (2, Some(1), true)];
    for (upsert, deferred) in [(false, ""), (true, ""), (false, "INITIALLY DEFERRED")] {
        assert_eq!(
            write(&people, upsert, deferred).await,
            (vec![1, 2], vec![3])
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_needs_only_one_good_copy_of_the_row_that_it_refers_to() {
    let people = [
        (2, None, false),
        (1, Some(2), true),
        (2, Some(1), true),
        (1, None, true),
    ];
    let (written, letters) = write(&people[..3], false, "").await;
    assert_eq!((written, letters), (vec![1, 2], vec![2]));
    assert_eq!(write(&people, true, "").await.0, [1, 2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_bad_rows_and_those_that_need_them_are_set_aside() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        // Nobody has the id 40.
        let people = Vec::from_iter((0..40).map(|id| {
            let other = Some(random.i32(0..=40)).filter(|_| random.u8(..5) > 0);
            (id, other, random.u8(..12) > 0)
        }));
        let is_lost = |id: &i64| {
            let needed = std::iter::successors(Some(*id as usize), |&id| {
                people.get(id)?.1.map(|other| other as usize)
            });
            (needed.take(41)).any(|id| people.get(id).is_none_or(|it| !it.2))
        };
        let (lost, kept) = (0..40).partition(is_lost);
        assert_eq!(write(&people, seed % 2 == 0, "").await, (kept, lost));
    }
}
