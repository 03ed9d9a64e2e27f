//! A client's settings, and the SDK's that follow from them.

use std::sync::Arc;
use std::time::Duration;

use azure_core::credentials::TokenCredential;
use azure_data_cosmos::models::ContainerProperties;
use azure_data_cosmos::options::{
    BinaryEncodingOptions, OperationOptions, Region, ThrottlingRetryOptions,
};
use azure_data_cosmos::{
    AccountEndpoint, AccountReference, ContainerClient, CosmosClient, CosmosRuntime,
    RoutingStrategy,
};
use steadline::ReadPolicy;

use super::error::judge;
use super::{Builder, Resilience};
use crate::Error;
use crate::documents::Store;
use crate::kit::{OUTAGE, patient_read};

/// Stands for Cosmos DB in the types of [`documents`](crate::documents).
#[derive(Debug, Clone, Default)]
pub struct Backend {
    credential: Option<Arc<dyn TokenCredential>>,
    regions: Vec<Region>,
}

impl Builder {
    /// Signs in with Entra ID, by a credential from `azure_identity`, and not with an account key. The
    /// connection string is then only the endpoint's URL.
    pub fn credential(mut self, credential: Arc<dyn TokenCredential>) -> Self {
        self.store.credential = Some(credential);
        self
    }

    /// The account's regions, the nearest first, such as `["West Europe", "North Europe"]`. An attempt
    /// that fails in one goes on to the next.
    pub fn regions(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.store.regions = names.into_iter().map(|it| it.into().into()).collect();
        self
    }
}

/// How the SDK repeats a request that is throttled. See [`Resilience::throttles`].
#[derive(Debug, Clone)]
pub struct Throttles {
    retries: u32,
    wait: Duration,
}

impl Default for Throttles {
    fn default() -> Self {
        let (retries, wait) = (u32::MAX, OUTAGE);
        Self { retries, wait }
    }
}

impl Resilience {
    /// Lets the SDK repeat a throttled request this often, with waits that add up to at most `wait`.
    /// The deadline of the call's own policy still holds.
    pub fn throttles(mut self, retries: u32, wait: Duration) -> Self {
        self.extra = Throttles { retries, wait };
        self
    }
}

pub(super) type Handle = (ContainerClient, ContainerProperties);

impl Store for Backend {
    const NAME: &str = "cosmos";
    const POLICIES: [&str; 3] = ["cosmos open", "cosmos source", "cosmos sink"];

    type Extra = Throttles;
    type Address = AccountReference;
    type Connection = CosmosClient;
    type Handle = Handle;

    /// The SDK limits each request, and an attempt also holds its waits for a throttle.
    fn preset(name: &'static str) -> ReadPolicy {
        patient_read(name).no_timeout()
    }

    fn parse(&self, address: &str) -> Result<AccountReference, Error> {
        let part = |name: &str| {
            let mut parts = address.split(';').filter_map(|it| it.split_once('='));
            let (_, value) = parts.find(|(it, _)| it.trim().eq_ignore_ascii_case(name))?;
            Some(value.trim()).filter(|it| !it.is_empty())
        };
        let endpoint = part("AccountEndpoint").unwrap_or(address).parse();
        let endpoint = (endpoint.ok()).filter(|it: &AccountEndpoint| it.url().has_host());
        let endpoint = endpoint.ok_or_else(|| {
            Error::setting(
                "a Cosmos DB address looks like `AccountEndpoint=https://…;AccountKey=…`",
            )
        })?;
        match (
            self.credential.clone(),
            part("AccountKey").map(str::to_owned),
        ) {
            (Some(credential), _) => Ok(AccountReference::with_credential(endpoint, credential)),
            (None, Some(key)) => Ok(AccountReference::with_authentication_key(endpoint, key)),
            (None, None) => Err(Error::setting(
                "Cosmos DB needs an `AccountKey` in its address, or a `credential`",
            )),
        }
    }

    async fn connect(&self, to: &AccountReference, set: &Throttles) -> Result<CosmosClient, Error> {
        let mut throttles = ThrottlingRetryOptions::default();
        throttles.max_retry_count = Some(set.retries);
        throttles.max_retry_wait_time = Some(set.wait);
        let mut options = OperationOptions::default();
        options.throttling_retry_options = Some(throttles);
        options.max_failover_retry_count = Some(self.regions.len().saturating_sub(1) as u32);
        // A second request for a slow page is paid for too, and a job is in no hurry for it.
        options.hedging_enabled = Some(false);
        // Items are written and read as text, by the rules that keep a number's digits.
        let text = BinaryEncodingOptions::new().with_enabled(false);
        let builder = CosmosClient::builder().with_default_operation_options(options);
        let regions = RoutingStrategy::PreferredRegions(self.regions.clone());
        let builder = builder.with_binary_encoding_options(text);
        // The SDK's global one would keep connections that belong to another tokio runtime.
        let builder = builder.with_runtime(CosmosRuntime::builder().build().await.map_err(judge)?);
        let client = Box::pin(builder.build(to.clone(), regions));
        client.await.map_err(judge)
    }

    async fn open(client: &CosmosClient, database: &str, name: &str) -> Result<Handle, Error> {
        let found = Box::pin(async {
            let database = client.database_client(database);
            let container = database.container_client(name, None).await?;
            let properties = container.read(None).await?.into_model()?;
            Ok((container, properties))
        });
        let missing = || Error::setting(format!("Cosmos DB has no container `{database}/{name}`"));
        (found.await.map_err(judge)).map_err(|error| match error.code() {
            Some("404") => missing().with_code("404"),
            _ => error,
        })
    }
}
