//! The lint rules. Each is one file, which holds its documentation beside its check.
//!
//! A false alarm costs more than a miss. No rule knows types, so each asks for positive evidence,
//! and stays silent on code that it cannot read.

use quote::ToTokens;

use crate::analysis::{Analysis, Index, Subject};
use crate::{Features, Manifest};
use steadline_syntax::spelling::{closest, code_list};
use steadline_syntax::tree::{last_name, show};
use steadline_syntax::{Diagnostic, Level, Node, Region};

mod blocking_call;
mod classifier_feature_off;
mod client_per_item;
mod detached_task;
mod edge_drains_argument;
mod input_ignored;
pub(crate) mod nested_retry;
mod opaque_error;
mod policy_ignores_limit;
mod retried_write;
mod retry_without_backoff;
mod skip_hides_outage;
mod spawned_write;
mod stringified_error;
mod swallowed_error;
mod useless_option;

#[cfg(feature = "whole-crate")]
pub use self::nested_retry::ForeignRetry;

/// Every rule, by name.
pub static RULES: &[Rule] = &[
    blocking_call::RULE,
    classifier_feature_off::RULE,
    client_per_item::RULE,
    detached_task::RULE,
    edge_drains_argument::RULE,
    input_ignored::RULE,
    nested_retry::RULE,
    opaque_error::RULE,
    policy_ignores_limit::RULE,
    retried_write::RULE,
    retry_without_backoff::RULE,
    skip_hides_outage::RULE,
    spawned_write::RULE,
    stringified_error::RULE,
    swallowed_error::RULE,
    useless_option::RULE,
];

/// A lint rule.
pub struct Rule {
    /// Its name, as `allow` takes it.
    pub name: &'static str,
    /// Its level, unless the user sets another.
    pub level: Level,
    /// How much of the crate it needs to see.
    pub reach: Reach,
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
pub fn check(node: &Node, features: Features) -> Vec<Diagnostic> {
    let Ok(block) = syn::parse2(node.function.body.to_token_stream()) else {
        return Vec::new();
    };
    let manifest = Manifest {
        features,
        dependencies: Vec::new(),
    };
    run(&Analysis::new(&Index::of_node(node, &block, &manifest)))
}

/// The check of a rule that only the command can run, for which a macro's build makes no code.
const fn in_command(check: Check) -> Check {
    if cfg!(feature = "whole-crate") {
        check
    } else {
        |_, _| {}
    }
}

pub(crate) fn run(analysis: &Analysis<'_>) -> Vec<Diagnostic> {
    let rules = RULES
        .iter()
        .filter(|rule| analysis.index.is_whole_crate || rule.reach != Reach::Crate);
    rules
        .flat_map(|rule| {
            let mut findings = Findings {
                rule,
                found: Vec::new(),
            };
            (rule.check)(analysis, &mut findings);
            findings.found
        })
        .chain(analysis.nodes().flat_map(unknown_rules))
        .collect()
}

fn unknown_rules(subject: Subject<'_>) -> impl Iterator<Item = Diagnostic> {
    subject.allowed().iter().filter_map(move |name| {
        let written = show(name);
        let help = match Rule::meant_by(name) {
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
