//! Checks a server's certificate against the user's own authorities.
//!
//! rustls is asked first. It holds certificates to the rules of the web, which those that
//! PostgreSQL's manual has its readers make do not meet: they are of X.509's version 1 or are their
//! own authority, and have the host's name only as their common name. libpq takes them. So do we, if
//! one of the user's authorities is that very certificate or has signed it directly.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, Version};

#[derive(Debug)]
pub(super) struct Verifier {
    authorities: Option<Authorities>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Authorities {
    store: RootCertStore,
    /// Those that may vouch for any name. rustls applies the others' limits only to its own rules.
    unlimited: Vec<Certificate>,
    checks_name: bool,
}

impl Verifier {
    pub(super) fn of_nothing() -> Self {
        Self {
            authorities: None,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        }
    }

    /// `store` must hold the certificates of `pem`.
    pub(super) fn new(pem: &[u8], store: RootCertStore, checks_name: bool) -> Self {
        let unlimited = (CertificateDer::pem_slice_iter(pem)
            .flatten()
            .zip(&store.roots))
        .filter(|(_, anchor)| anchor.name_constraints.is_none())
        .filter_map(|(der, _)| Certificate::from_der(&der).ok());
        let authorities = Authorities {
            unlimited: unlimited.collect(),
            store,
            checks_name,
        };
        Self {
            authorities: Some(authorities),
            ..Self::of_nothing()
        }
    }

    /// rustls cannot read the key of a certificate of version 1.
    fn or_by_version_1(
        &self,
        verified: Result<HandshakeSignatureValid, Error>,
        (message, certificate, signature): (&[u8], &[u8], &DigitallySignedStruct),
    ) -> Result<HandshakeSignatureValid, Error> {
        verified.or_else(|error| {
            let mut schemes = self.algorithms.mapping.iter();
            let scheme = schemes.find(|(scheme, _)| *scheme == signature.scheme);
            match (Certificate::from_der(certificate), scheme) {
                (Ok(signer), Some((_, algorithms)))
                    if signer.tbs_certificate.version == Version::V1
                        && has_signed(&signer, message, signature.signature(), algorithms) =>
                {
                    Ok(HandshakeSignatureValid::assertion())
                }
                _ => Err(error),
            }
        })
    }
}

fn has_signed(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let key = key.subject_public_key.raw_bytes();
    (algorithms.iter()).any(|it| it.verify_signature(key, message, signature).is_ok())
}

impl Authorities {
    /// `has_chain` says that rustls found no fault with it but for its name.
    fn vouch_for(
        &self,
        certificate: &Certificate,
        has_chain: bool,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        let (body, signature) = (
            &certificate.tbs_certificate,
            certificate.signature.raw_bytes(),
        );
        // rustls has refused any later version for a reason, such as what its key is meant for.
        let signed = (body.to_der().ok()).filter(|_| has_chain || body.version == Version::V1);
        self.unlimited.iter().any(|authority| {
            let has_signed = |body: &Vec<u8>| has_signed(authority, body, signature, algorithms);
            authority == certificate || signed.as_ref().is_some_and(has_signed)
        })
    }
}

/// `None` if it has alternative names, beside which the common name means nothing.
fn common_name(certificate: &Certificate) -> Option<String> {
    let body = &certificate.tbs_certificate;
    let mut extensions = body.extensions.iter().flatten();
    if extensions.any(|it| it.extn_id == SubjectAltName::OID) {
        return None;
    }
    let mut parts = body.subject.0.iter().flat_map(|part| part.0.iter());
    let name = parts.find(|part| part.oid == COMMON_NAME)?;
    String::from_utf8(name.value.value().to_vec()).ok()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(authorities) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        let (store, all) = (&authorities.store, self.algorithms.all);
        let chained = ParsedCertificate::try_from(der).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(&parsed, store, intermediates, now, all)
        });
        let named = || match authorities.checks_name {
            true => verify_server_name(&ParsedCertificate::try_from(der)?, host),
            false => Ok(()),
        };
        let Err(refusal) = chained.clone().and_then(|()| named()) else {
            return Ok(ServerCertVerified::assertion());
        };

        let certificate = Certificate::from_der(der).ok();
        let vouched = certificate.filter(|it| authorities.vouch_for(it, chained.is_ok(), all));
        let certificate = vouched.ok_or(refusal)?;
        let validity = certificate.tbs_certificate.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        match common_name(&certificate).filter(|_| authorities.checks_name) {
            Some(name) if name.eq_ignore_ascii_case(&host.to_str()) => {}
            Some(name) => {
                let (expected, presented) = (host.to_owned(), vec![name]);
                return Err(CertificateError::NotValidForNameContext {
                    expected,
                    presented,
                }
                .into());
            }
            None => named()?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verified =
            crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        self.or_by_version_1(verified, (message, certificate, signed))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verified =
            crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        self.or_by_version_1(verified, (message, certificate, signed))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
