//! Functions that do nothing, and compile only if a user's type is fit for its place in a node.
//!
//! The compiler quotes the line of a bound that is not met, so a comment there reaches the user.

/// For an owned item, owned state or an output.
pub const fn moves_between_threads<T: ?Sized + Send>() {} // Write `Arc` in place of `Rc`.

/// For a borrowed item or borrowed state.
pub const fn borrowed_by_other_threads<T: ?Sized + Sync>() {} // Use `&mut`, `Arc` or `Mutex`.

/// For `&self` or a shared resource.
pub const fn shared_between_threads<T: ?Sized + Send + Sync>() {} // Use `&mut`, `Arc` or `Mutex`.

#[diagnostic::on_unimplemented(
    message = "this node may need its item again after a failed call, but `{Self}` is not `Clone`",
    label = "each call consumes it",
    note = "take `&{Self}`: the node then keeps the item, and nothing is cloned",
    note = "or derive `Clone`; or do without item retry (`item_retry = off`), restarts, pauses, `split` and dead letters"
)]
pub trait CloneForRetry {}

#[diagnostic::do_not_recommend]
impl<T: Clone> CloneForRetry for T {}

/// Compiles if an owned item can be kept.
pub fn must_clone<T: CloneForRetry>() {}

#[diagnostic::on_unimplemented(
    message = "this return type is a `Result` under another name",
    label = "its errors would be passed on as items, and never retried",
    note = "write it out as `Result<T, E>`; an alias works if its name ends in `Result` and it is given no generic parameter"
)]
pub trait NotAResult {}
