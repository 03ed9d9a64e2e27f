//! Makes `|tx| async move { … }` one error, which says to write `async |tx| { … }`.
//!
//! `AsyncFn` tells the compiler nothing about a plain closure, so it would ask for the type of `tx`.
//! A second bound, `FnOnce(&'static Transaction) -> F`, gives it that. It also has it take the closure
//! for an `FnOnce`, which is no [`AsyncClosure`]. An async closure goes by the first of the two.

use std::pin::Pin;

use steadline::Failure;

use super::Work;
use crate::Error;

/// The compiler would repeat an unmet bound wherever an `impl Future` turned up.
pub(crate) type Outcome<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// Any [`Work`].
#[diagnostic::on_unimplemented(
    message = "a transaction's work is an async closure that can run more than once",
    label = "not such a closure",
    note = "write `async |tx| {{ … }}`: `async` goes before the bars, and there is no `move`",
    note = "it may borrow what is around it, but not consume or change it; what it holds across an `.await` must be `Send`"
)]
pub trait AsyncClosure<T, Tx: 'static>: AsyncFn(&Tx) -> Result<T, Failure> {
    /// `Self`. As a supertrait, `Work` would make the second bound ambiguous.
    #[doc(hidden)]
    type Work: AsyncFn(&Tx) -> Result<T, Failure> + for<'a> Work<'a, T, Tx>;

    #[doc(hidden)]
    fn into_work(self) -> Self::Work;
}

#[diagnostic::do_not_recommend]
impl<T, Tx: 'static, W> AsyncClosure<T, Tx> for W
where
    W: AsyncFn(&Tx) -> Result<T, Failure> + for<'a> Work<'a, T, Tx>,
{
    type Work = W;

    fn into_work(self) -> W {
        self
    }
}
