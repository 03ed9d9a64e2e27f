//! Advice for errors whose words a library cannot choose, such as the borrow checker's.
//!
//! The compiler does quote the line of a token that takes part in the error. So an expansion has
//! such a token moved to one of the lines below.

/// Gives the token after each of these markers the marker's place in this file.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_advice {
    ($($tokens:tt)*) => {
        $crate::expansion::relocate! {
            [
__state // A node keeps its state: pass the value itself, a clone or an `Arc`, with no `&`.
__self // A node keeps `self`: call this on a value or a clone, or take `self: &Arc<Self>`.
__node // Each node has its own type. Choose the step: `if x { p.to(a()) } else { p.to(b()) }`
            ]
            $($tokens)*
        }
    };
}
