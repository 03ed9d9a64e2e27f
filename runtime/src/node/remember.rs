//! The option `remember`, and what it asks of a node's results.

use std::sync::Arc;

use super::{Body, Node, kind};
use crate::call::Codec;

#[diagnostic::on_unimplemented(
    message = "`remember` stores each result, but `{Self}` cannot be stored",
    label = "must be `Serialize + DeserializeOwned`",
    note = "write `#[derive(serde::Serialize, serde::Deserialize)]` on the type, and have it own its data"
)]
#[cfg_attr(
    not(feature = "checkpoint"),
    diagnostic::on_unimplemented(note = "first turn on the feature `checkpoint` of `steadline`")
)]
pub trait Storable: Sized + 'static {
    #[doc(hidden)]
    const CODEC: Codec<Self>;
}

#[cfg(feature = "checkpoint")]
#[diagnostic::do_not_recommend]
impl<T: serde::Serialize + serde::de::DeserializeOwned + 'static> Storable for T {
    const CODEC: Codec<Self> = Codec::SERDE;
}

#[diagnostic::on_unimplemented(
    message = "`remember` is allowed only on a transform",
    label = "this node has no result to remember",
    note = "for a sink that must not write twice, write `idempotent = false`"
)]
pub trait HasResults<Output> {
    /// What comes of one item.
    type Result;
}

#[diagnostic::do_not_recommend]
impl<U> HasResults<U> for kind::Transform {
    type Result = U;
}

#[diagnostic::do_not_recommend]
impl<U> HasResults<Vec<U>> for kind::BatchTransform {
    type Result = U;
}

impl<K, B: Body<K>, L> Node<K, B, L> {
    /// Stores each result as it arrives, so that a resume or a redelivery does not pay for it again.
    pub fn remember(mut self) -> Self
    where
        K: HasResults<B::Output, Result: Storable>,
    {
        self.settings.codec = Some(Arc::new(K::Result::CODEC));
        self.set(|it| it.remember = true)
    }
}
