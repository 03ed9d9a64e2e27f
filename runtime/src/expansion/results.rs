//! A transform's results: one for each item of a batch, and how they are stored.

use std::sync::Arc;

use super::probe::Otherwise;
use crate::call::Codec;
use crate::failure::Failure;
use crate::node::{Node, Storable};
use crate::run::Context;

/// What a batch's call comes to, from the outcome of each of its items.
pub fn outcomes<R, U: Send + 'static>(
    results: Result<Vec<R>, Failure>,
    outcome: impl FnMut(R) -> Result<U, Failure>,
    cx: &Context,
) -> Result<Vec<U>, Failure> {
    let outcomes = results?.into_iter().map(outcome);
    if outcomes.len() != cx.items {
        let problem = format!(
            "it returned {} outputs for {} items",
            outcomes.len(),
            cx.items
        );
        // The call has done its work, whatever that was.
        return Err(Failure::stated(problem).after_write(!cx.env.config.idempotent));
    }
    Failure::unless_all(outcomes)
}

/// The codec for the option `remember`.
pub fn codec<U: Storable>() -> Option<Codec<U>> {
    Some(U::CODEC)
}

// With `DeserializeOwned`, a `&'static str` would be chosen here and then fail to compile.
#[cfg(feature = "checkpoint")]
impl<U: serde::Serialize + serde::Deserialize<'static>> super::Probe<U> {
    /// How the type is stored, should a write's result have to be.
    pub fn codec(&self) -> Option<Codec<U>> {
        Some(Codec::SERDE)
    }
}

impl<U> Otherwise<U> {
    pub fn codec(&self) -> Option<Codec<U>> {
        None
    }
}

/// Gives a node the codec of its results.
pub fn stored<K, B, L, U: 'static>(
    mut node: Node<K, B, L>,
    codec: Option<Codec<U>>,
) -> Node<K, B, L> {
    node.settings.codec = codec.map(|it| Arc::new(it) as Arc<_>);
    node
}
