//! The ids by which a reader can tell that a message has been published again.

use steadline::{Context, Key};

use super::Message;

/// Gives each message of a batch that has no id its item's key.
///
/// The keys are asked for only then, since that fails the run if they would not last.
pub(crate) struct Ids<'a> {
    cx: &'a Context,
    keys: Option<Vec<Key>>,
}

impl<'a> Ids<'a> {
    pub(crate) fn new(cx: &'a Context) -> Self {
        Self { cx, keys: None }
    }

    pub(crate) fn give(&mut self, place: usize, mut message: Message) -> Message {
        if message.id.as_ref().is_none_or(String::is_empty) {
            let keys = self.keys.get_or_insert_with(|| self.cx.keys().collect());
            message.id = Some(keys[place].to_string());
        }
        message
    }
}
