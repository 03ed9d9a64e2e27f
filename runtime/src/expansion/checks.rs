//! Functions that do nothing, and compile only if a user's type is fit for its place in a node.
//!
//! The compiler quotes the line of a bound that is not met, so a comment there reaches the user.

use std::marker::PhantomData;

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

#[diagnostic::on_unimplemented(
    message = "this gives `{Given}`, but the function returns `{Self}`",
    label = "the function's last expression",
    note = "write `Ok(call().await?)`, so that `?` converts the error; for a call that cannot fail, `Ok(call().await)`",
    note = "to drop its value, write `call().await?;` and then `Ok(())`"
)]
pub trait Returns<Given> {
    fn same(value: Given) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T> Returns<T> for T {
    #[inline]
    fn same(value: T) -> T {
        value
    }
}

/// Returned from a branch that is never taken, to infer the function's return type.
pub fn declared<Declared>(_: PhantomData<fn() -> Declared>) -> Declared {
    unreachable!("its branch is never taken")
}

/// Passes on the value of a body's last expression.
#[inline]
pub fn returned<T, Declared: Returns<T>>(
    (value, _): (T, PhantomData<fn() -> Declared>),
) -> Declared {
    Declared::same(value)
}
