//! The sink: a request for each item, many at a time.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use azure_data_cosmos::models::PartitionKeyValue;
use azure_data_cosmos::{ContainerClient, PartitionKey};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use steadline::{BatchSink, BatchSinkNode, Context, Failure, Node, ReadPolicy, Setup, Verdict};

use super::Container;
use super::error::judge_write;
use crate::{Error, json, survey};

/// How many requests a batch has in flight.
const IN_FLIGHT: usize = 32;
const MAX_BYTES: usize = 2 << 20;

/// The body of a sink made from a [`Container`].
pub struct ContainerSink<T> {
    container: Container,
    open: Option<Arc<Open>>,
    item: PhantomData<fn(&T)>,
}

struct Open {
    client: ContainerClient,
    /// Where the parts of the partition key are in an item, such as `/address/city`.
    paths: Vec<String>,
    policy: ReadPolicy,
}

/// What makes an item the same item to the container.
#[derive(PartialEq, Eq, Hash)]
struct Address {
    id: String,
    partition: PartitionKey,
}

/// The items of a batch that have one address, each with its place. They are sent in that order.
type Versions = Vec<(usize, Box<RawValue>)>;

impl<T: Serialize + Sync + 'static> ContainerSink<T> {
    pub(super) fn node(container: Container) -> BatchSinkNode<Self> {
        let name = container.name.clone();
        let sink = Self {
            container,
            open: None,
            item: PhantomData,
        };
        Node::batch_sink(name, 1_000, sink)
    }
}

impl<T: Serialize + Sync + 'static> BatchSink for ContainerSink<T> {
    type Item = T;

    fn bytes(item: &T) -> usize {
        survey::size(item)
    }

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        let (client, properties) = self.container.open().await?;
        let paths = properties.partition_key.paths().iter();
        self.open = Some(Arc::new(Open {
            client,
            paths: paths.map(|it| it.to_string()).collect(),
            policy: self.container.resilience().sink.clone(),
        }));
        Ok(())
    }

    async fn write(&mut self, items: &[T], _: &Context) -> Result<(), Failure> {
        let open = self.open.as_deref().expect("a sink is opened first");
        let mut outcomes = vec![Ok(()); items.len()];
        let mut by_address = HashMap::<_, Versions>::new();
        for (place, item) in items.iter().enumerate() {
            match open.encode(item) {
                Ok((address, json)) => by_address.entry(address).or_default().push((place, json)),
                Err(error) => outcomes[place] = Err(error.into()),
            }
        }
        let sends = stream::iter(by_address).map(|(address, it)| open.send(address, it));
        let mut sends = sends.buffer_unordered(IN_FLIGHT);
        while let Some(refused) = sends.try_next().await? {
            for (place, error) in refused {
                outcomes[place] = Err(error.into());
            }
        }
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            container: self.container.clone(),
            open: self.open.clone(),
            item: PhantomData,
        })
    }
}

fn flawed(problem: impl Into<String>) -> Error {
    Error::new(Verdict::Permanent, problem.into())
}

impl Open {
    fn encode(&self, item: &impl Serialize) -> Result<(Address, Box<RawValue>), Error> {
        let json = json::to_vec(item).map_err(|it| Error::of(Verdict::Permanent, it))?;
        if json.len() > MAX_BYTES {
            return Err(flawed("an item is over Cosmos DB's limit of 2 MB"));
        }
        let json = String::from_utf8(json).ok().map(RawValue::from_string);
        let json = json.and_then(Result::ok);
        let json = json.ok_or_else(|| flawed("an item is not valid JSON"))?;
        // The service stores an item with any of these in its id, and then cannot address it.
        let id = match find(&json, "/id") {
            Some(Value::String(id)) if !id.is_empty() && !id.contains(['/', '\\', '?', '#']) => id,
            _ => {
                let problem =
                    r"an item needs an `id` that is a string, with no `/`, `\`, `?` or `#`";
                return Err(flawed(problem));
            }
        };
        let parts = self.paths.iter().map(|path| {
            let part = match find(&json, path) {
                Some(Value::String(text)) => Some(PartitionKeyValue::from(text)),
                Some(Value::Number(number)) => number.as_f64().and_then(|it| it.try_into().ok()),
                Some(Value::Bool(flag)) => Some(flag.into()),
                Some(Value::Null) => Some(PartitionKeyValue::NULL),
                _ => None,
            };
            let problem = || format!("an item has no plain value at `{path}`, its partition key");
            part.ok_or_else(|| flawed(problem()))
        });
        let partition = parts.collect::<Result<Vec<_>, _>>()?.try_into();
        let partition = partition.map_err(judge_write)?;
        Ok((Address { id, partition }, json))
    }

    /// Gives the places of the items that are at fault. Any other failure is the whole batch's.
    async fn send(&self, to: Address, versions: Versions) -> Result<Vec<(usize, Error)>, Error> {
        let mut refused = Vec::new();
        for (place, json) in versions {
            let upsert = self.policy.call(async || {
                let upsert = (self.client).upsert_item(to.partition.clone(), &to.id, &json, None);
                Box::pin(upsert).await.map_err(judge_write)
            });
            match upsert.await.map_err(Error::from) {
                Ok(_) => {}
                Err(error) if error.verdict() == Verdict::Permanent => refused.push((place, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(refused)
    }
}

/// The value at `path`. The rest of the item is only passed over.
fn find(json: &RawValue, path: &str) -> Option<Value> {
    let found = path.split('/').skip(1).try_fold(json, |object, name| {
        let mut fields: HashMap<String, &RawValue> = serde_json::from_str(object.get()).ok()?;
        fields.remove(name.trim_matches('"'))
    });
    serde_json::from_str(found?.get()).ok()
}

impl<T> fmt::Debug for ContainerSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("ContainerSink").field(&self.container)).finish()
    }
}
