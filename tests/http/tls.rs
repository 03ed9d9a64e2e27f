//! HTTPS, against a server whose certificates are made for each test.

use std::sync::Arc;

use bytes::Bytes;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use steadline::{Failure, Verdict};
use steadline_connectors::http::Builder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::builder;

const ADDRESS: &str = "127.0.0.1";

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Whether what it certifies has expired.
    expired: bool,
}

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "tests");
        Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
            expired: false,
        }
    }

    fn certify(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        if self.expired {
            params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        }
        (params.signed_by(&key, &self.issuer).unwrap(), key)
    }

    fn trusting_client(&self) -> Builder {
        builder().root_certificates(self.issuer.pem())
    }

    /// A server that is certified for `name`, and its URL.
    async fn server(&self, name: &str, protocol: &str) -> (JoinSet<()>, String) {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let provider = Arc::new(default_provider());
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .allow_unauthenticated();
        let (certificate, key) = self.certify(name);
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(vec![certificate.into()], key.into())
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let listener = TcpListener::bind((ADDRESS, 0)).await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(acceptor.clone(), socket));
            }
        });
        (task, url)
    }
}

/// Answers with the protocol, and whether the client showed a certificate.
async fn serve(acceptor: TlsAcceptor, socket: TcpStream) -> anyhow::Result<()> {
    let mut stream = acceptor.accept(socket).await?;
    let session = stream.get_ref().1;
    let known = session.peer_certificates().is_some();
    if session.alpn_protocol() == Some(b"h2") {
        let mut connection = h2::server::handshake(stream).await?;
        while let Some(request) = connection.accept().await {
            let mut body = request?.1.send_response(hyper::Response::new(()), false)?;
            body.send_data(Bytes::from(format!("h2 {known}")), true)?;
        }
        return Ok(());
    }
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n") {
        request.push(stream.read_u8().await?);
    }
    let reply = format!("HTTP/1.1 200 OK\r\n\r\nhttp/1.1 {known}");
    stream.write_all(reply.as_bytes()).await?;
    Ok(stream.shutdown().await?)
}

#[tokio::test]
async fn a_trusted_server_is_spoken_to_in_the_protocol_that_it_offers() {
    let authority = Authority::new();
    let (certificate, key) = authority.certify("client");
    let anonymous = authority.trusting_client().build().unwrap();
    let known = authority
        .trusting_client()
        .client_certificate(certificate.pem(), key.serialize_pem());
    let known = known.build().unwrap();
    for protocol in ["http/1.1", "h2"] {
        let (_server, url) = authority.server(ADDRESS, protocol).await;
        for (client, is_known) in [(&anonymous, false), (&known, true)] {
            let response = client.get(&url).send().await.unwrap();
            assert_eq!(response.text().unwrap(), format!("{protocol} {is_known}"));
        }
    }
}

#[tokio::test]
async fn a_certificate_from_a_stranger_or_for_another_name_is_refused_at_once() {
    let authority = Authority::new();
    for (client, name, words) in [
        (builder(), ADDRESS, "UnknownIssuer"),
        (
            authority.trusting_client(),
            "example.com",
            "not valid for name",
        ),
    ] {
        let (_server, url) = authority.server(name, "h2").await;
        let error = client.build().unwrap().get(url).send().await.unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), (Verdict::Fatal, 1));
        let text = format!("{:#}", Failure::from(error));
        assert!(
            text.contains("TLS handshake") && text.contains(words),
            "{text}"
        );
    }
}

#[test]
fn a_certificate_that_is_not_pem_is_refused_by_name() {
    for (builder, name) in [
        (builder().root_certificates("ca.pem"), "`root_certificates`"),
        (
            builder().client_certificate("me.pem", "me.key"),
            "`client_certificate`",
        ),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[tokio::test]
async fn an_expired_certificate_stops_the_run_with_either_client() {
    let authority = Authority {
        expired: true,
        ..Authority::new()
    };
    let (_server, url) = authority.server(ADDRESS, "h2").await;
    let ours = authority.trusting_client().build().unwrap();
    assert_eq!(
        ours.get(&url).send().await.unwrap_err().verdict(),
        Verdict::Fatal
    );

    let root = reqwest::Certificate::from_der(authority.issuer.der()).unwrap();
    let plain = reqwest::Client::builder().no_proxy().tls_certs_only([root]);
    let error = plain.build().unwrap().get(url).send().await.unwrap_err();
    assert_eq!(Failure::from(error).verdict(), Verdict::Fatal);
}
