//! The sink: each batch is one unordered command, which is repeated whole.
//!
//! An insert is safe to repeat because each document has its `_id` before it is first sent, and an
//! upsert because it replaces whole documents, by a unique key and in the same order.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ::mongodb::bson::oid::ObjectId;
use ::mongodb::bson::raw::cstr;
use ::mongodb::bson::{self, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use ::mongodb::options::{ReadConcern, ReadPreference};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use steadline::{BatchSink, BatchSinkNode, Context, Failure, Node, Setup};

use super::document::{self, MAX_BYTES, field, id_of, without_id};
use super::error::{DUPLICATE_KEY, WriteError, judge};
use super::fence::Fence;
use super::{Collection, Handle};
use crate::{Error, survey};

/// The most writes that the server takes in one command.
const MAX_WRITES: usize = 100_000;
/// What an array adds to each of its documents, at most.
const ENTRY_BYTES: usize = 8;

#[derive(Debug)]
pub(super) enum Mode {
    Insert,
    Upsert(Vec<String>),
}

/// The body of a sink made from a [`Collection`].
pub struct CollectionSink<T> {
    target: Arc<(Collection, Mode)>,
    handle: Option<Handle>,
    has_checkpoint: bool,
    is_fenced: bool,
    item: PhantomData<fn(&T)>,
}

struct Write {
    /// Its item's place in the batch.
    place: usize,
    /// A document, or the statement that upserts it.
    statement: RawDocumentBuf,
    /// Its `_id` was made here, so no other item has it.
    has_our_id: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    #[serde(default)]
    write_errors: Vec<WriteError>,
    write_concern_error: Option<WriteError>,
}

impl<T: Serialize + Sync + 'static> CollectionSink<T> {
    pub(super) fn node(collection: Collection, mode: Mode) -> BatchSinkNode<Self> {
        let name = collection.name.clone();
        let sink = Self {
            target: Arc::new((collection, mode)),
            handle: None,
            has_checkpoint: false,
            is_fenced: false,
            item: PhantomData,
        };
        Node::batch_sink(name, 5_000, sink)
    }
}

impl<T: Serialize + Sync + 'static> BatchSink for CollectionSink<T> {
    type Item = T;

    fn bytes(item: &T) -> usize {
        survey::size(item)
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (collection, mode) = &*self.target;
        let handle = collection.open().await?;
        if let Mode::Upsert(key) = mode {
            require_unique(collection, &handle, key).await?;
            let ask = async || Fence::is_possible(&collection.mongo).await.map_err(judge);
            self.is_fenced =
                (collection.resilience().opens.call(ask).await).map_err(Error::from)?;
        }
        self.handle = Some(handle);
        self.has_checkpoint = setup.resume().is_some();
        Ok(())
    }

    async fn write(&mut self, items: &[T], cx: &Context) -> Result<(), Failure> {
        let (collection, mode) = &*self.target;
        let handle = self.handle.as_ref().expect("a sink is opened first");
        let (mut outcomes, mut writes) = (vec![Ok(()); items.len()], Vec::new());
        let may_come_again = self.has_checkpoint || cx.is_tracked();
        let mut keys_of_batch = None;
        for (place, item) in items.iter().enumerate() {
            let prepared = document::encode(item).and_then(|mut it| match mode {
                Mode::Upsert(key) => Ok((document::replacement(it, key)?, false)),
                Mode::Insert if field(&it, "_id").is_some() => Ok((it, false)),
                Mode::Insert => {
                    let keys = || Vec::from_iter(cx.keys());
                    // Keys are in no order, which costs the server's index time.
                    let id = match may_come_again {
                        true => document::id_from(keys_of_batch.get_or_insert_with(keys)[place]),
                        false => ObjectId::new(),
                    };
                    document::identify(&mut it, id);
                    Ok((it, true))
                }
            });
            match prepared {
                Ok((statement, has_our_id)) => writes.push(Write {
                    place,
                    statement,
                    has_our_id,
                }),
                Err(error) => outcomes[place] = Err(error.into()),
            }
        }
        let mut fence = self.is_fenced.then(|| Fence::new(&collection.mongo));
        for writes in commands(&writes) {
            let mut call = collection.resilience().sink.start();
            let refused = loop {
                match call
                    .attempt(send(handle, mode, writes, fence.as_mut()))
                    .await
                {
                    Ok(refused) => break refused,
                    Err(error) => call.retry(error).await.map_err(Error::from)?,
                }
            };
            for (index, error) in refused {
                outcomes[writes[index].place] = Err(error.into());
            }
        }
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            target: self.target.clone(),
            handle: self.handle.clone(),
            ..*self
        })
    }
}

/// With no unique index, two upserts of a new key that run together both add a document.
async fn require_unique(of: &Collection, handle: &Handle, key: &[String]) -> Result<(), Error> {
    if key.is_empty() || key.iter().any(|name| name.contains('.')) {
        let problem = "an upsert's key must be one or more fields at the top of the document";
        return Err(Error::setting(problem));
    } else if key == ["_id"] {
        return Ok(());
    }
    let indexes = of.resilience().opens.call(async || {
        let indexes = async { handle.list_indexes().await?.try_collect::<Vec<_>>().await };
        indexes.await.map_err(judge)
    });
    let is_guarded = indexes.await?.iter().any(|index| {
        let mut options = index.options.iter();
        options.any(|it| it.unique == Some(true) && it.partial_filter_expression.is_none())
            && index.keys.keys().all(|name| key.contains(name))
    });
    is_guarded.then_some(()).ok_or_else(|| {
        let (name, key) = (&of.name, key.join("`, `"));
        Error::setting(format!(
            "an upsert into `{name}` needs a unique index on `{key}`, or a document could be added twice"
        ))
    })
}

/// Splits `writes` into runs that each fit a command.
fn commands(writes: &[Write]) -> impl Iterator<Item = &[Write]> {
    let mut rest = writes;
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = rest.iter().take(MAX_WRITES).take_while(|write| {
            bytes += write.statement.as_bytes().len() + ENTRY_BYTES;
            bytes <= MAX_BYTES
        });
        // A command may be a little larger than a document, so one always fits.
        let count = fitting.count().max(1);
        rest.split_off(..count)
    })
}

/// Makes one attempt, and gives the index and the error of each write whose document is at fault.
async fn send(
    handle: &Handle,
    mode: &Mode,
    writes: &[Write],
    fence: Option<&mut Fence<'_>>,
) -> Result<Vec<(usize, Error)>, Error> {
    let (mut command, list) = match mode {
        Mode::Insert => (rawdoc! { "insert": handle.name() }, cstr!("documents")),
        Mode::Upsert(_) => (rawdoc! { "update": handle.name() }, cstr!("updates")),
    };
    let concern = bson::serialize_to_raw_document_buf(&handle.write_concern());
    command.append(cstr!("writeConcern"), concern.expect("the client has one"));
    command.append(cstr!("ordered"), false);
    let statements = writes.iter().map(|it| &*it.statement);
    command.append(list, RawArrayBuf::from_iter(statements));

    let database = handle.client().database(&handle.namespace().db);
    let reply = match fence {
        Some(fence) => {
            let session = fence.number(&mut command).await.map_err(judge)?;
            database
                .run_raw_command(command)
                .session(session)
                .as_raw()
                .await
        }
        None => database.run_raw_command(command).as_raw().await,
    };
    let reply = bson::deserialize_from_slice::<Reply>(reply.map_err(judge)?.as_bytes());
    let reply = reply.map_err(|it| judge(it.into()))?;
    if let Some(unconfirmed) = reply.write_concern_error {
        return Err(unconfirmed.of_command());
    }
    let (mut failed, mut duplicates) = (HashMap::new(), Vec::new());
    for refusal in &reply.write_errors {
        let error = refusal.of_document().ok_or_else(|| refusal.of_command())?;
        failed.insert(refusal.index, error);
        if refusal.code == DUPLICATE_KEY && matches!(mode, Mode::Insert) {
            duplicates.push(refusal.index);
        }
    }
    if !duplicates.is_empty() {
        let stored = already_stored(handle, writes, &duplicates).await;
        for index in stored.map_err(judge)? {
            failed.remove(&index);
        }
    }
    Ok(Vec::from_iter(failed))
}

/// Those of `duplicates` that collide with themselves, as written by an earlier attempt or run.
async fn already_stored(
    handle: &Handle,
    writes: &[Write],
    duplicates: &[usize],
) -> ::mongodb::error::Result<Vec<usize>> {
    let (mut by_id, mut ids) = (HashMap::<_, Vec<usize>>::new(), Vec::new());
    for &index in duplicates {
        let id = id_of(&writes[index].statement).expect("each document has an `_id`");
        ids.extend(bson::Document::try_from(&*id)?.remove("_id"));
        by_id.entry(id.into_bytes()).or_default().push(index);
    }
    let find = handle.find(doc! { "_id": { "$in": ids } });
    let find = find.selection_criteria(ReadPreference::Primary.into());
    let mut found = find.read_concern(ReadConcern::local()).await?;
    let mut stored = Vec::new();
    while let Some(theirs) = found.try_next().await? {
        let ours = id_of(&theirs).and_then(|id| by_id.remove(id.as_bytes()));
        // The server moves `_id` to the front.
        let is_same =
            |it: &Write| it.has_our_id || without_id(&it.statement) == without_id(&theirs);
        stored.extend(
            ours.into_iter()
                .flatten()
                .filter(|&it| is_same(&writes[it])),
        );
    }
    Ok(stored)
}

impl<T> fmt::Debug for CollectionSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CollectionSink").field(&self.target).finish()
    }
}
