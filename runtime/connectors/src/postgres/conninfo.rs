//! libpq's connection settings: from a URL or a `key=value` string, and then from the environment.
//!
//! No error here quotes the string, since a mistake can put part of the password anywhere in it.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::str::{Chars, FromStr};

use percent_encoding::percent_decode_str;

use crate::Error;

const ANY: Option<&[&str]> = None;
const NONE: Option<&[&str]> = Some(&[]);

/// Each key, its variable, and the only values that we can honour. To pass over one that asks for
/// more safety, or for another server, would be worse than to refuse it.
const KEYS: [(&str, &str, Option<&[&str]>); 38] = [
    ("application_name", "PGAPPNAME", ANY),
    ("channel_binding", "PGCHANNELBINDING", ANY),
    ("client_encoding", "", ANY),
    ("connect_timeout", "PGCONNECT_TIMEOUT", ANY),
    ("dbname", "PGDATABASE", ANY),
    ("fallback_application_name", "", ANY),
    ("gssencmode", "PGGSSENCMODE", Some(&["disable", "prefer"])),
    ("host", "PGHOST", ANY),
    ("hostaddr", "PGHOSTADDR", ANY),
    ("keepalives", "", ANY),
    ("keepalives_count", "", ANY),
    ("keepalives_idle", "", ANY),
    ("keepalives_interval", "", ANY),
    ("keepalives_retries", "", ANY),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", ANY),
    ("options", "PGOPTIONS", ANY),
    ("passfile", "PGPASSFILE", ANY),
    ("password", "PGPASSWORD", ANY),
    ("port", "PGPORT", ANY),
    ("require_auth", "PGREQUIREAUTH", NONE),
    ("requirepeer", "PGREQUIREPEER", NONE),
    ("requiressl", "PGREQUIRESSL", Some(&["0"])),
    ("service", "PGSERVICE", NONE),
    (
        "ssl_max_protocol_version",
        "PGSSLMAXPROTOCOLVERSION",
        Some(&["TLSv1.3"]),
    ),
    (
        "ssl_min_protocol_version",
        "PGSSLMINPROTOCOLVERSION",
        Some(&["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ),
    ("sslcert", "PGSSLCERT", ANY),
    ("sslcompression", "", ANY),
    ("sslcrl", "PGSSLCRL", NONE),
    ("sslcrldir", "PGSSLCRLDIR", NONE),
    ("sslkey", "PGSSLKEY", ANY),
    ("sslmode", "PGSSLMODE", ANY),
    ("sslnegotiation", "PGSSLNEGOTIATION", ANY),
    ("sslpassword", "", NONE),
    ("sslrootcert", "PGSSLROOTCERT", ANY),
    ("sslsni", "PGSSLSNI", Some(&["1"])),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", ANY),
    ("tcp_user_timeout", "", ANY),
    ("user", "PGUSER", ANY),
];

type Pairs = Vec<(String, String)>;

pub(super) struct Conninfo(HashMap<&'static str, String>);

impl Conninfo {
    pub(super) fn read(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let url = (text.strip_prefix("postgres://")).or(text.strip_prefix("postgresql://"));
        let Some(pairs) = url.map_or_else(|| of_pairs(text), of_url) else {
            return Err(Error::setting(
                "the connection string is not valid: write `postgres://user:password@host:port/database`, with special characters percent-encoded",
            ));
        };
        let (mut given, mut settings) = (HashMap::<_, _>::from_iter(pairs), HashMap::new());
        for (key, variable, honoured) in KEYS {
            let value = given.remove(key).or_else(|| env::var(variable).ok());
            let Some(value) = value.filter(|value| !value.is_empty()) else {
                continue;
            };
            if honoured.is_some_and(|values| !values.contains(&&*value)) {
                return Err(unusable(key, "is not supported as it is set"));
            }
            settings.insert(key, value);
        }
        match given.is_empty() {
            true => Ok(Self(settings)),
            false => Err(Error::setting(
                "the connection string is not valid: it has a setting that is not one of libpq's",
            )),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(super) fn parse<T: FromStr>(&self, key: &str) -> Result<Option<T>, Error> {
        self.get(key).map(|value| parse(key, value)).transpose()
    }

    /// A value for each host, any of which may be left empty.
    pub(super) fn list<T: FromStr>(&self, key: &str) -> Result<Vec<Option<T>>, Error> {
        let values = self.get(key).into_iter().flat_map(|it| it.split(','));
        let values = values.map(|value| Some(value.trim()).filter(|it| !it.is_empty()));
        (values.map(|value| value.map(|value| parse(key, value)).transpose())).collect()
    }

    /// The file that `key` names, or else the one at `usual` in the home folder if there is one.
    pub(super) fn file(&self, key: &str, usual: &str) -> Result<Option<Vec<u8>>, Error> {
        let usual = || Some(env::home_dir()?.join(usual)).filter(|path| path.is_file());
        let path = self.get(key).map(PathBuf::from).or_else(usual);
        let read = path.map(std::fs::read).transpose();
        read.map_err(|error| unusable(key, &format!("names a file that cannot be read: {error}")))
    }

    /// The password that is given, or else the first that the password file has for this server.
    pub(super) fn password(&self, host: &str, port: u16) -> Result<Option<String>, Error> {
        if let Some(password) = self.get("password") {
            return Ok(Some(password.to_owned()));
        }
        let file = self.file("passfile", ".pgpass")?.unwrap_or_default();
        let (login, port) = (env::var("USER").unwrap_or_default(), port.to_string());
        let user = self.get("user").unwrap_or(&login);
        let wanted = [host, &port, self.get("dbname").unwrap_or(user), user];
        Ok(String::from_utf8_lossy(&file).lines().find_map(|line| {
            let mut line = line.chars();
            let mut field = || unescape(&mut line, |it| it == ':').0;
            let matches = (wanted.iter()).all(|wanted| ["*", wanted].contains(&&*field()));
            matches.then(field)
        }))
    }
}

pub(super) fn unusable(key: &str, why: &str) -> Error {
    let variable = KEYS.iter().find(|it| it.0 == key && !it.1.is_empty());
    let variable = variable.map(|it| format!(" (or `{}`)", it.1));
    Error::setting(format!("`{key}`{} {why}", variable.unwrap_or_default()))
}

pub(super) fn invalid(key: &str) -> Error {
    unusable(key, "has a value that is not valid")
}

fn parse<T: FromStr>(key: &str, value: &str) -> Result<T, Error> {
    value.parse().map_err(|_| invalid(key))
}

/// `[user[:password]@][host[:port][,…]][/database][?key=value[&…]]`, which no URL parser takes.
fn of_url(url: &str) -> Option<Pairs> {
    // An `@` is a value's only once both the path and the query have begun.
    let login = url.split_once('@');
    let login = login.filter(|(login, _)| !(login.contains('/') && login.contains('?')));
    let (login, url) = login.unwrap_or(("", url));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (servers, database) = url.split_once('/').unwrap_or((url, ""));

    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for server in servers.split(',') {
        let (host, port) = match server.strip_prefix('[') {
            Some(server) => server.split_once(']')?,
            None => server.split_at(server.find(':').unwrap_or(server.len())),
        };
        hosts.push(host);
        ports.push(port.strip_prefix(':').unwrap_or(port));
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let parts = parts.into_iter().filter(|(_, value)| !value.is_empty());
    let query = query.split_terminator('&').map(|it| it.split_once('='));
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let decode = |pair| match pair? {
        ("ssl", "true") => Some(("sslmode".to_owned(), "require".to_owned())),
        (key, value) => decode(key).zip(decode(value)),
    };
    parts.map(Some).chain(query).map(decode).collect()
}

/// `key=value key='another value'`
fn of_pairs(mut text: &str) -> Option<Pairs> {
    let mut pairs = Vec::new();
    while !text.is_empty() {
        let (key, rest) = text.split_once('=')?;
        let quoted = rest.trim_start().strip_prefix('\'');
        let mut rest = quoted.unwrap_or(rest.trim_start()).chars();
        let value = match quoted {
            Some(_) => Some(unescape(&mut rest, |it| it == '\'')).filter(|(_, ended)| *ended)?,
            None => unescape(&mut rest, char::is_whitespace),
        };
        pairs.push((key.trim().to_owned(), value.0));
        text = rest.as_str().trim_start();
    }
    Some(pairs)
}

/// The text up to the next end that has no backslash before it, and whether there was one.
fn unescape(text: &mut Chars<'_>, is_end: fn(char) -> bool) -> (String, bool) {
    let mut value = String::new();
    while let Some(next) = text.next() {
        match next {
            '\\' => value.extend(text.next()),
            _ if is_end(next) => return (value, true),
            _ => value.push(next),
        }
    }
    (value, false)
}
