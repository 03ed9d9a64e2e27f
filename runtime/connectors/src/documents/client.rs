//! A client that connects when it is first used, and the collections that it names.

use std::fmt;
use std::sync::Arc;

use steadline::ReadPolicy;
use tokio::sync::OnceCell;

use crate::kit::{Connector, Unused, patient_read};
use crate::{Error, Resilience};

/// A kind of store. Its value holds those of a builder's settings that only it has. It repeats nothing.
pub trait Store: fmt::Debug + Clone + Default + Send + Sync + 'static {
    /// Checkpoints hold it, so it must never change.
    const NAME: &'static str;
    /// The names of the policies for opens, the source and the sink.
    const POLICIES: [&'static str; 3];

    /// What only its [`Resilience`] has.
    type Extra: fmt::Debug + Clone + Default + Send + Sync;
    type Address: Send + Sync;
    type Connection: Send + Sync;
    /// A collection that is known to be there.
    type Handle: Send + Sync;

    /// Every write does no harm twice, so it is repeated like a read.
    fn preset(name: &'static str) -> ReadPolicy {
        patient_read(name)
    }

    fn parse(&self, address: &str) -> Result<Self::Address, Error>;

    fn connect(
        &self,
        address: &Self::Address,
        extra: &Self::Extra,
    ) -> impl Future<Output = Result<Self::Connection, Error>> + Send;

    /// Fails if there is no such collection.
    fn open(
        connection: &Self::Connection,
        database: &str,
        name: &str,
    ) -> impl Future<Output = Result<Self::Handle, Error>> + Send;
}

/// A client, which connects when it is first used. Clones share its connections.
pub struct Client<S: Store>(Arc<Shared<S>>);

struct Shared<S: Store> {
    store: S,
    address: S::Address,
    resilience: Resilience<Client<S>>,
    connection: OnceCell<S::Connection>,
}

impl<S: Store> Connector for Client<S> {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = ReadPolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = S::Extra;

    fn preset() -> Resilience<Self> {
        let [opens, source, sink] = S::POLICIES.map(S::preset);
        Resilience {
            opens,
            source,
            sink,
            reads: Unused,
            writes: Unused,
            extra: S::Extra::default(),
        }
    }
}

impl<S: Store> Client<S> {
    /// A client with the default settings.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new(connection_string: &str) -> Result<Self, Error> {
        Self::builder(connection_string).build()
    }

    /// As [`new`](Self::new), with more settings.
    pub fn builder(connection_string: &str) -> Builder<S> {
        Builder {
            address: connection_string.trim().to_owned(),
            store: S::default(),
            resilience: Resilience::default(),
        }
    }
}

/// The settings of a [`Client`] that its connection string does not hold.
#[must_use]
pub struct Builder<S: Store> {
    address: String,
    pub(crate) store: S,
    resilience: Resilience<Client<S>>,
}

impl<S: Store> Builder<S> {
    /// Replaces the [preset](Resilience::default).
    pub fn resilience(self, resilience: Resilience<Client<S>>) -> Self {
        Self { resilience, ..self }
    }

    /// Makes the client.
    ///
    /// # Errors
    ///
    /// If the connection string or a policy is not valid.
    pub fn build(self) -> Result<Client<S>, Error> {
        self.resilience.check()?;
        Ok(Client(Arc::new(Shared {
            address: self.store.parse(&self.address)?,
            store: self.store,
            resilience: self.resilience,
            connection: OnceCell::new(),
        })))
    }
}

/// A collection or a container, on its way to being a source or a sink.
#[derive(Debug, Clone)]
#[must_use]
pub struct Collection<S: Store> {
    client: Client<S>,
    pub(super) database: String,
    pub(super) name: String,
}

impl<S: Store> Collection<S> {
    pub(crate) fn new(client: &Client<S>, database: &str, name: &str) -> Self {
        Self {
            client: client.clone(),
            database: database.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(super) fn resilience(&self) -> &Resilience<Client<S>> {
        &self.client.0.resilience
    }

    /// Finds the collection and hands it to `then`, both under the policy for opens.
    pub(super) async fn open<T, F>(&self, then: impl Fn(S::Handle) -> F + Sync) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send,
    {
        let shared = &*self.client.0;
        let connect = || (shared.store).connect(&shared.address, &shared.resilience.extra);
        let attempt = || {
            super::boxed(async {
                let connection = shared.connection.get_or_try_init(connect).await?;
                then(S::open(connection, &self.database, &self.name).await?).await
            })
        };
        Ok(shared.resilience.opens.call(attempt).await?)
    }
}

impl<S: Store> Clone for Client<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Store> fmt::Debug for Client<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&S::NAME).finish()
    }
}

impl<S: Store> fmt::Debug for Builder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&S::NAME).finish()
    }
}
