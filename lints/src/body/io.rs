//! Which calls wait for the world outside the process.

use syn::Expr;

use super::{Position, Site, Style};

pub(crate) const SLEEP: &str = "std::thread::sleep";

const FS_FUNCTIONS: &[&str] = &[
    "canonicalize",
    "copy",
    "create_dir",
    "create_dir_all",
    "exists",
    "hard_link",
    "metadata",
    "read",
    "read_dir",
    "read_link",
    "read_to_string",
    "remove_dir",
    "remove_dir_all",
    "remove_file",
    "rename",
    "set_permissions",
    "symlink_metadata",
    "write",
];

const STREAM_METHODS: &[&str] = &[
    "open",
    "create",
    "create_new",
    "connect",
    "read",
    "read_exact",
    "read_to_end",
    "read_to_string",
    "write",
    "write_all",
    "sync_all",
    "sync_data",
];

const UREQ_METHODS: &[&str] = &[
    "call",
    "send",
    "send_json",
    "send_form",
    "send_string",
    "send_empty",
];

/// Modules and types of `std`, with the members that block. tokio has a twin of each.
const STD: &[(&str, &[&str])] = &[
    ("std::fs", FS_FUNCTIONS),
    ("std::fs::File", STREAM_METHODS),
    ("std::fs::OpenOptions", &["open"]),
    ("std::net::TcpStream", STREAM_METHODS),
    ("std::net::TcpListener", &["accept"]),
    ("std::process::Command", &["output", "status"]),
    ("std::sync::mpsc::Receiver", &["recv", "recv_timeout"]),
];

/// Blocking clients, with the members that wait for the network.
const CLIENTS: &[(&str, &[&str])] = &[
    ("reqwest::blocking", &["get"]),
    ("reqwest::blocking::Client", &["send", "execute"]),
    ("ureq", UREQ_METHODS),
    ("ureq::Agent", UREQ_METHODS),
    (
        "postgres::Client",
        &[
            "connect",
            "execute",
            "batch_execute",
            "query",
            "query_one",
            "query_opt",
        ],
    ),
];

impl Site<'_> {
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
            call.call().is_some() && !call.calls(IN_PROCESS) && !is_channel && !is_lock
        };
        matches!(self.expr(), Expr::Await(_)) && self.operand().is_some_and(is_io)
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
            let mut known = STD
                .iter()
                .chain(CLIENTS)
                .filter(|(_, members)| members.contains(&name));
            let (owner, _) = known.find(|(owner, _)| belongs_to(self, owner))?;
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
    (is_builder || site.operand().is_none())
        && (written == owner || (is_shortened && is_used_as_result(site)))
}

/// Tells `std`'s `fs::read` from tokio's, whose future nobody would unwrap or drop.
fn is_used_as_result(site: Site<'_>) -> bool {
    let is_unwrapped = |next: Site<'_>| {
        matches!(next.expr(), Expr::Try(_)) || next.calls(&["unwrap", "expect", "ok"])
    };
    matches!(site.position(), Position::Statement) || site.consumers().any(is_unwrapped)
}
