//! The lint rules. Each is one file, which holds its documentation beside its check.
//!
//! A false alarm costs more than a miss. No rule knows types, so each asks for positive evidence,
//! and stays silent on code that it cannot read.

use quote::ToTokens;

use crate::analysis::{Analysis, Index, Subject, Tracer};
use crate::body::Site;
use crate::{Features, Manifest};
use steadline_syntax::spelling::{closest, code_list};
use steadline_syntax::tree::{last_name, show};
use steadline_syntax::{Diagnostic, Level, Node, Region};

mod blocking_call;
mod classifier_feature_off;
mod client_per_item;
mod detached_task;
mod dropped_mark;
mod early_ack;
mod edge_drains_argument;
mod fresh_key;
mod input_ignored;
mod lost_change;
mod nested_retry;
mod opaque_error;
mod panicking_call;
mod policy_ignores_limit;
mod retried_write;
mod retry_without_backoff;
mod spawned_write;
mod stringified_error;
mod swallowed_error;
mod truncated_source;
mod unchecked_result;
mod unchecked_status;
mod unclassified_error;
mod unfinished_write;
mod unordered_resume;
mod useless_option;
mod write_not_last;

/// Every rule, by name.
pub static RULES: &[Rule] = &[
    blocking_call::RULE,
    classifier_feature_off::RULE,
    client_per_item::RULE,
    detached_task::RULE,
    dropped_mark::RULE,
    early_ack::RULE,
    edge_drains_argument::RULE,
    fresh_key::RULE,
    input_ignored::RULE,
    lost_change::RULE,
    nested_retry::RULE,
    opaque_error::RULE,
    panicking_call::RULE,
    policy_ignores_limit::RULE,
    retried_write::RULE,
    retry_without_backoff::RULE,
    spawned_write::RULE,
    stringified_error::RULE,
    swallowed_error::RULE,
    truncated_source::RULE,
    unchecked_result::RULE,
    unchecked_status::RULE,
    unclassified_error::RULE,
    unfinished_write::RULE,
    unordered_resume::RULE,
    useless_option::RULE,
    write_not_last::RULE,
];

/// A lint rule.
pub struct Rule {
    /// Its name, as `allow` takes it.
    pub name: &'static str,
    /// Its level, unless the user sets another.
    pub level: Level,
    /// How much of the crate it needs to see.
    pub reach: Reach,
    /// Whether `cargo steadline audit` runs it on code that has no nodes.
    pub audits: bool,
    /// What it finds, in one line.
    pub summary: &'static str,
    /// Why that is a mistake, and what it leaves alone, in Markdown.
    pub explanation: &'static str,
    /// Code that it reports.
    pub bad: &'static str,
    /// The same code, put right.
    pub good: &'static str,
    /// What `--fix` does about it.
    pub fix: Option<&'static str>,
    check: Check,
}

type Check = fn(&Analysis<'_>, &mut Findings);

/// How much of a crate a rule needs to see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The annotated function is enough, so the macros run it.
    Function,
    /// The macros run it, and the command also follows calls into the crate's other functions.
    Helpers,
    /// Only the command can run it.
    Crate,
}

impl Rule {
    /// The rule that a name in `allow(…)` stands for, even if it is misspelt.
    pub(crate) fn meant_by(name: &syn::Path) -> Option<&'static str> {
        closest(last_name(&show(name)), RULES.iter().map(|rule| rule.name))
    }

    /// The rule with this name.
    ///
    /// # Errors
    ///
    /// A sentence that says there is none, and which one may have been meant.
    pub fn named(name: &str) -> Result<&'static Self, String> {
        RULES.iter().find(|rule| rule.name == name).ok_or_else(|| {
            let guess = closest(name, RULES.iter().map(|rule| rule.name));
            let guess = guess.map(|guess| format!("; did you mean `{guess}`?"));
            format!(
                "there is no rule called `{name}`{}",
                guess.unwrap_or_default()
            )
        })
    }
}

/// Runs the rules on one function, as a macro sees it. A body that does not parse gives nothing.
pub fn check(node: &Node, features: Features, around: &[syn::Item]) -> Vec<Diagnostic> {
    let Ok(block) = syn::parse2(node.function.body.to_token_stream()) else {
        return Vec::new();
    };
    let manifest = Manifest {
        features,
        dependencies: Vec::new(),
    };
    check_nodes(&Analysis::new(&Index::of_node(
        node, &block, around, &manifest,
    )))
}

/// Runs every rule that can run on what `analysis` sees, and checks the names in each `allow`.
pub(crate) fn check_nodes(analysis: &Analysis<'_>) -> Vec<Diagnostic> {
    let mut found = run(analysis, |rule| {
        analysis.index.is_whole_crate || rule.reach != Reach::Crate
    });
    found.extend(analysis.nodes().flat_map(unknown_rules));
    found
}

pub(crate) fn run(analysis: &Analysis<'_>, chosen: impl Fn(&Rule) -> bool) -> Vec<Diagnostic> {
    let check = |rule: &'static Rule| {
        let mut findings = Findings {
            rule,
            found: Vec::new(),
        };
        (rule.check)(analysis, &mut findings);
        findings.found
    };
    RULES
        .iter()
        .filter(|rule| chosen(rule))
        .flat_map(check)
        .collect()
}

/// Rules that the runtime has made needless. An `allow` or a level may still name one.
pub(crate) const RETIRED: &[&str] = &["skip_hides_outage"];

fn unknown_rules(subject: Subject<'_>) -> impl Iterator<Item = Diagnostic> {
    subject.allowed().iter().filter_map(move |name| {
        let written = show(name);
        let help = match Rule::meant_by(name) {
            _ if RETIRED.contains(&written.as_str()) => return None,
            Some(meant) if meant == written => return None,
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!(
                "the rules are {}",
                code_list(RULES.iter().map(|rule| rule.name), "and")
            ),
        };
        let message = format!("there is no rule called `{written}`");
        Some(Diagnostic {
            file: subject.body.function.file,
            ..Diagnostic::new(Region::of(name), message).help(help)
        })
    })
}

/// What one rule has found.
struct Findings {
    rule: &'static Rule,
    found: Vec<Diagnostic>,
}

impl Findings {
    /// Reports what `detect` finds in the nodes that `applies` picks and in their helpers, or in
    /// each function of an audit.
    fn search<'a>(
        &mut self,
        analysis: &'a Analysis<'_>,
        applies: impl Fn(Subject<'a>) -> bool,
        detect: impl Fn(Site<'a>) -> Option<Diagnostic>,
    ) {
        self.audit(analysis, &detect);
        let tracer = Tracer::new(analysis, detect);
        for subject in analysis.nodes().filter(|subject| applies(*subject)) {
            tracer
                .in_node(subject)
                .for_each(|trace| self.add(subject, trace.located()));
        }
    }

    /// Reports what `detect` finds in each function of an audit.
    fn audit<'a>(
        &mut self,
        analysis: &'a Analysis<'_>,
        detect: impl Fn(Site<'a>) -> Option<Diagnostic>,
    ) {
        for body in analysis.audited() {
            for diagnostic in body.steps().filter_map(&detect) {
                self.add_to_crate(body.function.file, diagnostic);
            }
        }
    }

    /// Reports a mistake in a node, unless the node allows it.
    fn add(&mut self, subject: Subject<'_>, diagnostic: Diagnostic) {
        self.add_for(subject, subject.body.function.file, diagnostic);
    }

    /// Like [`Findings::add`], for a mistake that a node suffers from and that is in `file`.
    fn add_for(&mut self, subject: Subject<'_>, file: usize, diagnostic: Diagnostic) {
        let (rule, kind) = (self.rule.name, subject.node.kind);
        if !subject.allows(rule) {
            let allow = format!("if this is intended, add `allow({rule})` to `#[{kind}(…)]`");
            self.push(file, allow, diagnostic);
        }
    }

    /// Reports a mistake that belongs to no node.
    fn add_to_crate(&mut self, file: usize, diagnostic: Diagnostic) {
        let allow = format!(
            "if this is intended, set `{} = \"allow\"` under `[package.metadata.steadline]`",
            self.rule.name
        );
        self.push(file, allow, diagnostic);
    }

    fn push(&mut self, file: usize, allow: String, diagnostic: Diagnostic) {
        let Rule { name, level, .. } = *self.rule;
        self.found.push(Diagnostic {
            level,
            rule: Some(name),
            file,
            allow: Some(allow),
            ..diagnostic
        });
    }
}
