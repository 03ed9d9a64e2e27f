//! Which calls wait for the world outside the process.

use syn::Expr;

use super::{Position, Site, Style};
use crate::library::{Library, STD};

pub(crate) const SLEEP: &str = "std::thread::sleep";

impl Site<'_> {
    /// Whether it comes from a library that calls another system.
    pub(crate) fn is_driver(self) -> bool {
        self.library().is_some_and(Library::is_driver)
    }

    /// Like [`Site::is_driver`], but also true of a client that cannot be named, unless that may be
    /// a connector or have an edge for a method. A macro cannot rule those out.
    pub(crate) fn may_be_driver(self) -> bool {
        let index = self.body.index;
        let is_own = |link: Self| {
            link.call()
                .is_some_and(|call| call.path.starts_with("crate::"))
        };
        match self.library() {
            Some(library) => library.is_driver(),
            None => index.is_whole_crate && !is_own(self) && !index.has_our_clients,
        }
    }

    /// Whether it is a call of a connector's client, which retries by itself.
    pub(crate) fn is_connector_call(self) -> bool {
        let is_client = |ty: &str| ty.starts_with("steadline_connectors::");
        self.calls(&["send", "commit", "read"])
            && self.builder().filter_map(Self::ty).any(is_client)
    }

    /// Whether it may reach a disk or another system, async or not.
    pub(crate) fn does_io(self) -> bool {
        // The others that block have bare names: `block_on`, `blocking_send`.
        self.awaits_io()
            || self
                .blocking_call()
                .is_some_and(|call| call != SLEEP && call.contains("::"))
    }

    /// Whether it awaits a call that may reach another system.
    pub(crate) fn awaits_io(self) -> bool {
        const IN_PROCESS: &[&str] = &[
            "sleep",
            "sleep_until",
            "yield_now",
            "tick",
            "ready",
            "pending",
            "lock",
            "acquire",
            "acquire_owned",
            "notified",
            "changed",
            "recv",
            "reserve",
            "spawn",
            "spawn_blocking",
        ];
        let is_io = |call: Self| {
            // The arguments tell a channel's `send` from a request's, and a lock from a stream.
            let is_channel = call.calls(&["send"]) && call.argument(0).is_some();
            let is_lock = call.calls(&["read", "write"]) && call.argument(0).is_none();
            let is_call = call.call().is_some() || matches!(call.expr(), Expr::Call(_));
            call.is_driver() || (is_call && !call.calls(IN_PROCESS) && !is_channel && !is_lock)
        };
        self.is_await() && self.operand().is_some_and(is_io)
    }

    /// The name of the blocking function that it calls.
    pub(crate) fn blocking_call(self) -> Option<String> {
        let call = self
            .call()
            .filter(|call| call.style != Style::Macro && self.target().is_none())?;
        let name = call.name();
        let is_tokio_bridge = self.calls_as(
            Style::Method,
            &[
                "blocking_send",
                "blocking_reject",
                "blocking_recv",
                "blocking_lock",
                "blocking_read",
                "blocking_write",
            ],
        );
        let found = if call.is(SLEEP) {
            SLEEP.to_owned()
        } else if is_tokio_bridge || name == "block_on" {
            name.to_owned()
        } else {
            // A path such as `fs::read` may be `std`'s, through an import that cannot be seen.
            let library = self.library();
            let mut owners = library.unwrap_or(STD).blocking.iter();
            let owner = owners
                .find(|(owner, members)| members.contains(&name) && belongs_to(self, owner))
                .map(|(owner, _)| *owner);
            let is_synchronous =
                |it: &&Library| it.synchronous.contains(&name) && is_used_as_result(self);
            let owner = owner.or_else(|| Some(library.filter(is_synchronous)?.name))?;
            format!("{owner}::{name}")
        };
        (!self.is_awaited()).then_some(found)
    }
}

/// Builders take many steps, so a method counts as its chain's first call or receiver does.
fn belongs_to(site: Site<'_>, owner: &str) -> bool {
    let first = site.chain().filter_map(|link| link.call()).last();
    let Some((written, _)) = first.and_then(|call| call.path.rsplit_once("::")) else {
        return false;
    };
    let is_builder = !matches!(owner, "std::fs" | "reqwest::blocking");
    let is_shortened = owner
        .strip_suffix(written)
        .is_some_and(|start| start.ends_with("::"))
        && (owner.starts_with("std::") || written.contains("blocking"));
    let is_dropped = matches!(site.position(), Position::Statement);
    (is_builder || site.operand().is_none())
        && (written == owner || (is_shortened && (is_dropped || is_used_as_result(site))))
}

/// Tells `std`'s `fs::read` from tokio's, whose future nobody would unwrap.
fn is_used_as_result(site: Site<'_>) -> bool {
    let is_unwrapped = |next: Site<'_>| next.is_unwrap() || next.calls(&["ok"]);
    let end = site.chain_end();
    let is_tested = end
        .parent()
        .is_some_and(|test| matches!(test.expr(), Expr::Match(_) | Expr::Let(_)));
    is_tested
        || (end.is_tail() && site.body.function.returns_result())
        || site.consumers().any(is_unwrapped)
}
