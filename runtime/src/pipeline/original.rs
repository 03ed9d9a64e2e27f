//! Keeps each record as it was, for the dead letters of later nodes.

use std::task::Context;

use serde::Serialize;

use super::Pipeline;
use crate::flow::{Capacity, Chunk, End, Inlet};
use crate::identity::Key;
use crate::options::Settings;
use crate::settle::Original;
use crate::steps::Step;

impl<T: Serialize + Send + 'static> Pipeline<T> {
    /// Has each dead letter of a later node carry the item as it is here, in its
    /// [`originals`](crate::DeadLetter::originals). Put it right after the source, and one replay of
    /// those records serves the letters of every node.
    pub fn keep_original(self) -> Self {
        self.step(Settings::step("keep_original"), KeepOriginal)
    }
}

struct KeepOriginal<T>(Inlet<T>);

impl<T: Serialize + Send + 'static> Step for KeepOriginal<T> {
    type Out = T;

    fn advance(
        &mut self,
        chunk: &mut Chunk<T>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        let inlet = &mut self.0;
        let count = inlet.available(capacity, cx).min(capacity.of::<T>());
        for index in (inlet.next_index()..).take(count) {
            let (env, (item, meta)) = (&inlet.env, inlet.unread.pop()?);
            let mut meta = meta.unwrap_or_default();
            let identity = meta.identity.unwrap_or_else(|| env.run.id.and(index));
            // An item that JSON cannot hold is still a good item.
            if let Ok(json) = serde_json::to_string(&item) {
                let id = Key::new(env.identity.and(identity));
                meta.claim = Some(env.run.ledger.keep(meta.claim, Original { id, json }));
            }
            chunk.push(item, Some(&meta));
            env.counters.delivered.add(1);
        }
        inlet.end()
    }
}
