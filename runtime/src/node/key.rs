//! What an aggregate, a join and `order_by` ask of a key.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

#[diagnostic::on_unimplemented(
    message = "a key must be `Hash + Eq`, and `{Self}` is not",
    note = "give an id, a name or a tuple of them, or write `#[derive(Hash, PartialEq, Eq)]` on your own type"
)]
pub trait IsKey: Hash + Eq {
    #[doc(hidden)]
    #[inline]
    fn digest(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

#[diagnostic::do_not_recommend]
impl<K: Hash + Eq> IsKey for K {}

/// Holds twice for a reference that can hardly be anything but one into the item, so that `Check`
/// cannot be inferred. The borrow checker would refuse it too, but without quoting any advice.
///
/// Other references, such as `&str`, are left to it, since they are often `'static`.
pub trait OwnsItsData<Check> {}

impl<K> OwnsItsData<()> for K {}
impl<K: Plain> OwnsItsData<BorrowsFromTheItem> for &K {}

pub struct BorrowsFromTheItem;

pub trait Plain {}

macro_rules! plain {
    ($($ty:ty)*) => {$(impl Plain for $ty {})*};
}

plain!(String u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
impl<T: Plain> Plain for Option<T> {}
impl<T: Plain> Plain for Vec<T> {}
