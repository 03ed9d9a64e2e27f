//! Checks a server's certificate against the user's own [authorities](super::authorities).

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, Version};

use super::authorities::{Authorities, extension, has_signed};

#[derive(Debug)]
pub(super) struct Verifier {
    authorities: Option<Authorities>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn of_nothing() -> Self {
        Self {
            authorities: None,
            checks_name: false,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        }
    }

    pub(super) fn new(authorities: Authorities, checks_name: bool) -> Self {
        Self {
            authorities: Some(authorities),
            checks_name,
            ..Self::of_nothing()
        }
    }
}

/// rustls cannot read the key of a certificate of version 1.
fn version_1(der: &[u8]) -> Option<Certificate> {
    (Certificate::from_der(der).ok()).filter(|it| it.tbs_certificate.version == Version::V1)
}

/// `None` if it has alternative names, beside which the common name means nothing.
fn common_name(certificate: &Certificate) -> Option<String> {
    if extension(certificate, SubjectAltName::OID).is_some() {
        return None;
    }
    let subject = &certificate.tbs_certificate.subject;
    let mut parts = subject.0.iter().flat_map(|part| part.0.iter());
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
        let certificate = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
        let all = self.algorithms.all;
        authorities.check((der, &certificate), intermediates, now, all)?;
        if !self.checks_name {
            return Ok(ServerCertVerified::assertion());
        }
        match common_name(&certificate).filter(|_| authorities.vouch_for(&certificate, now, all)) {
            Some(name) if name.eq_ignore_ascii_case(&host.to_str()) => {}
            Some(name) => {
                let (expected, presented) = (host.to_owned(), vec![name]);
                return Err(CertificateError::NotValidForNameContext {
                    expected,
                    presented,
                }
                .into());
            }
            None => verify_server_name(&ParsedCertificate::try_from(der)?, host)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(signer) = version_1(certificate) else {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let schemes = self.algorithms.mapping.iter();
        let mut algorithms = schemes
            .filter(|it| it.0 == signed.scheme)
            .flat_map(|it| it.1);
        match algorithms.any(|&it| has_signed(&signer, message, signed.signature(), it)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(signer) = version_1(certificate) else {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        };
        let key = signer.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
