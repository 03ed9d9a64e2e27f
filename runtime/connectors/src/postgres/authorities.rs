//! The user's own authorities, and which certificates they vouch for.
//!
//! rustls takes any authority at its word, while libpq holds it to its dates and its purposes. So
//! rustls is shown only those that libpq would take.
//!
//! rustls also holds a server's certificate to the rules of the web, which those that PostgreSQL's
//! manual has its readers make do not meet: they are of X.509's version 1, or are their own authority.
//! libpq takes them. So do we, if all of their chain is among the user's authorities.

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{
    BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage, NameConstraints,
    SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

/// It ends a circle of authorities that have signed each other.
const MAX_DEPTH: usize = 6;

/// The forerunner of the extended key usage, and its bit for a server.
const NETSCAPE_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");
const NETSCAPE_SERVER: u8 = 0x40;

/// A certificate in which any other extension is critical must be refused.
const UNDERSTOOD: [ObjectIdentifier; 6] = [
    BasicConstraints::OID,
    CertificatePolicies::OID,
    ExtendedKeyUsage::OID,
    KeyUsage::OID,
    NameConstraints::OID,
    SubjectAltName::OID,
];

#[derive(Debug)]
pub(super) struct Authorities {
    all: Vec<(CertificateDer<'static>, Certificate)>,
    /// A chain must end at an authority that issued itself, as it must in libpq's file.
    needs_root: bool,
}

impl Authorities {
    pub(super) fn new(pem: &[u8], needs_root: bool) -> Self {
        let all = CertificateDer::pem_slice_iter(pem).flatten();
        let all = all.filter_map(|der| Certificate::from_der(&der).ok().map(|it| (der, it)));
        Self {
            all: all.collect(),
            needs_root,
        }
    }

    /// Checks all of a server's certificate but its name.
    pub(super) fn check(
        &self,
        (der, certificate): (&CertificateDer<'_>, &Certificate),
        sent: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<(), Error> {
        check_dates(certificate, now)?;
        if !may_serve(certificate) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        let body = &certificate.tbs_certificate;
        let is_version_1 = body.version == Version::V1 && body.extensions.is_none();
        match is_version_1 || self.trusts(certificate) {
            true if self.vouch_for(certificate, now, algorithms) => Ok(()),
            true => Err(CertificateError::UnknownIssuer.into()),
            false => self.check_chain(der, sent, now, algorithms),
        }
    }

    fn check_chain(
        &self,
        der: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(der)?;
        let may_link = |it: &Certificate| !is_self_issued(it) && room_below(it, now).is_some();
        let sent = sent
            .iter()
            .filter(|der| Certificate::from_der(der).is_ok_and(|it| may_link(&it)));
        let mut links = Vec::from_iter(sent.cloned());
        for (der, _) in self.all.iter().filter(|(_, it)| may_link(it)) {
            if !links.contains(der) {
                links.push(der.clone());
            }
        }

        let unknown = Error::from(CertificateError::UnknownIssuer);
        let mut refusal = unknown.clone();
        for (der, root) in self.all.iter().filter(|(_, it)| self.may_end_chain(it)) {
            let Some(room) = room_below(root, now) else {
                continue;
            };
            let (mut store, links) = (RootCertStore::empty(), &links[..room.min(links.len())]);
            store.add(der.clone())?;
            match verify_server_cert_signed_by_trust_anchor(&parsed, &store, links, now, algorithms)
            {
                Ok(()) => return Ok(()),
                Err(error) if refusal == unknown => refusal = error,
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    /// Whether all of its chain is here, and no part of that is limited to certain names. Only rustls
    /// applies such limits, and only to alternative names.
    pub(super) fn vouch_for(
        &self,
        it: &Certificate,
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> bool {
        self.lead_from(it, 0, now, algorithms)
    }

    fn lead_from(
        &self,
        it: &Certificate,
        depth: usize,
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> bool {
        let is_its_issuer = |issuer: &Certificate| {
            depth < MAX_DEPTH
                && room_below(issuer, now).is_some_and(|room| depth <= room)
                && has_issued(issuer, it, algorithms)
                && self.lead_from(issuer, depth + 1, now, algorithms)
        };
        extension(it, NameConstraints::OID).is_none()
            && (self.trusts(it) || self.all.iter().any(|(_, issuer)| is_its_issuer(issuer)))
    }

    fn trusts(&self, certificate: &Certificate) -> bool {
        self.may_end_chain(certificate) && self.all.iter().any(|(_, it)| it == certificate)
    }

    fn may_end_chain(&self, authority: &Certificate) -> bool {
        !self.needs_root || is_self_issued(authority)
    }
}

fn is_self_issued(it: &Certificate) -> bool {
    it.tbs_certificate.issuer == it.tbs_certificate.subject
}

fn check_dates(it: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = it.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() >= validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

pub(super) fn extension(it: &Certificate, id: ObjectIdentifier) -> Option<&Extension> {
    (it.tbs_certificate.extensions.iter().flatten()).find(|it| it.extn_id == id)
}

/// Whether it lacks the extension, or has one that `allows`.
fn permits<'a, T: AssociatedOid + Decode<'a>>(it: &'a Certificate, allows: fn(T) -> bool) -> bool {
    (it.tbs_certificate.get()).is_ok_and(|found| found.is_none_or(|(_, it)| allows(it)))
}

/// What every certificate in a server's chain must meet.
fn is_for_servers(it: &Certificate) -> bool {
    let mut extensions = it.tbs_certificate.extensions.iter().flatten();
    extensions.all(|it| !it.critical || UNDERSTOOD.contains(&it.extn_id))
        && permits(it, |uses: ExtendedKeyUsage| {
            uses.0.contains(&ID_KP_SERVER_AUTH)
        })
}

fn may_serve(it: &Certificate) -> bool {
    let has_bit = |it: &Extension| matches!(it.extn_value.as_bytes(), [_, _, _, bits] if bits & NETSCAPE_SERVER != 0);
    let suits_tls =
        |it: KeyUsage| it.digital_signature() || it.key_encipherment() || it.key_agreement();
    is_for_servers(it) && permits(it, suits_tls) && extension(it, NETSCAPE_TYPE).is_none_or(has_bit)
}

/// How many authorities may stand between it and a server. `None` if it is not one itself.
fn room_below(it: &Certificate, now: UnixTime) -> Option<usize> {
    check_dates(it, now).ok()?;
    if !(is_for_servers(it) && permits(it, |uses: KeyUsage| uses.key_cert_sign())) {
        return None;
    }
    match it.tbs_certificate.get::<BasicConstraints>().ok()? {
        Some((_, it)) => it
            .ca
            .then(|| it.path_len_constraint.map_or(usize::MAX, usize::from)),
        None => {
            let is_version_1 = it.tbs_certificate.version == Version::V1;
            let signs = is_version_1 || extension(it, KeyUsage::OID).is_some();
            (signs && is_self_issued(it)).then_some(usize::MAX)
        }
    }
}

fn has_issued(issuer: &Certificate, it: &Certificate, algorithms: Algorithms<'_>) -> bool {
    let body = &it.tbs_certificate;
    let mut named = (algorithms.iter()).filter(|it| is(&body.signature, &it.signature_alg_id()));
    body.issuer == issuer.tbs_certificate.subject
        && body.signature == it.signature_algorithm
        && body.to_der().is_ok_and(|body| {
            named.any(|&by| has_signed(issuer, &body, it.signature.raw_bytes(), by))
        })
}

pub(super) fn has_signed(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    algorithm: &dyn SignatureVerificationAlgorithm,
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    is(&key.algorithm, &algorithm.public_key_alg_id())
        && (algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature))
            .is_ok()
}

fn is(algorithm: &AlgorithmIdentifierOwned, id: &[u8]) -> bool {
    Any::encode_from(algorithm).is_ok_and(|it| it.value() == id)
}
