//! The options that say what a crash may make a node do again.

use super::Node;
use super::bounds::TakesItems;

impl<K, B, L> Node<K, B, L> {
    /// Accepts that a crash can have one of the node's writes made twice. Nothing is refused for
    /// that reason then, and the journal keeps no intent.
    pub fn at_least_once(self) -> Self
    where
        K: TakesItems,
    {
        self.set(|it| it.at_least_once = true)
    }

    /// Whether a call that may have taken effect can be made again; `true` unless set. If not, the
    /// journal guards each call.
    pub fn idempotent(self, idempotent: bool) -> Self
    where
        K: TakesItems,
    {
        self.set(|it| it.idempotent = idempotent)
    }
}

#[cfg(feature = "checkpoint")]
mod remember {
    use std::sync::Arc;

    use serde::Serialize;
    use serde::de::DeserializeOwned;

    use crate::call::Codec;
    use crate::node::{Body, Node, kind};

    #[diagnostic::on_unimplemented(
        message = "`remember` stores each result, but `{Self}` cannot be stored",
        label = "must be `Serialize + DeserializeOwned`",
        note = "write `#[derive(serde::Serialize, serde::Deserialize)]` on the type, and have it own its data"
    )]
    pub trait Storable: Sized + 'static {
        const CODEC: Codec<Self>;
    }

    #[diagnostic::do_not_recommend]
    impl<T: Serialize + DeserializeOwned + 'static> Storable for T {
        const CODEC: Codec<Self> = Codec::SERDE;
    }

    impl<B: Body<kind::Transform>, L> Node<kind::Transform, B, L> {
        /// Stores each result as it arrives, so that a resume or a redelivery does not pay for it again.
        pub fn remember(mut self) -> Self
        where
            B::Output: Storable,
        {
            self.settings.codec = Some(Arc::new(B::Output::CODEC));
            self.set(|it| it.remember = true)
        }
    }
}
