//! Finds the option that a name stands for, or explains why there is none.

use super::entry::{Entry, Form};
use super::{OPTIONS, Shape, Spec, Value, value};
use crate::spelling::{closest, code_list, list};
use crate::tree::show;
use crate::{Diagnostic, Kind, Opt};

/// Where a name is written.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Attribute(Kind),
    Group {
        name: &'static str,
        parts: &'static [Spec],
    },
}

pub(super) struct Miss {
    pub(super) error: Box<Diagnostic>,
    /// The option that was probably meant, whose absence is then not a second mistake.
    pub(super) meant: Option<Opt>,
}

/// What a name that is not an option here most likely stands for.
enum Guess {
    /// An option of this scope, misspelt or under another tool's name.
    Here(&'static Spec),
    /// One of an option's values, as in `skip` for `on_item_failure = skip`.
    Value(&'static Spec),
    /// A part, written outside its option.
    Part {
        option: &'static Spec,
        part: &'static Spec,
    },
    /// An option that this scope does not take.
    Elsewhere(&'static Spec),
}

impl Scope {
    pub(super) fn find(self, entry: &Entry) -> Result<&'static Spec, Miss> {
        let written = entry.key.to_string();
        if let Some(spec) = self.specs().find(|spec| spec.name == written) {
            return Ok(spec);
        }
        let (error, meant) = match self.guess(&written) {
            Some(Guess::Here(spec)) => (self.suggest(entry, spec), Some(spec.opt)),
            Some(Guess::Value(spec)) => {
                let help = format!("write `{} = {written}`", spec.name);
                (self.unknown(entry).help(help), Some(spec.opt))
            }
            Some(Guess::Part { option, part }) if self.takes(option) => {
                (self.belongs_inside(entry, option, part), Some(option.opt))
            }
            Some(Guess::Part { option, .. } | Guess::Elsewhere(option)) => {
                (self.misplaced(entry, option), None)
            }
            None => {
                let all = code_list(self.specs().map(|spec| spec.name), "and");
                let help = format!("{} takes {all}", self.name());
                (self.unknown(entry).help(help), None)
            }
        };
        Err(Miss {
            error: Box::new(error),
            meant,
        })
    }

    fn specs(self) -> impl Iterator<Item = &'static Spec> + Clone {
        let specs = match self {
            Self::Attribute(_) => OPTIONS,
            Self::Group { parts, .. } => parts,
        };
        specs.iter().filter(move |spec| self.takes(spec))
    }

    fn takes(self, spec: &Spec) -> bool {
        match self {
            Self::Attribute(kind) => spec.kinds.contains(&kind),
            Self::Group { .. } => spec.kinds.is_empty(),
        }
    }

    /// Tries the readings of a name from the surest to the least sure.
    fn guess(self, written: &str) -> Option<Guess> {
        let has_value = |spec: &&Spec| spec.shape == Shape::Word && spec.words.contains(&written);
        let is_node_option = |spec: &&Spec| spec.name == written && spec.kinds != [Kind::Edge];
        let part = |option: &'static Spec| {
            let part = called(written, option.parts)?;
            matches!(self, Self::Attribute(_)).then_some(Guess::Part { option, part })
        };
        (called(written, self.specs()).map(Guess::Here))
            .or_else(|| self.specs().find(has_value).map(Guess::Value))
            .or_else(|| OPTIONS.iter().find(is_node_option).map(Guess::Elsewhere))
            .or_else(|| OPTIONS.iter().find_map(part))
            .or_else(|| called(written, OPTIONS).map(Guess::Elsewhere))
            .or_else(|| resembling(written, self.specs()).map(Guess::Here))
            .or_else(|| resembling(written, OPTIONS.iter()).map(Guess::Elsewhere))
    }

    fn name(self) -> String {
        match self {
            Self::Attribute(kind) => format!("`#[{kind}]`"),
            Self::Group { name, .. } => format!("`{name}`"),
        }
    }

    fn unknown(self, entry: &Entry) -> Diagnostic {
        let message = format!("{} has no option `{}`", self.name(), entry.key);
        Diagnostic::new(entry.key.span(), message)
    }

    fn suggest(self, entry: &Entry, spec: &Spec) -> Diagnostic {
        let error = self
            .unknown(entry)
            .help(format!("did you mean `{}`?", respelt(entry, spec)));
        if counts_attempts(entry) {
            error.note("Steadline counts repeats, which is one less than attempts")
        } else {
            error
        }
    }

    fn belongs_inside(self, entry: &Entry, outer: &Spec, part: &Spec) -> Diagnostic {
        let is_shorthand = outer.shape == part.shape && outer.parts[0].opt == part.opt;
        if is_shorthand {
            return self.suggest(entry, outer);
        }
        let help = format!("write `{}({})`", outer.name, respelt(entry, part));
        self.unknown(entry)
            .note(format!("`{}` is a part of `{}`", part.name, outer.name))
            .help(help)
    }

    fn misplaced(self, entry: &Entry, spec: &Spec) -> Diagnostic {
        match self {
            Self::Attribute(kind) => not_allowed(kind, entry, spec),
            Self::Group { name, .. } if spec.kinds != [Kind::Edge] => {
                self.unknown(entry).help(format!(
                    "`{}` is an option of its own: write it beside `{name}(…)`",
                    spec.name
                ))
            }
            Self::Group { .. } => self
                .unknown(entry)
                .note(format!("`{}` is for edges", spec.name)),
        }
    }
}

/// The option that has this name, here or in another tool.
fn called(name: &str, specs: impl IntoIterator<Item = &'static Spec>) -> Option<&'static Spec> {
    specs
        .into_iter()
        .find(|spec| spec.name == name || spec.aliases.contains(&name))
}

fn resembling(
    written: &str,
    specs: impl Iterator<Item = &'static Spec> + Clone,
) -> Option<&'static Spec> {
    let names = specs.clone().map(|spec| spec.name);
    let aliases = specs.clone().flat_map(|spec| spec.aliases).copied();
    called(
        closest(written, names).or_else(|| closest(written, aliases))?,
        specs,
    )
}

/// The entry under its right name, with the user's value if that is sure to fit.
fn respelt(entry: &Entry, spec: &Spec) -> String {
    match (&entry.form, value::parse(spec, entry, &mut Vec::new())) {
        (_, Some(Value::Count(attempts))) if counts_attempts(entry) => {
            format!("{} = {}", spec.name, attempts.saturating_sub(1))
        }
        (_, Some(Value::Bool(on))) if entry.key == "unordered" => {
            format!("{} = {}", spec.name, !on)
        }
        (Form::Assigned(value), Some(_)) => format!("{} = {}", spec.name, show(value)),
        (Form::List(_), _) if !spec.parts.is_empty() => format!("{}(…)", spec.name),
        _ => spec.usage(),
    }
}

fn counts_attempts(entry: &Entry) -> bool {
    ["attempts", "max_attempts", "tries"]
        .iter()
        .any(|name| entry.key == name)
}

fn not_allowed(kind: Kind, entry: &Entry, spec: &Spec) -> Diagnostic {
    const RETRY_THE_READ: &str = "retry the one call that fails, in a function of its own:\n\
        #[edge(idempotent = true)]\n\
        async fn fetch_page(client: &Client, page: u32) -> Result<Page, Error> { … }";
    const RETRY_THE_WRITE: &str = "retry the one call that fails, in a function of its own:\n\
        #[edge(idempotent = false)] // or `true`, if writing twice is harmless\n\
        async fn insert(db: &Db, rows: &[Row]) -> Result<(), Error> { … }";

    let message = format!("`{}` is not allowed on {}", entry.key, kind.with_article());
    let error = Diagnostic::new(entry.key.span(), message);
    let at_edge = |help| match kind {
        Kind::Source => error.clone().help(format!("{help}{RETRY_THE_READ}")),
        _ => error.clone().help(format!("{help}{RETRY_THE_WRITE}")),
    };
    match (spec.opt, kind) {
        (Opt::ItemRetry | Opt::NodeRestart | Opt::CircuitBreaker, Kind::Source | Kind::Sink) => {
            let (risk, setup) = match kind {
                Kind::Source => (
                    "send the same items twice",
                    "a failure before the first item",
                ),
                _ => (
                    "lose items or write them twice",
                    "opening a `#[setup]` resource",
                ),
            };
            at_edge("")
                .note(format!(
                    "a {kind}'s input can be read only once, so running it again could {risk}"
                ))
                .note(format!(
                    "the connectors in `steadline-connectors` retry their own calls, and \
                     `node_retry = 3` covers {setup}"
                ))
        }
        (Opt::ItemRetry | Opt::NodeRestart | Opt::CircuitBreaker, Kind::Aggregate | Kind::Join) => error
            .note(format!(
                "{}'s input can be read only once, and what it holds would be lost or counted twice",
                kind.with_article()
            ))
            .note("`node_retry = 3` covers opening a `#[setup]` resource")
            .help(format!(
                "make the call that fails in a `#[transform]` before or after the {kind}, or in an \
                 `#[edge]` function"
            )),
        (Opt::Timeout | Opt::Idempotent | Opt::Deadline | Opt::Using, Kind::Source | Kind::Sink) => {
            at_edge("set it on an edge, and ").note(format!(
                "a {kind} is never cut off or run again once data has flowed"
            ))
        }
        (Opt::CircuitBreaker | Opt::RateLimit, Kind::Edge) => error
            .note(
                "a breaker or a limiter outlives one call, so it lives in a value that calls share",
            )
            .help("build that value once, and name it with `using = self.edge`"),
        (Opt::Blocking, Kind::Source) => error
            .note("a source that is a plain `fn` already has a thread of its own")
            .help("remove `blocking`, and send with `out.blocking_send(item)`"),
        (Opt::Remember, Kind::Sink) => error
            .note("a sink has no result to remember")
            .help("for a write that must not be made twice, write `idempotent = false`"),
        (Opt::Batch, Kind::Source) => error
            .note("only a transform or a sink gathers its own batches")
            .help("put `.batch(size, linger)` between two nodes of the pipeline"),
        (opt, _) => {
            let name = opt.name();
            let rows = OPTIONS.iter().filter(|spec| spec.opt == opt);
            let kinds = list(
                rows.flat_map(|spec| spec.kinds)
                    .map(|kind| kind.with_article()),
                "or",
            );
            error
                .note(format!("`{name}` is for {kinds}"))
                .help("remove it")
        }
    }
}
