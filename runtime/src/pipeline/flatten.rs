//! What `flatten` takes apart, and how a later run knows each part again.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

/// An item that holds others.
#[diagnostic::on_unimplemented(
    message = "`.flatten()` needs items that are a `Vec`, an `Option`, a set or a map, but they are `{Self}`",
    label = "nothing to flatten",
    note = "a `Result` would lose its error: return it from a `#[transform]`, which retries, skips or dead-letters it",
    note = "for any other collection, collect it into a `Vec` first"
)]
pub trait Flatten: IntoIterator<Item: Send + 'static> {
    /// Names a part within its whole.
    fn name(place: u64, _part: &Self::Item) -> u64 {
        place
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static> Flatten for Vec<T> {}
#[diagnostic::do_not_recommend]
impl<T: Send + 'static> Flatten for Option<T> {}
#[diagnostic::do_not_recommend]
impl<T: Send + 'static> Flatten for BTreeSet<T> {}
#[diagnostic::do_not_recommend]
impl<K: Send + 'static, V: Send + 'static> Flatten for BTreeMap<K, V> {}

// These have another order in each run.
#[diagnostic::do_not_recommend]
impl<T: Hash + Send + 'static, S> Flatten for HashSet<T, S> {
    fn name(_: u64, part: &T) -> u64 {
        digest(part)
    }
}

#[diagnostic::do_not_recommend]
impl<K: Hash + Send + 'static, V: Send + 'static, S> Flatten for HashMap<K, V, S> {
    fn name(_: u64, (key, _): &(K, V)) -> u64 {
        digest(key)
    }
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}
