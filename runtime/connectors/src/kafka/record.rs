//! Between Kafka's records and the brokers' common [`Message`].

use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::Message as _;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use steadline::{Identity, Summary};

use crate::broker::{self, Decoder, Dialect, Message, Rejected, TypedHeaders};

const ID: &str = "message-id";
const CONTENT_TYPE: &str = "content-type";

/// An empty header that is null and one that is not, as AMQP encodes them.
const NULL: &[u8] = b"V";
const EMPTY: &[u8] = b"S\0\0\0\0";

pub(super) fn decode<T>(
    record: &BorrowedMessage<'_>,
    decoder: &Decoder<T>,
) -> Result<T, Box<Rejected>> {
    if decoder.reads_headers() && has_unreadable_header(record) {
        let (partition, offset) = (record.partition(), record.offset());
        let error = Summary::new(format!(
            "the message at offset {offset} of partition {partition} has a header whose name is not \
             UTF-8, which the client cannot read"
        ));
        let (message, error) = (message(record), error.into());
        return Err(Box::new(Rejected { message, error }));
    }
    match record.payload() {
        Some(body) => decoder.decode(body, || message(record)),
        None => decoder.decode_tombstone(message(record)),
    }
}

/// What names a record within its topic. The source hashes a place, which spares the busier thread.
pub(super) enum Name {
    Id(Identity),
    /// A topic that is made anew or truncated uses its offsets again, but hardly at the same times.
    Place {
        partition: i32,
        offset: i64,
        time: i64,
    },
}

impl Name {
    pub(super) fn of(record: &BorrowedMessage<'_>, has_ids: bool) -> Self {
        let by_id = || {
            let all = || headers(record).map(|(name, it)| (name, it.unwrap_or_default()));
            let (_, id) = all().filter(|(name, _)| *name == ID).last()?;
            broker::identity(id, record.key(), record.payload(), all())
        };
        // Two messages could differ in nothing but a header that cannot be read.
        match (has_ids && !has_unreadable_header(record))
            .then(by_id)
            .flatten()
        {
            Some(identity) => Self::Id(identity),
            None => Self::Place {
                partition: record.partition(),
                offset: record.offset(),
                time: record.timestamp().to_millis().unwrap_or_default(),
            },
        }
    }

    pub(super) fn within(self, topic: Identity) -> Identity {
        match self {
            Self::Id(id) => topic.and(ID).and(id),
            Self::Place {
                partition,
                offset,
                time,
            } => {
                let place = [partition.into(), offset, time].map(i64::to_le_bytes);
                topic.and(place.as_flattened())
            }
        }
    }
}

fn message(record: &BorrowedMessage<'_>) -> Message {
    let mut message = Message::new(record.payload().unwrap_or_default());
    message.key = record.key().map(Vec::from);
    message.tombstone = record.payload().is_none();
    let (mut types, mut has_null) = (TypedHeaders::default(), false);
    for (name, value) in headers(record) {
        has_null |= value.is_none();
        if value.is_none_or(<[u8]>::is_empty) {
            let kind = value.map_or(NULL, |_| EMPTY);
            types.push(Dialect::Amqp091, name, kind);
        }
        match (name, value.and_then(|it| str::from_utf8(it).ok())) {
            (ID, Some(id)) => message.id = Some(id.to_owned()),
            (CONTENT_TYPE, Some(kind)) => message.content_type = Some(kind.to_owned().into()),
            _ => message
                .headers
                .push((name.to_owned(), value.unwrap_or_default().to_vec())),
        }
    }
    if has_null {
        message.typed_headers = types;
    }
    message
}

fn has_unreadable_header(record: &BorrowedMessage<'_>) -> bool {
    (record.headers()).is_some_and(|all| headers(record).count() < all.count())
}

/// Those that can be read.
fn headers<'a>(
    record: &'a BorrowedMessage<'_>,
) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> {
    record.headers().into_iter().flat_map(|headers| {
        (0..headers.count()).filter_map(|place| {
            // rdkafka panics on such a name, which would stop the group at this record for good.
            let header = catch_unwind(AssertUnwindSafe(|| headers.try_get(place))).ok()??;
            Some((header.key, header.value))
        })
    })
}

pub(super) fn headers_of(message: &Message) -> Option<OwnedHeaders> {
    let it = &message.properties;
    let priority = it.priority.map(|it| it.to_string());
    let timestamp = it.timestamp.map(|it| it.to_string());
    let fields = [
        (ID, message.id.as_deref()),
        (CONTENT_TYPE, message.content_type.as_deref()),
        ("content-encoding", it.content_encoding.as_deref()),
        ("correlation-id", it.correlation_id.as_deref()),
        ("reply-to", it.reply_to.as_deref()),
        ("expiration", it.expiration.as_deref()),
        ("type", it.kind.as_deref()),
        ("app-id", it.app_id.as_deref()),
        ("priority", priority.as_deref()),
        ("timestamp", timestamp.as_deref()),
    ];
    let fields = (fields.iter()).filter_map(|&(name, it)| Some((name, it?.as_bytes())));
    let others = message.headers.iter().map(|(name, it)| (&**name, &**it));
    let all = others.chain(fields);
    let count = all.clone().count();
    let mut types = message.typed_headers.clone();
    let mut is_null = |key: &str| {
        types
            .take(Dialect::Amqp091, key)
            .is_some_and(|it| it == NULL)
    };
    let insert = |all: OwnedHeaders, (key, value): (&str, &[u8])| {
        let value = Some(value).filter(|it| !(it.is_empty() && is_null(key)));
        all.insert::<[u8]>(Header { key, value })
    };
    (count > 0).then(|| all.fold(OwnedHeaders::new_with_capacity(count), insert))
}
