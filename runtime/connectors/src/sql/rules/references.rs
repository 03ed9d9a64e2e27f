//! Finds the bad rows of a batch whose rows refer to each other.
//!
//! To cut up such a batch as it comes would part good rows from those that they need. So each row is
//! first put after those that it refers to, and the rows of a cycle are kept together.

use std::collections::HashMap;

use steadline::Verdict;

use super::search::Failed;
use super::sink::{Key, Rows, Writer};

pub(crate) struct References {
    /// The columns that refer, and those that they refer to.
    foreign_keys: Vec<(Key, Key)>,
    upsert_key: Option<Key>,
}

impl References {
    /// `None` if no column that the sink writes refers to another.
    pub(crate) fn new(foreign_keys: Vec<(Key, Key)>, upsert_key: Option<Key>) -> Option<Self> {
        (!foreign_keys.is_empty()).then_some(Self {
            foreign_keys,
            upsert_key,
        })
    }

    /// Commits as many of `rows` as can be, and gives the others. `write` does that for rows in their
    /// order, and is told the places at which they may be cut.
    pub(super) async fn sift<W: Writer, F: Future<Output = Failed>>(
        &self,
        batch: &W::Rows,
        mut rows: Vec<usize>,
        write: impl Fn(Vec<usize>, Vec<usize>) -> F,
    ) -> Failed {
        let (mut failed, mut last_written) = (Failed::new(), HashMap::new());
        let upsert_key = |row| batch.value(row, self.upsert_key.as_ref()?);
        while !rows.is_empty() {
            let groups = self.groups(batch, &rows);
            let cuts = groups.iter().scan(0, |end, group| {
                *end += group.len();
                Some(*end)
            });
            let refused = write(groups.concat(), cuts.collect()).await;
            for &row in rows.iter().filter(|row| !refused.contains_key(row)) {
                failed.remove(&row);
                last_written.extend(upsert_key(row).map(|key| (key, row)));
            }
            let mut verdicts = refused.values().map(|it| it.verdict());
            let may_go_on = verdicts.all(|it| matches!(it, Verdict::Permanent | Verdict::Unknown));
            failed.extend(refused);
            // What a row lacked may be there now, or in a cycle that no longer holds a bad row.
            let before = rows.len();
            rows.retain(|&row| {
                let later = upsert_key(row).and_then(|key| last_written.get(&key));
                let error = failed.get(&row).and_then(|it| it.downcast_ref());
                error.is_some_and(W::lacks_a_parent) && later < Some(&row)
            });
            if rows.len() == before || !may_go_on {
                break;
            }
        }
        failed
    }

    /// `rows` in groups that each need only themselves and earlier groups.
    fn groups(&self, batch: &impl Rows, rows: &[usize]) -> Vec<Vec<usize>> {
        let mut needs = vec![Vec::new(); rows.len()];
        let values = |key| {
            (rows.iter().enumerate())
                .filter_map(move |(at, &row)| Some((batch.value(row, key)?, at)))
        };
        for (own, other) in &self.foreign_keys {
            let first: HashMap<_, _> = values(other).rev().collect();
            values(own).for_each(|(value, at)| needs[at].extend(first.get(&value)));
        }
        // Rows with one key keep their order.
        for key in (self.foreign_keys.iter().map(|(_, other)| other)).chain(&self.upsert_key) {
            let mut last = HashMap::new();
            values(key).for_each(|(value, at)| needs[at].extend(last.insert(value, at)));
        }
        let mut groups = components(&needs);
        for group in &mut groups {
            group.sort_unstable();
            group.iter_mut().for_each(|at| *at = rows[*at]);
        }
        groups
    }
}

/// The strongly connected components of a graph, each after all that it reaches (Kosaraju).
fn components(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&to| reversed[to].push(from));
    }
    let finished = walks(&reversed, (0..edges.len()).rev()).concat();
    walks(edges, finished.into_iter().rev())
}

/// For each start that no earlier walk has reached, what it reaches, in the order of finishing.
fn walks(edges: &[Vec<usize>], starts: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut seen = vec![false; edges.len()];
    let mut is_new = |node: usize| !std::mem::replace(&mut seen[node], true);
    let walk = |start| {
        let mut path = is_new(start).then(|| vec![(start, edges[start].iter())])?;
        let mut finished = Vec::new();
        while let Some((node, targets)) = path.last_mut() {
            match targets.find(|&&next| is_new(next)) {
                Some(&next) => path.push((next, edges[next].iter())),
                None => {
                    finished.push(*node);
                    path.pop();
                }
            }
        }
        Some(finished)
    };
    starts.filter_map(walk).collect()
}
