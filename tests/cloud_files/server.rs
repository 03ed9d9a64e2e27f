//! The three services, as `tests/services` has started them.
//!
//! Every client is given its address and its credential, and none reads the environment, so none
//! can go to a metadata address.

use std::env;

use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ObjectStore, ObjectStoreExt};
use steadline_connectors::bucket::{Bucket, Builder};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Service {
    S3,
    /// Google's client, with no sign-in, on a bucket of MinIO's that is open to all.
    Gcs,
    Azure,
}

fn variable(name: &str) -> String {
    let value = env::var(name).ok().filter(|it| !it.is_empty());
    value.unwrap_or_else(|| panic!("{name} is not set; run this through tests/services"))
}

impl Service {
    pub(crate) fn port(self) -> u16 {
        let name = match self {
            Self::S3 | Self::Gcs => "STEADLINE_MINIO_PORT",
            Self::Azure => "STEADLINE_AZURITE_PORT",
        };
        variable(name).parse().unwrap()
    }

    pub(crate) fn secret(self) -> String {
        match self {
            Self::S3 | Self::Gcs => variable("STEADLINE_MINIO_SECRET"),
            Self::Azure => variable("STEADLINE_AZURITE_KEY"),
        }
    }

    pub(crate) fn url(self) -> &'static str {
        match self {
            Self::S3 => "s3://private",
            Self::Gcs => "gs://open",
            Self::Azure => "az://private",
        }
    }

    pub(crate) fn settings(self, port: u16) -> Vec<(&'static str, String)> {
        let server = format!("http://127.0.0.1:{port}");
        let no_sign_in = serde_json::json!({
            "gcs_base_url": server,
            "disable_oauth": true,
            "client_email": "",
            "private_key": "",
            "private_key_id": "",
        });
        match self {
            Self::S3 => vec![
                ("endpoint", server),
                ("access_key_id", "tester".into()),
                ("secret_access_key", self.secret()),
            ],
            Self::Gcs => vec![
                ("base_url", server),
                ("service_account_key", no_sign_in.to_string()),
                ("skip_signature", "true".into()),
            ],
            Self::Azure => vec![
                ("endpoint", server + "/tester"),
                ("account_name", "tester".into()),
                ("access_key", self.secret()),
            ],
        }
    }

    pub(crate) fn builder(self, url: &str, port: u16) -> Builder {
        let set = |builder: Builder, (name, value)| builder.set(name, value);
        (self.settings(port).into_iter()).fold(Bucket::builder(url), set)
    }

    pub(crate) fn bucket(self) -> Bucket {
        self.builder(self.url(), self.port()).build().unwrap()
    }

    /// The same bucket through the driver alone.
    pub(crate) fn driver(self) -> Box<dyn ObjectStore> {
        macro_rules! build {
            ($builder:expr) => {{
                let mut builder = $builder.with_url(self.url());
                let allow_http = ("allow_http", "true".into());
                for (name, value) in self.settings(self.port()).into_iter().chain([allow_http]) {
                    builder = builder.with_config(name.parse().unwrap(), value);
                }
                Box::new(builder.build().unwrap())
            }};
        }
        match self {
            Self::S3 => build!(AmazonS3Builder::new()),
            // MinIO does not have Google's batch call.
            Self::Gcs => build!(GoogleCloudStorageBuilder::new().with_disable_bulk_delete(true)),
            Self::Azure => build!(MicrosoftAzureBuilder::new()),
        }
    }
}

/// A folder that no other test uses, reached without the connector.
pub(crate) struct Folder {
    pub(crate) name: String,
    driver: Box<dyn ObjectStore>,
}

impl Folder {
    pub(crate) fn new(service: Service) -> Self {
        Self {
            name: format!("{:016x}", fastrand::u64(..)),
            driver: service.driver(),
        }
    }

    fn path(&self, name: &str) -> object_store::path::Path {
        object_store::path::Path::parse(format!("{}/{name}", self.name)).unwrap()
    }

    pub(crate) async fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        let (path, bytes) = (self.path(name), bytes.into());
        self.driver.put(&path, bytes.into()).await.unwrap();
    }

    pub(crate) async fn files(&self) -> Vec<bytes::Bytes> {
        let listed = self.driver.list(Some(&self.path("")));
        let get =
            async |it: object_store::ObjectMeta| self.driver.get(&it.location).await?.bytes().await;
        listed.and_then(get).try_collect().await.unwrap()
    }
}
