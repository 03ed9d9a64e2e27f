//! The types of a message's headers, so that each can go back to a broker as it came.

#![allow(dead_code, reason = "each broker uses only some of it")]

use serde::{Deserialize, Serialize};

/// Whose form a typed header has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// RabbitMQ's. Kafka borrows it to tell a null from an empty value.
    Amqp091,
    /// That of Service Bus.
    Amqp10,
    Sqs,
}

impl Dialect {
    /// What its headers begin with. Dead letters store them, so these must not change.
    fn tag(self) -> &'static [u8] {
        match self {
            // Its own encoding begins with a letter.
            Self::Amqp091 => &[],
            Self::Amqp10 => &[0],
            Self::Sqs => &[1],
        }
    }

    fn of(tagged: &[u8]) -> Self {
        let mut others = [Self::Amqp10, Self::Sqs].into_iter();
        (others.find(|it| tagged.starts_with(it.tag()))).unwrap_or(Self::Amqp091)
    }
}

/// The headers that were not plain text, each as its broker encodes it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct TypedHeaders(Vec<(String, Vec<u8>)>);

impl TypedHeaders {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn push(&mut self, dialect: Dialect, name: &str, encoded: &[u8]) {
        (self.0).push((name.to_owned(), [dialect.tag(), encoded].concat()));
    }

    /// Takes out the first of this name. A name may come more than once, so each is used in its turn.
    pub(crate) fn take(&mut self, dialect: Dialect, name: &str) -> Option<Vec<u8>> {
        let is_it = |it: &mut (String, Vec<u8>)| it.0 == name && Dialect::of(&it.1) == dialect;
        let (_, mut tagged) = self.0.extract_if(.., is_it).next()?;
        tagged.drain(..dialect.tag().len());
        Some(tagged)
    }
}

#[cfg(test)]
mod tests {
    use super::Dialect::{Amqp10, Amqp091, Sqs};
    use super::TypedHeaders;

    #[test]
    fn each_broker_finds_only_its_own_in_a_stored_letter() {
        let stored = r#"[["n",[1,7]],["n",[0,8]],["n",[86]]]"#;
        let mut written = TypedHeaders::default();
        for (dialect, byte) in [(Sqs, 7), (Amqp10, 8), (Amqp091, b'V')] {
            let mut read: TypedHeaders = serde_json::from_str(stored).unwrap();
            assert_eq!(read.take(dialect, "n"), Some(vec![byte]));
            assert_eq!(read.take(dialect, "n"), None);
            written.push(dialect, "n", &[byte]);
        }
        assert_eq!(serde_json::to_string(&written).unwrap(), stored);
    }
}
