//! The options that name a function of the item.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

/// Stands for a key, which may borrow from its item.
pub fn digest(key: impl Hash + Eq) -> u64 {
    FixedState::default().hash_one(key)
}

/// Calls a function or a closure whose result may borrow from `item`.
pub fn apply<'a, T: ?Sized, R>(function: impl FnOnce(&'a T) -> R, item: &'a T) -> R {
    function(item)
}
