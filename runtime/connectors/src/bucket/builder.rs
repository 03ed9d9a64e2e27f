//! A bucket's settings.

use std::collections::HashMap;
use std::sync::Arc;
use std::{env, fmt};

use object_store::{Certificate, ClientOptions, RetryConfig};

use super::calls::{Client, Objects};
use super::error::unusable;
use super::services::Service;
use super::{Bucket, Resilience};
use crate::Error;
use crate::kit::CONNECT_TIMEOUT;

/// A [`Bucket`] with options.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    url: String,
    settings: Vec<(String, String)>,
    reads_environment: bool,
    asks_machine: bool,
    roots: Option<Vec<u8>>,
    resilience: Resilience,
}

impl Builder {
    pub(super) fn new(url: String) -> Self {
        Self {
            url,
            settings: Vec::new(),
            reads_environment: false,
            asks_machine: false,
            roots: None,
            resilience: Resilience::default(),
        }
    }

    /// One of `object_store`'s settings for this service, such as `region`, `endpoint` or
    /// `access_key_id`. It overrides the environment.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Takes settings from the variables that start with `AWS_`, `GOOGLE_` or `AZURE_`.
    pub fn environment(mut self) -> Self {
        self.reads_environment = true;
        self
    }

    /// If no setting gives a credential, uses the identity of the cloud machine that the program runs
    /// on, or for Google the sign-in of `gcloud`.
    ///
    /// It is not the default, since anywhere else the machine's metadata address is silent, and a
    /// forgotten credential would look like an outage.
    pub fn machine_identity(mut self) -> Self {
        self.asks_machine = true;
        self
    }

    /// Trusts the authorities in `pem` in place of the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots = Some(pem.into());
        self
    }

    /// How its calls are repeated. By default each is tried for five minutes.
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.resilience = resilience;
        self
    }

    /// The bucket. Nothing is sent until a node opens.
    ///
    /// # Errors
    ///
    /// If the URL or a setting cannot work, or there is no credential.
    pub fn build(self) -> Result<Bucket, Error> {
        self.resilience.check()?;
        let url = self.url.trim_end_matches('/');
        let is_name = |name: &str| {
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._$".contains(it);
            name.contains(char::is_alphanumeric) && name.chars().all(is_allowed)
        };
        let objects = match url.split_once("://").filter(|it| is_name(it.1)) {
            #[cfg(feature = "s3")]
            Some(("s3", name)) => self.connect::<object_store::aws::AmazonS3Builder>(name),
            #[cfg(feature = "gcs")]
            Some(("gs", name)) => {
                self.connect::<object_store::gcp::GoogleCloudStorageBuilder>(name)
            }
            #[cfg(feature = "azure-blob")]
            Some(("az", name)) => self.connect::<object_store::azure::MicrosoftAzureBuilder>(name),
            _ => Err(Error::setting(
                "a bucket's URL must be `s3://NAME`, `gs://NAME` or `az://NAME`, with the feature \
                 `s3`, `gcs` or `azure-blob` on; give a folder to `path`",
            )),
        }?;
        Ok(Bucket(Arc::new(Client {
            url: url.to_owned(),
            objects: Box::into(objects),
            resilience: self.resilience,
        })))
    }

    fn connect<S: Service>(&self, bucket: &str) -> Result<Box<dyn Objects>, Error> {
        let refusal = |why: &str| Error::setting(format!("{}: {why}", self.url));
        let settings = self.settings::<S>().map_err(|why| refusal(&why))?;
        let get = |name: &str| settings.get(&name.parse().ok()?).filter(|it| !is_no(it));
        let is_given = |names: &&[&str]| names.iter().all(|name| get(name).is_some());
        if !self.asks_machine && !S::CREDENTIALS.iter().any(is_given) {
            return Err(refusal(&format!(
                "there is no credential; set {}, or use the builder's `machine_identity()`",
                S::USUAL_VARIABLES
            )));
        }
        if let Some(name) = S::REQUIRED.iter().find(|name| get(name).is_none()) {
            return Err(refusal(&format!("`{name}` is not set")));
        }
        let is_plain = |name: &&str| get(name).is_some_and(|it| it.starts_with("http://"));
        // The policies time each attempt.
        let mut options = (ClientOptions::new().with_timeout_disabled())
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_allow_http(S::ENDPOINTS.iter().any(is_plain))
            .with_no_system_certificates(self.roots.is_some());
        if let Some(pem) = &self.roots {
            let roots = Certificate::from_pem_bundle(pem)
                .ok()
                .filter(|it| !it.is_empty());
            let roots =
                roots.ok_or_else(|| refusal("`root_certificates` holds no PEM certificate"))?;
            options = (roots.into_iter()).fold(options, ClientOptions::with_root_certificate);
        }
        let no_retry = RetryConfig {
            max_retries: 0,
            ..RetryConfig::default()
        };
        S::connect(bucket, options, no_retry, settings).map_err(|it| refusal(&unusable(&it)))
    }

    /// One that is empty counts as not set, as an unset variable does.
    fn settings<S: Service>(&self) -> Result<HashMap<S::Key, String>, String> {
        let mut settings = HashMap::new();
        for (name, value) in self
            .reads_environment
            .then(env::vars_os)
            .into_iter()
            .flatten()
        {
            if let (Some(name), Ok(value)) = (name.to_str(), value.into_string())
                && name.starts_with(S::VARIABLES)
                && let Ok(key) = name.to_ascii_lowercase().parse()
            {
                settings.insert(key, value);
            }
        }
        for (name, value) in &self.settings {
            let key = name.to_ascii_lowercase().parse();
            let key = key.map_err(|_| format!("this service has no setting `{name}`"))?;
            settings.insert(key, value.clone());
        }
        settings.retain(|_, value| !value.is_empty());
        Ok(settings)
    }
}

/// The ways in which `object_store` lets a switch be off.
fn is_no(value: &str) -> bool {
    (["0", "false", "n", "no", "off"].iter()).any(|it| it.eq_ignore_ascii_case(value))
}

/// It leaves out the settings, which may be secret.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
