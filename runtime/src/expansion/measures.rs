//! The options that name a function of the item.

use crate::node::IsKey;

/// Stands for a key, which may borrow from its item.
pub fn digest(key: impl IsKey) -> u64 {
    key.digest()
}

/// Calls a function or a closure whose result may borrow from `item`.
pub fn apply<'a, T: ?Sized, R>(function: impl FnOnce(&'a T) -> R, item: &'a T) -> R {
    function(item)
}
