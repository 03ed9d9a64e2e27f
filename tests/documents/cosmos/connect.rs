//! What is refused before an item is read, and who retries a throttle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use azure_core::credentials::{AccessToken, TokenCredential, TokenRequestOptions};
use azure_core::time::OffsetDateTime;
use rcgen::generate_simple_self_signed;
use serde_json::{Value, json};
use steadline::{OnItemFailure, Pipeline, Verdict};
use steadline_connectors::conformance::{Fault, Link, Proxy};
use steadline_connectors::cosmos::{Container, Cosmos, Resilience};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::emulator::Account;
use crate::rig::{expect_fatal, load, refusal};

async fn is_refused(container: Container, words: &str) {
    let sink = container.clone().upsert::<Value>();
    expect_fatal(refusal::<Value>(|it| it.to(sink)).await, words);
    let source = container.query("SELECT * FROM c").source::<Value>();
    expect_fatal(Pipeline::new(source).collect().await.unwrap_err(), words);
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn a_missing_container_or_a_wrong_key_fails_at_once() {
    let account = Account::new(&["/id"]).await;
    let cosmos = Cosmos::new(&account.address()).unwrap();
    is_refused(
        cosmos.container("shop", "itmes"),
        "no container `shop/itmes`",
    )
    .await;
    is_refused(
        cosmos.container("shpo", "items"),
        "no container `shpo/items`",
    )
    .await;

    let not_base64 = Cosmos::new(&account.address().replace("secret00", "secret!")).unwrap();
    is_refused(not_base64.container("shop", "items"), "account key").await;
    for (status, words) in [(401, "account key"), (403, "the firewall")] {
        account.service.status.store(status, Ordering::SeqCst);
        is_refused(account.items(), words).await;
    }
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn a_container_that_is_replaced_sets_no_item_aside() {
    for sub_status in [1001, 1024] {
        let account = Account::new(&["/id"]).await;
        let service = account.service.clone();
        // The sink has opened by the time that an item is read.
        let items = (0..1).map(move |_| {
            service.sub_status.store(sub_status, Ordering::SeqCst);
            service.status.store(400, Ordering::SeqCst);
            json!({ "id": "a" })
        });
        let sink = account.items().upsert::<Value>();
        let job = Pipeline::iter(items).to(sink.on_item_failure(OnItemFailure::Skip));
        expect_fatal(job.await.unwrap_err(), "has been replaced");
    }
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn a_certificate_that_is_not_trusted_fails_at_once() {
    let account = Account::new(&["/id"]).await;
    let made = generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let (chain, key) = (vec![made.cert.der().clone()], made.signing_key.into());
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let shake_hands = move |link: Link| {
        let accepted = tls.accept(link.client);
        async { accepted.await.map(drop) }
    };
    let front = Proxy::with_relay(account.proxy.port(), shake_hands).await;
    let address = format!(
        "AccountEndpoint=https://127.0.0.1:{};AccountKey=secret00",
        front.port()
    );
    let container = Cosmos::new(&address).unwrap().container("shop", "items");
    is_refused(container, "certificate was not accepted").await;
}

#[test]
fn a_bad_address_is_refused_without_being_quoted() {
    for (address, words) in [
        ("", "looks like"),
        ("AccountKey=secret", "looks like"),
        ("https://127.0.0.1", "needs an `AccountKey`"),
        ("AccountEndpoint=https://127.0.0.1;AccountKey=", "needs an"),
    ] {
        let error = Cosmos::new(address).unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        let text = format!("{:?}", anyhow::Error::new(error));
        assert!(text.contains(words) && !text.contains("secret"), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn only_the_sdk_retries_a_throttle() {
    let account = Account::new(&["/id"]).await;
    let resilience = Resilience::default().throttles(4, Duration::from_secs(60));
    let cosmos = Cosmos::builder(&account.address()).resilience(resilience);
    let items = cosmos.build().unwrap().container("shop", "items");
    account.proxy.set_fault(Some(Fault::Throttle));

    let sink = items.clone().upsert::<Value>();
    let write =
        Pipeline::iter([json!({ "id": "a" })]).to(sink.on_item_failure(OnItemFailure::Skip));
    let read = Pipeline::new(items.query("SELECT * FROM c").source::<Value>()).discard();
    for (job, requests) in [(write, 5), (read, 10)] {
        assert_eq!(job.await.unwrap_err().verdict(), Verdict::Exhausted);
        assert_eq!(account.proxy.faults_met(), requests);
    }
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn an_attempt_goes_on_to_the_next_region() {
    let account = Account::in_regions(&["/id"], true).await;
    account.put(json!({ "id": "a" })).await;
    let once = Resilience::default().source(|it| it.retries(0));
    let cosmos = Cosmos::builder(&account.address()).resilience(once);
    let cosmos = cosmos.regions(["West US", "East US"]).build().unwrap();
    account.west.set_fault(Some(Fault::Refusal));

    let query = cosmos.container("shop", "items").query("SELECT * FROM c");
    let found = Pipeline::new(query.source::<Value>()).collect().await;
    assert_eq!(found.unwrap().len(), 1);
    assert!(account.west.faults_met() > 0);
}

#[derive(Debug, Default)]
struct Token {
    was_asked: AtomicBool,
}

#[async_trait::async_trait]
impl TokenCredential for Token {
    async fn get_token(
        &self,
        _: &[&str],
        _: Option<TokenRequestOptions<'_>>,
    ) -> azure_core::Result<AccessToken> {
        self.was_asked.store(true, Ordering::SeqCst);
        let end = OffsetDateTime::now_utc() + Duration::from_secs(3600);
        Ok(AccessToken::new("token", end))
    }
}

#[tokio::test]
#[ignore = "needs `tests/services cosmos`"]
async fn a_credential_takes_the_place_of_a_key() {
    let (account, token) = (Account::new(&["/id"]).await, Arc::<Token>::default());
    let cosmos = Cosmos::builder(account.service.url.as_str()).credential(token.clone());
    let sink = cosmos.build().unwrap().container("shop", "items").upsert();
    assert_eq!(load(sink, vec![json!({ "id": "a" })]).await, []);
    assert!(token.was_asked.load(Ordering::SeqCst));
    assert_eq!(account.all().await.len(), 1);
}
