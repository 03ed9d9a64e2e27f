//! What the rules know about other crates. It is one table, with a file for each family.

mod http;
mod local;
mod ours;
mod retries;
mod services;
mod sql;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use self::local::STD;
use crate::Features;

/// A crate, or a family of crates with one interface. A *member* is the bare name of a function or
/// a method.
#[derive(Clone, Copy)]
pub(crate) struct Library {
    pub(crate) name: &'static str,
    /// One that ends in `_` stands for every crate whose name starts with it.
    crates: &'static [&'static str],
    /// Types that give it away even where their import cannot be seen.
    types: &'static [&'static str],
    pub(crate) protocol: Protocol,
    /// What to call a client, and the paths or the members that build one.
    pub(crate) clients: &'static [(&'static str, &'static [&'static str])],
    /// What to call an effect that a repeat doubles, and the members that have it.
    pub(crate) writes: &'static [(&'static str, &'static [&'static str])],
    /// Members that make a write safe to repeat, most by giving it a key.
    pub(crate) keys: &'static [&'static str],
    /// Modules and types, with their members that block the thread.
    pub(crate) blocking: &'static [(&'static str, &'static [&'static str])],
    /// Members that block the thread, on any of its types, unless they are awaited.
    pub(crate) synchronous: &'static [&'static str],
    /// Types that hold on to what is written until they are flushed.
    pub(crate) buffers: &'static [&'static str],
    /// Members that succeed though some of their entries failed.
    pub(crate) batches: &'static [&'static str],
    /// Members or paths whose outcome is known only after this many awaits.
    pub(crate) confirmed: &'static [(&'static str, usize)],
    /// Members or paths that succeed whatever status the server, or the program, answers with.
    pub(crate) statuses: &'static [&'static str],
    /// Members that tell a broker to forget a message.
    pub(crate) acks: &'static [&'static str],
    /// The paths that run an operation with retries.
    pub(crate) retries: &'static [&'static str],
    /// The paths that make a client retry its own calls.
    pub(crate) layers: &'static [&'static str],
    pub(crate) errors: Errors,
}

/// A library that has none of these.
const PLAIN: Library = Library {
    name: "",
    crates: &[],
    types: &[],
    protocol: Protocol::Local,
    clients: &[],
    writes: &[],
    keys: &[],
    blocking: &[],
    synchronous: &[],
    buffers: &[],
    batches: &[],
    confirmed: &[],
    statuses: &[],
    acks: &[],
    retries: &[],
    layers: &[],
    errors: Errors::Io,
};

/// What is at the other end of a library's calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// This machine.
    Local,
    Http,
    Sql,
    /// Any other service.
    Service,
    /// Steadline's own clients, which retry only what is safe and give every error a verdict.
    Ours,
}

/// What the runtime's built-in rules make of a library's errors.
#[derive(Clone, Copy)]
pub(crate) enum Errors {
    /// Each of its errors that is worth a retry has an `io::Error` among its causes.
    Io,
    /// A feature of the runtime gives them verdicts.
    Known(Integration),
    /// A lost connection is recognised, but a server that answers "busy" is not.
    Partly,
    /// None is recognised.
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) struct Integration {
    pub(crate) package: &'static str,
    /// The version that the runtime is built against.
    pub(crate) series: (u64, u64),
    pub(crate) is_on: fn(Features) -> bool,
    /// What the crate exports that involves no I/O.
    pub(crate) inert: &'static [&'static str],
}

impl Library {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        let families = [
            local::LIBRARIES,
            ours::LIBRARIES,
            http::LIBRARIES,
            sql::LIBRARIES,
            services::LIBRARIES,
            retries::LIBRARIES,
        ];
        families.into_iter().flatten()
    }

    /// The library that a resolved path leads into.
    pub(crate) fn of(path: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Library>> = LazyLock::new(|| {
            let names = |library: &'static Library| {
                let names = library.crates.iter().chain(library.types);
                names.map(move |&name| (name, library))
            };
            Library::all().flat_map(names).collect()
        });
        let first = match path.split_once(':') {
            Some(("crate", _)) => return None,
            Some((first, _)) => first,
            // A lone name in lower case is a function, and not the crate of that name.
            None => Some(path).filter(|name| name.starts_with(char::is_uppercase))?,
        };
        let family = || BY_NAME.get(&first[..=first.find('_')?]);
        BY_NAME.get(first).or_else(family).copied()
    }

    /// Whether it calls another system, and knows nothing of Steadline.
    pub(crate) fn is_driver(&self) -> bool {
        !matches!(self.protocol, Protocol::Local | Protocol::Ours)
    }

    /// Whether `path` is the error type of a library whose errors get verdicts.
    pub(crate) fn is_known_error(path: &str) -> bool {
        let is_known = |library: &Self| matches!(library.errors, Errors::Known(_));
        matches!(path, "std::io::Error" | "tokio::io::Error")
            || (path.ends_with("::Error") && Self::of(path).is_some_and(is_known))
    }
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
