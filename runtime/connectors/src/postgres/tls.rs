//! What `sslmode` and the certificates come to for one host.

use std::sync::Arc;

use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::authorities::Authorities;
use super::conninfo::{Conninfo, invalid, unusable};
use super::verifier::Verifier;
use crate::Error;
use crate::kit::Tls;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Socket,
    Loopback,
    Network,
}

#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// For `prefer`, which settles for no TLS at all. An impostor would simply offer none, so a
    /// check would stop only honest servers with a certificate of their own making.
    Nothing,
    Authority,
    AuthorityAndName,
}

/// `given` holds the builder's certificates, which take the place of the connection string's.
pub(super) fn connector(
    info: &Conninfo,
    given: &Tls,
    reach: Reach,
) -> Result<(SslMode, MakeRustlsConnect), Error> {
    let asked = info.get("sslmode");
    if asked == Some("disable") && given.is_set() {
        let problem = "a certificate requires TLS, but `sslmode` is `disable`";
        return Err(Error::setting(problem));
    }
    if info.get("sslrootcert") == Some("system") && asked.is_some_and(|it| it != "verify-full") {
        return Err(unusable(
            "sslmode",
            "must be `verify-full` with `sslrootcert=system`",
        ));
    }
    let is_plain = asked == Some("disable") || reach == Reach::Socket;
    let tls = match is_plain {
        true => Tls::default(),
        false => certificates(info, given)?,
    };
    let has_roots_file = tls.roots.is_some() && given.roots.is_none();
    let names_roots = info.get("sslrootcert").is_some();
    let (mode, check) = match asked {
        _ if is_plain => (SslMode::Disable, Check::Nothing),
        None if reach == Reach::Loopback && !names_roots && !given.is_set() => {
            (SslMode::Prefer, Check::Nothing)
        }
        Some("allow" | "prefer") if !given.is_set() => (SslMode::Prefer, Check::Nothing),
        Some("require") if has_roots_file => (SslMode::Require, Check::Authority),
        Some("verify-ca") if tls.roots.is_some() => (SslMode::Require, Check::Authority),
        // Anybody can get a certificate for some name from one of the system's authorities.
        Some("verify-ca") => {
            return Err(unusable("sslrootcert", "must name a file for `verify-ca`"));
        }
        None | Some("allow" | "prefer" | "require" | "verify-full") => {
            (SslMode::Require, Check::AuthorityAndName)
        }
        Some(_) => return Err(invalid("sslmode")),
    };
    let mut config = match (check, tls.roots.as_deref().zip(tls.authorities()?)) {
        (Check::Nothing, _) => tls.client_config_with(Arc::new(Verifier::of_nothing()))?,
        // libpq reads this list unasked, and would refuse what it names.
        _ if has_roots_file && info.file("sslcrl", ".postgresql/root.crl")?.is_some() => {
            let problem =
                "`~/.postgresql/root.crl` is there, but revocation lists are not supported";
            return Err(Error::setting(problem));
        }
        (_, Some((pem, _))) => {
            let authorities = Authorities::new(pem, has_roots_file);
            let verifier = Verifier::new(authorities, check == Check::AuthorityAndName);
            tls.client_config_with(Arc::new(verifier))?
        }
        (_, None) => tls.client_config()?,
    };
    // The server insists on this with `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((mode, MakeRustlsConnect::new(config)))
}

fn certificates(info: &Conninfo, given: &Tls) -> Result<Tls, Error> {
    let mut tls = given.clone();
    if tls.roots.is_none() && info.get("sslrootcert") != Some("system") {
        tls.roots = info.file("sslrootcert", ".postgresql/root.crt")?;
    }
    if tls.identity.is_none()
        && let Some(chain) = info.file("sslcert", ".postgresql/postgresql.crt")?
    {
        let key = info.file("sslkey", ".postgresql/postgresql.key")?;
        let key =
            key.ok_or_else(|| unusable("sslkey", "must name the client certificate's key"))?;
        tls.identity = Some((chain, key));
    }
    Ok(tls)
}
