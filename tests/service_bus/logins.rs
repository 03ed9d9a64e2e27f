//! Addresses, keys, tokens and TLS.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use steadline::{Pipeline, RunError, Verdict};
use steadline_connectors::conformance::Proxy;
use steadline_connectors::service_bus::{Builder, ServiceBus};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::mock::{KEY, Mock, QUEUE, SIGNATURE, token};
use crate::rig::{Desk, LONG, until};

const LOCK: Duration = Duration::from_secs(10);

async fn send_one(bus: Builder, queue: &str) -> Result<(), RunError> {
    let sink = bus.build().unwrap().queue(queue).sink();
    Pipeline::iter([1]).to(sink).await.map(drop)
}

/// Its tokens last four seconds. The fetches whose numbers `fails` picks give none.
fn with_tokens(mock: &Mock, fails: impl Fn(usize) -> bool + Send + Sync + 'static) -> ServiceBus {
    let fetches = AtomicUsize::new(0);
    let fetch = move || {
        let expiry = SystemTime::now() + Duration::from_secs(4);
        ready(match fails(fetches.fetch_add(1, SeqCst)) {
            true => Err(io::Error::other("no answer")),
            false => Ok((token(expiry), expiry)),
        })
    };
    ServiceBus::builder(&mock.endpoint())
        .token(fetch)
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_token_is_renewed_on_its_connection_for_the_queue_and_its_management() {
    let (mock, desk) = (Mock::new(LOCK).await, Desk::default());
    let script = async {
        until(|| {
            let state = mock.state();
            state.tokens.len() >= 2 * (state.connections + 3)
        })
        .await;
        mock.fill([1]);
    };
    let queue = with_tokens(&mock, |_| false).queue(QUEUE);
    desk.empty(&mock, queue, script).await.unwrap();
    let expected = ["orders", "orders/$management"].map(|it| ("jwt".to_owned(), it.to_owned()));
    assert_eq!(mock.state().tokens[..2], expected);
    assert!(desk.begun().contains(&1));
}

#[tokio::test]
async fn a_source_outlasts_a_time_without_tokens() {
    let (mock, desk) = (Mock::new(LOCK).await, Desk::default());
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let bus = with_tokens(&mock, move |fetch| fetch > 0 && down.load(SeqCst));
    let script = async {
        until(|| mock.state().connections > 2).await;
        is_down.store(false, SeqCst);
        mock.fill([1]);
    };
    desk.empty(&mock, bus.queue(QUEUE), script).await.unwrap();
    assert!(desk.begun().contains(&1));
}

#[tokio::test]
async fn a_signature_is_put_as_a_token() {
    let mock = Mock::new(LONG).await;
    let address = format!("{};SharedAccessSignature={SIGNATURE}", mock.endpoint());
    send_one(ServiceBus::builder(&address), QUEUE)
        .await
        .unwrap();
    let kind = "servicebus.windows.net:sastoken";
    assert_eq!(mock.state().tokens, [(kind.into(), QUEUE.into())]);
}

#[tokio::test]
async fn what_waiting_cannot_mend_fails_at_once_and_shows_no_secret() {
    let mock = Mock::new(LONG).await;
    let forged = format!("{};SharedAccessSignature=hunter2", mock.endpoint());
    for (address, queue, words) in [
        (mock.address() + "hunter2", QUEUE, "refused the login"),
        (forged, QUEUE, "amqp:unauthorized-access"),
        (mock.address(), "missing", "amqp:not-found"),
    ] {
        let bus = ServiceBus::builder(&address);
        let builder = format!("{bus:?}");
        let error = send_one(bus, queue).await.unwrap_err();
        let shown = format!("{builder} {error} {error:?}");
        assert_eq!(error.verdict(), Verdict::Fatal, "{shown}");
        assert!(shown.contains(words), "{shown}");
        assert!(
            !shown.contains("hunter2") && !shown.contains(KEY),
            "{shown}"
        );
    }
    assert_eq!(mock.state().connections, 3);
}

#[test]
fn a_connection_string_is_read_as_people_paste_it_and_a_bad_one_is_not_shown() {
    let key = "SharedAccessKeyName=a;SharedAccessKey=hunter2=";
    let pasted = format!(" endpoint = sb://name.invalid/ ; {key};EntityPath=q;\r\n");
    ServiceBus::new(&pasted).unwrap();
    for (address, words) in [
        (String::new(), "looks like"),
        (key.to_owned(), "looks like"),
        (
            format!("Endpoint=sb://name.invalid:port;{key}"),
            "looks like",
        ),
        ("name.invalid".to_owned(), "needs a `SharedAccessKeyName`"),
    ] {
        let error = ServiceBus::new(&address).unwrap_err().to_string();
        assert!(
            error.contains(words) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn tls_is_the_default_and_checks_the_certificate() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (mock, ours) = (Mock::new(LONG).await, certify());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let key = ours.signing_key.serialize_der().try_into().unwrap();
    let config = config.with_single_cert(vec![ours.cert.der().clone()], key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let front = Proxy::with_relay(mock.proxy.port(), move |link| {
        let client = tls.accept(link.client);
        async move {
            let (mut client, mut server) = (client.await?, TcpStream::connect(link.server).await?);
            tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .map(drop)
        }
    });
    let front = front.await;

    let address = format!(
        "Endpoint=sb://127.0.0.1:{};SharedAccessKeyName=tests;SharedAccessKey={KEY}",
        front.port()
    );
    let trusting = |pem: String| ServiceBus::builder(&address).root_certificates(pem);
    let error = send_one(trusting(certify().cert.pem()), QUEUE)
        .await
        .unwrap_err();
    assert_eq!(
        (error.verdict(), mock.state().connections),
        (Verdict::Fatal, 0)
    );
    send_one(trusting(ours.cert.pem()), QUEUE).await.unwrap();
    assert_eq!(mock.state().entity(QUEUE).messages.len(), 1);
}
