//! What a job's idempotency keys are made from. A store keeps it, so as to refuse a job that would
//! not know its items again.

use std::collections::BTreeMap;

/// The name of each node, with the steps before it that make its keys what they are.
pub(crate) type Keyed = BTreeMap<String, String>;

/// Why items would get other keys `now` than they had `then`, if they would. Nodes may be added or
/// removed, but both at once is what a renaming looks like.
pub(crate) fn change_of_keys(then: &Keyed, now: &Keyed) -> Option<String> {
    let gone = then.keys().find(|name| !now.contains_key(*name));
    if let Some((gone, new)) = gone.zip(now.keys().find(|name| !then.contains_key(*name))) {
        return Some(format!(
            "was made by a job with `{gone}`, where this one has `{new}`, whose items would get other keys; give it `.name(\"{gone}\")`"
        ));
    }
    let (name, _) =
        (then.iter()).find(|(name, steps)| now.get(*name).is_some_and(|it| it != *steps))?;
    Some(format!(
        "was made by a job with other `flatten`, `batch` or `merge` steps before `{name}`, which would not know its items again; put them back"
    ))
}

pub(super) fn encode(keyed: &Keyed) -> Vec<u8> {
    let fields = keyed
        .iter()
        .flat_map(|(name, steps)| [name, "\0", steps, "\0"]);
    String::from_iter(fields).into()
}

pub(super) fn decode(bytes: &[u8]) -> Keyed {
    let text = String::from_utf8_lossy(bytes);
    let mut fields = text.split('\0').map(String::from);
    std::iter::from_fn(|| fields.next().zip(fields.next())).collect()
}
