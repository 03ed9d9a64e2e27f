//! A client's settings, and the SDK's that follow from them.

use std::fmt;
use std::sync::Arc;

use azure_core::credentials::TokenCredential;
use azure_data_cosmos::options::{
    BinaryEncodingOptions, OperationOptions, Region, ThrottlingRetryOptions,
};
use azure_data_cosmos::{
    AccountEndpoint, AccountReference, CosmosClient, CosmosRuntime, RoutingStrategy,
};
use tokio::sync::OnceCell;

use super::{Cosmos, Resilience};
use crate::Error;

/// The settings of a [`Cosmos`] client.
#[must_use]
pub struct Builder {
    address: String,
    credential: Option<Arc<dyn TokenCredential>>,
    regions: Vec<Region>,
    resilience: Resilience,
}

pub(super) struct Shared {
    account: AccountReference,
    regions: Vec<Region>,
    pub(super) resilience: Resilience,
    client: OnceCell<CosmosClient>,
}

impl Builder {
    pub(super) fn new(address: &str) -> Self {
        Self {
            address: address.trim().to_owned(),
            credential: None,
            regions: Vec::new(),
            resilience: Resilience::default(),
        }
    }

    /// Signs in with Entra ID, by a credential from `azure_identity`, and not with an account key.
    pub fn credential(mut self, credential: Arc<dyn TokenCredential>) -> Self {
        self.credential = Some(credential);
        self
    }

    /// The account's regions, the nearest first, such as `["West Europe", "North Europe"]`. An attempt
    /// that fails in one goes on to the next.
    pub fn regions(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.regions = names.into_iter().map(|it| it.into().into()).collect();
        self
    }

    /// Replaces the [preset](Resilience::default).
    pub fn resilience(self, resilience: Resilience) -> Self {
        Self { resilience, ..self }
    }

    /// Makes the client.
    ///
    /// # Errors
    ///
    /// If the address or a policy is not valid, or there is neither a key nor a credential.
    pub fn build(self) -> Result<Cosmos, Error> {
        self.resilience.check()?;
        let part = |name: &str| {
            let mut parts = self.address.split(';').filter_map(|it| it.split_once('='));
            let (_, value) = parts.find(|(it, _)| it.trim().eq_ignore_ascii_case(name))?;
            Some(value.trim()).filter(|it| !it.is_empty())
        };
        let endpoint = part("AccountEndpoint").unwrap_or(&self.address).parse();
        let endpoint = (endpoint.ok()).filter(|it: &AccountEndpoint| it.url().has_host());
        let endpoint = endpoint.ok_or_else(|| {
            Error::setting(
                "a Cosmos DB address looks like `AccountEndpoint=https://…;AccountKey=…`",
            )
        })?;
        let account = match (self.credential, part("AccountKey")) {
            (Some(credential), _) => AccountReference::with_credential(endpoint, credential),
            (None, Some(key)) => {
                AccountReference::with_authentication_key(endpoint, key.to_owned())
            }
            (None, None) => {
                let problem = "Cosmos DB needs an `AccountKey` in its address, or a `credential`";
                return Err(Error::setting(problem));
            }
        };
        Ok(Cosmos(Arc::new(Shared {
            account,
            regions: self.regions,
            resilience: self.resilience,
            client: OnceCell::new(),
        })))
    }
}

impl Shared {
    pub(super) async fn client(&self) -> azure_data_cosmos::Result<&CosmosClient> {
        let connect = async || {
            let mut throttles = ThrottlingRetryOptions::default();
            throttles.max_retry_count = Some(self.resilience.extra.retries);
            throttles.max_retry_wait_time = Some(self.resilience.extra.wait);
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
            let builder = builder.with_runtime(CosmosRuntime::builder().build().await?);
            Box::pin(builder.build(self.account.clone(), regions)).await
        };
        self.client.get_or_try_init(connect).await
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
