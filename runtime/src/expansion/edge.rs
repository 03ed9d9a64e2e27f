//! What `#[edge]` needs besides the public API.

use crate::edge::{Limits, Overrides, ReadPolicy, WritePolicy};

/// Fails to compile if `option` has a value that cannot work.
#[track_caller]
pub const fn check_edge(overrides: &Overrides, option: &str) {
    if let Some(problem) = overrides.over(Limits::DEFAULT).problem(option) {
        panic!("{}", problem);
    }
}

/// The policy of an edge that is idempotent. A bound would not let it be behind an `Arc`.
#[inline]
#[rustfmt::skip]
pub const fn read_policy( // With `idempotent = true`, give `using` a `ReadPolicy`.
    using: &ReadPolicy,
) -> &ReadPolicy {
    using
}

/// The policy of any other edge.
#[inline]
#[rustfmt::skip]
pub const fn write_policy( // With `idempotent = false`, give `using` a `WritePolicy`.
    using: &WritePolicy,
) -> &WritePolicy {
    using
}

#[diagnostic::on_unimplemented(
    message = "each attempt of an edge needs its own `{Self}`, which is not `Clone`",
    label = "the first attempt would consume it",
    note = "take it by `&` or `&mut`, or derive `Clone`"
)]
pub trait CloneForAttempt {
    fn clone_for_attempt(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> CloneForAttempt for T {
    #[inline]
    fn clone_for_attempt(&self) -> Self {
        self.clone()
    }
}

/// One attempt's copy of an argument that is passed by value.
#[inline]
pub fn clone_for_attempt<T: CloneForAttempt>(argument: &T) -> T {
    argument.clone_for_attempt()
}
