//! What differs between the three services.

use std::collections::HashMap;
use std::hash::Hash;
use std::str::FromStr;

use object_store::{ClientOptions, RetryConfig};

use super::calls::Objects;

pub(super) trait Service {
    type Key: FromStr + Hash + Eq;

    /// What the names of its environment variables start with.
    const VARIABLES: &str;
    /// Those that most often give a credential.
    const USUAL_VARIABLES: &str;
    /// Each group of settings that keeps the client from asking the machine's metadata address.
    const CREDENTIALS: &[&[&str]];
    /// The settings that it cannot do without.
    const REQUIRED: &[&str] = &[];
    /// The settings that name another server.
    const ENDPOINTS: &[&str];

    fn connect(
        bucket: &str,
        options: ClientOptions,
        retry: RetryConfig,
        settings: HashMap<Self::Key, String>,
    ) -> object_store::Result<Box<dyn Objects>>;
}

/// The three builders have these methods in common, but no trait.
macro_rules! connect {
    ($builder:expr, $named:ident) => {
        fn connect(
            bucket: &str,
            options: ClientOptions,
            retry: RetryConfig,
            settings: HashMap<Self::Key, String>,
        ) -> object_store::Result<Box<dyn Objects>> {
            let mut builder = $builder.with_client_options(options).with_retry(retry);
            for (key, value) in settings {
                builder = builder.with_config(key, value);
            }
            // Last, so that a variable which names a bucket does not override the URL.
            Ok(Box::new(builder.$named(bucket).build()?))
        }
    };
}

#[cfg(feature = "s3")]
impl Service for object_store::aws::AmazonS3Builder {
    type Key = object_store::aws::AmazonS3ConfigKey;

    const VARIABLES: &str = "AWS_";
    const USUAL_VARIABLES: &str = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    const CREDENTIALS: &[&[&str]] = &[
        &["access_key_id", "secret_access_key"],
        &["web_identity_token_file", "role_arn"],
        &["container_credentials_relative_uri"],
        &[
            "container_credentials_full_uri",
            "container_authorization_token_file",
        ],
        &["skip_signature"],
    ];
    const ENDPOINTS: &[&str] = &["endpoint", "aws_endpoint_url_s3"];

    connect!(Self::new().with_disable_bulk_delete(true), with_bucket_name);
}

#[cfg(feature = "gcs")]
impl Service for object_store::gcp::GoogleCloudStorageBuilder {
    type Key = object_store::gcp::GoogleConfigKey;

    const VARIABLES: &str = "GOOGLE_";
    const USUAL_VARIABLES: &str = "GOOGLE_APPLICATION_CREDENTIALS";
    const CREDENTIALS: &[&[&str]] = &[
        &["service_account"],
        &["service_account_key"],
        &["application_credentials"],
        &["bearer_token"],
        &["skip_signature"],
    ];
    const ENDPOINTS: &[&str] = &["base_url"];

    connect!(Self::new().with_disable_bulk_delete(true), with_bucket_name);
}

#[cfg(feature = "azure-blob")]
impl Service for object_store::azure::MicrosoftAzureBuilder {
    type Key = object_store::azure::AzureConfigKey;

    const VARIABLES: &str = "AZURE_";
    const USUAL_VARIABLES: &str = "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY";
    const CREDENTIALS: &[&[&str]] = &[
        &["access_key"],
        &["sas_key"],
        &["bearer_token"],
        &["client_id", "tenant_id", "client_secret"],
        &["client_id", "tenant_id", "federated_token_file"],
        &["use_azure_cli"],
        &["skip_signature"],
    ];
    const REQUIRED: &[&str] = &["account_name"];
    const ENDPOINTS: &[&str] = &["endpoint"];

    connect!(Self::new(), with_container_name);
}
