use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject, Tracer};
use crate::body::{Position, Site, Style};
use crate::{Edit, Kind, Level};

pub(super) const RULE: Rule = Rule {
    name: "blocking_call",
    level: Level::Warning,
    reach: Reach::Helpers,
    summary: "A call that blocks the thread, in an async node or edge.",
    explanation: "\
All of a node's calls in flight are polled by one task. While one of them blocks, the others stand
still, no timeout can fire, and other tasks lose a worker thread.

The rule knows `thread::sleep`, `std::fs`, `std::net`, `std::process`, `block_on`, tokio's
`blocking_*` methods, and the blocking clients of reqwest, ureq and postgres. It does not look
inside a closure that is handed to `spawn_blocking`, `block_in_place` or a thread.",
    bad: r#"#[transform]
async fn load(path: &Path) -> io::Result<String> {
    std::fs::read_to_string(path)
}"#,
    good: r#"#[transform(blocking)]
fn load(path: &Path) -> io::Result<String> {
    std::fs::read_to_string(path)
}"#,
    fix: Some("Turns `thread::sleep` into tokio's, unless the body may hold a guard across it."),
    check,
};

const SLEEP: &str = "std::thread::sleep";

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
    (
        "ureq",
        &[
            "call",
            "send",
            "send_json",
            "send_form",
            "send_string",
            "send_empty",
        ],
    ),
    (
        "ureq::Agent",
        &[
            "call",
            "send",
            "send_json",
            "send_form",
            "send_string",
            "send_empty",
        ],
    ),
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

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let tracer = Tracer::new(analysis, blocking_call);
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.function.is_async())
    {
        // `File::create(path)?.write_all(bytes)` is one mistake.
        let is_first = |site: Site<'_>| site.chain().skip(1).all(|link| tracer.at(link).is_none());
        for trace in tracer.in_node(subject).filter(|trace| is_first(trace.site)) {
            let message = format!(
                "`{}` blocks the thread that runs the async `{}`",
                trace.what,
                subject.name()
            );
            let diagnostic = (trace.diagnostic(message))
                .note("while it blocks, the other calls in flight stand still and no timeout can fire")
                .help(advice(&trace.what, subject.node.kind))
                .fix(async_sleep(subject, trace.site).into_iter().flatten());
            findings.add(subject, diagnostic);
        }
    }
}

/// The name of the blocking function that `site` calls.
pub(super) fn blocking_call(site: Site<'_>) -> Option<String> {
    let call = site
        .call()
        .filter(|call| call.style != Style::Macro && site.target().is_none())?;
    let name = call.name();
    let is_tokio_bridge = site.calls_as(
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
        let (owner, _) = known.find(|(owner, _)| belongs_to(site, owner))?;
        format!("{owner}::{name}")
    };
    (!site.is_awaited()).then_some(found)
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

fn advice(call: &str, kind: Kind) -> String {
    let direct = match (call.strip_prefix("std::"), call.strip_prefix("blocking_")) {
        _ if call == SLEEP => return "write `tokio::time::sleep(duration).await`".to_owned(),
        _ if call == "block_on" => return "`.await` the future instead".to_owned(),
        (_, Some(method)) => return format!("call `{method}` and `.await` it"),
        (Some(rest), _) => format!("use `tokio::{}`", rest.split("::").next().unwrap_or(rest)),
        _ => "use an async client".to_owned(),
    };
    match kind {
        Kind::Transform | Kind::Sink => {
            format!("{direct}, or make this a plain `fn` with the option `blocking`")
        }
        Kind::Source => {
            format!("{direct}, or make this a plain `fn`, which gets a thread of its own")
        }
        Kind::Edge => format!("{direct}, or move the call into `tokio::task::spawn_blocking`"),
    }
}

fn async_sleep(subject: Subject<'_>, site: Site<'_>) -> Option<[Edit; 2]> {
    // Each of these gives something that is not `Send`, and so must not live across an await.
    const GUARDS: &[&str] = &[
        "lock",
        "read",
        "write",
        "borrow",
        "borrow_mut",
        "enter",
        "entered",
        "rng",
        "thread_rng",
    ];
    let Expr::Call(call) = site.expr() else {
        return None;
    };
    let tokio = &subject.body.index.manifest.dependency("tokio")?.name;
    let may_hold_guard = (subject.body.sites()).any(|site| {
        site.calls(GUARDS) || site.call().is_some_and(|call| call.is("std::rc::Rc::new"))
    });
    let can_await = !site
        .ancestors()
        .any(|outer| matches!(outer.expr(), Expr::Closure(_) | Expr::Macro(_)));
    (site.call()?.is(SLEEP) && can_await && !may_hold_guard).then(|| {
        [
            Edit::Replace(site.region(), format!("{tokio}::time::sleep")),
            Edit::Append(call.paren_token.span.close(), ".await".to_owned()),
        ]
    })
}
