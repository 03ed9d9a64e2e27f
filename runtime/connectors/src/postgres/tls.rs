//! TLS through rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::Problem;
use crate::tls::authorities;

pub(super) fn connector(
    config: &mut Config,
    roots: Option<&[u8]>,
) -> Result<MakeRustlsConnect, Problem> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match (config.get_ssl_mode(), roots) {
        (SslMode::Disable, Some(_)) => {
            let problem = "`root_certificates` requires TLS, but the URL says `sslmode=disable`";
            return Err(Problem::Setting(problem));
        }
        (_, Some(pem)) => {
            config.ssl_mode(SslMode::Require);
            tls.with_root_certificates(authorities(pem).map_err(Problem::Setting)?)
        }
        (SslMode::Disable | SslMode::Prefer, None) => tls
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyServer(algorithms))),
        (_, None) => tls.with_platform_verifier()?,
    };
    let mut tls = tls.with_no_client_auth();
    // The server insists on this with `sslnegotiation=direct`.
    tls.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(tls))
}

/// For `sslmode=prefer`, which settles for no TLS at all. An impostor would simply offer none, so a
/// check would stop only honest servers with a certificate of their own making.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
