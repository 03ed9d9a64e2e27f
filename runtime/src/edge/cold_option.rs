//! An `Option` that is nearly always `None`.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// Dropping it is an inlined test. Dropping a plain `Option<T>` is a call, which for a call that
/// succeeds at once is a good part of the whole cost.
pub(super) struct ColdOption<T>(ManuallyDrop<Option<T>>);

impl<T> ColdOption<T> {
    pub(super) const NONE: Self = Self(ManuallyDrop::new(None));

    #[cold]
    #[inline(never)]
    fn clear(&mut self) {
        self.0.take();
    }
}

impl<T> Drop for ColdOption<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.clear();
        }
    }
}

impl<T> Deref for ColdOption<T> {
    type Target = Option<T>;

    #[inline]
    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<T> DerefMut for ColdOption<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.0
    }
}
