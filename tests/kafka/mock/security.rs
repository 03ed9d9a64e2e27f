//! TLS and SASL, and that no credential is shown.

use std::sync::{Arc, LazyLock};

use rcgen::{CertifiedKey, KeyPair};
use steadline::{Pipeline, RunError, Verdict};
use steadline_connectors::kafka::{Builder, Kafka, Sasl};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use super::proxy::{Guard, Proxy};
use crate::cluster::{Cluster, open_once};
use crate::worker::{Events, Worker, millis};

/// For the name localhost. It is its own authority, and serves the broker and the client alike.
static CERTIFIED: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());

fn certificate() -> String {
    CERTIFIED.cert.pem()
}

fn tls(checks_clients: bool) -> Option<TlsAcceptor> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(CERTIFIED.cert.der().clone()).unwrap();
    let clients = match checks_clients {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let key = CERTIFIED.signing_key.serialize_der().try_into().unwrap();
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(clients);
    let config = config.with_single_cert(vec![CERTIFIED.cert.der().clone()], key);
    Some(Arc::new(config.unwrap()).into())
}

async fn write_one(cluster: &Cluster, builder: Builder) -> Result<(), RunError> {
    let sink = builder.build().unwrap().topic(&cluster.name).sink::<u64>();
    Pipeline::iter([7]).to(sink).run().await.map(drop)
}

#[tokio::test]
async fn tls_checks_the_authority_and_the_name_and_shows_a_client_certificate() {
    let cluster = Cluster::mock(1, 1);
    let (tls, login) = (tls(true), None);
    let proxy = Proxy::start(&cluster, Guard { tls, login }).await;
    let known = |address: &str| {
        Kafka::builder(address)
            .client_certificate(certificate(), CERTIFIED.signing_key.serialize_pem())
    };
    let by_number = proxy.address().replace("localhost", "127.0.0.1");
    for doubter in [
        known(&proxy.address()),
        known(&by_number).root_certificates(certificate()),
    ] {
        let error = write_one(&cluster, doubter).await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        assert!(
            error.to_string().contains("certificate verify failed"),
            "{error}"
        );
    }
    let stranger = Kafka::builder(&proxy.address()).root_certificates(certificate());
    write_one(&cluster, open_once(stranger, millis(1000)))
        .await
        .unwrap_err();

    let trusting = known(&proxy.address()).root_certificates(certificate());
    write_one(&cluster, trusting).await.unwrap();
    assert_eq!(cluster.numbers(), [7]);
}

#[tokio::test]
async fn a_login_works_and_no_password_or_key_is_shown() {
    let (cluster, events) = (Cluster::mock(1, 1), Events::record());
    let (tls, login) = (tls(false), Some(("app", "hunter2")));
    let proxy = Proxy::start(&cluster, Guard { tls, login }).await;
    let builder = |mechanism, password| {
        let builder = Kafka::builder(&proxy.address()).login(mechanism, "app", password);
        builder.root_certificates(certificate()).set("debug", "all")
    };

    let mut shown = String::new();
    let bad_key = builder(Sasl::Plain, "hunter2").client_certificate(certificate(), "hunter2");
    for (builder, words) in [
        (
            builder(Sasl::Plain, "hunter2!"),
            "SASL authentication error",
        ),
        (
            builder(Sasl::ScramSha256, "hunter2"),
            "SASL authentication error",
        ),
        (
            builder(Sasl::ScramSha512, "hunter2"),
            "SASL authentication error",
        ),
        (bad_key, "ssl.key.pem"),
    ] {
        shown += &format!("{builder:?}");
        let error = write_one(&cluster, builder).await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        assert!(error.to_string().contains(words), "{error}");
        shown += &format!("{error} {error:?} {:#} {}", error.error(), error.report());
    }

    write_one(&cluster, builder(Sasl::Plain, "hunter2"))
        .await
        .unwrap();
    let kafka = builder(Sasl::Plain, "hunter2").build().unwrap();
    let group = kafka.topic(&cluster.name).group("g");
    shown += &format!("{kafka:?} {group:?}");
    let mut worker = Worker::start(group);
    worker.has_written(1).await;
    assert_eq!(worker.stop().await, [7]);

    assert!(!shown.contains("hunter2"), "{shown}");
    assert!(events.count("SASL") > 0 && events.count("hunter2") == 0);
}
