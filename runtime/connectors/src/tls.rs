//! The authorities that a user trusts in place of the system's.

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub(crate) fn authorities(pem: &[u8]) -> Result<RootCertStore, &'static str> {
    const NOT_PEM: &str = "`root_certificates` must be certificates in PEM form";
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        let certificate = certificate.map_err(|_| NOT_PEM)?;
        roots.add(certificate).map_err(|_| NOT_PEM)?;
    }
    if roots.is_empty() {
        return Err(NOT_PEM);
    }
    Ok(roots)
}
