//! What a function does when a call fails, if it does not pass the error on with `?`.

use steadline_syntax::tree::show;
use syn::{Expr, Pat};

use super::{Position, Site};

pub(crate) enum Handler<'a> {
    /// The `Result` is dropped, as by `let _ =`.
    Dropped,
    /// Another value takes its place, as with `.ok()` or `.unwrap_or_default()`.
    Replaced(Site<'a>),
    /// The loop ends, as with `while let Ok(…)`.
    EndsLoop,
    /// These statements run, whatever the error is. There may be none.
    Runs {
        steps: Vec<Site<'a>>,
        /// Whether other arms deal with some of the errors first.
        is_fallback: bool,
    },
}

impl Handler<'_> {
    /// Whether no error gets past it, to a later use of the result.
    fn leaves(&self) -> bool {
        let Self::Runs {
            steps,
            is_fallback: false,
        } = self
        else {
            return false;
        };
        let jumps = |it: &Site<'_>| {
            matches!(
                it.expr(),
                Expr::Break(_) | Expr::Continue(_) | Expr::Return(_)
            )
        };
        steps.last().is_some_and(jumps)
    }
}

impl<'a> Site<'a> {
    pub(crate) fn handlers(self) -> Vec<Handler<'a>> {
        let mut results = self.results();
        results.retain(|it| !it.is_logged());
        results.sort_by_key(|it| it.id);
        let mut handlers = Vec::new();
        for result in results {
            // A result that is looked at, and then passed on as well, is not handled there.
            let Some(handler) = result.handler() else {
                return Vec::new();
            };
            let is_last = handler.leaves();
            handlers.push(handler);
            if is_last {
                break;
            }
        }
        handlers
    }

    fn handler(self) -> Option<Handler<'a>> {
        let runs = |steps| {
            Some(Handler::Runs {
                steps,
                is_fallback: false,
            })
        };
        let (patterns, parent) = (self.patterns(), self.parent());
        if let Position::Let(pattern) = self.position()
            && has_variant(pattern, "Ok")
        {
            return runs(self.following().take(1).collect());
        }
        // A bare statement shows that the call returns no `Result`, or else rustc has warned.
        if self.is_discarded() {
            return (!matches!(self.position(), Position::Statement)).then_some(Handler::Dropped);
        }
        let test = parent?;
        let on_success = match (test.expr(), test.name()) {
            (Expr::Match(arms), _) => {
                let has_ok = patterns.iter().any(|it| has_variant(it, "Ok"));
                let is_rest =
                    |it: &Pat| takes_any_error(it) || (has_ok && matches!(it, Pat::Wild(_)));
                let rest = patterns.iter().position(|it| is_rest(it))?;
                // An arm for something that is missing leaves every passing error to the last.
                let is_for_some_errors =
                    |it: &&Pat| has_variant(it, "Err") && !show(it).contains("NotFound");
                return Some(Handler::Runs {
                    steps: test.child(&arms.arms[rest].body).into_iter().collect(),
                    is_fallback: patterns[..rest].iter().any(is_for_some_errors),
                });
            }
            (Expr::Let(test), _) if has_variant(&test.pat, "Ok") => true,
            (Expr::Let(test), _) if takes_any_error(&test.pat) => false,
            (_, "is_ok") => true,
            (_, "is_err") => false,
            (_, "ok" | "unwrap_or" | "unwrap_or_default") => return Some(Handler::Replaced(test)),
            (_, "unwrap_or_else") => return runs(test.arguments().collect()),
            _ => return None,
        };
        let branch = test.parent()?;
        if matches!(branch.expr(), Expr::While(_)) {
            return on_success.then_some(Handler::EndsLoop);
        }
        let (then, otherwise) = branch.branches()?;
        runs(if on_success {
            otherwise.into_iter().collect()
        } else {
            then
        })
    }
}

/// Whether `name(…)` is anywhere in the pattern, as `Ok` is in `Some(Ok(line))`.
pub(super) fn has_variant(pattern: &Pat, name: &str) -> bool {
    match pattern {
        Pat::Guard(guarded) => has_variant(&guarded.pat, name),
        Pat::Or(choice) => choice.cases.iter().any(|case| has_variant(case, name)),
        Pat::TupleStruct(it) => {
            it.path.is_ident(name) || it.elems.iter().any(|inner| has_variant(inner, name))
        }
        _ => false,
    }
}

fn takes_any_error(pattern: &Pat) -> bool {
    match pattern {
        Pat::Or(choice) => choice.cases.iter().any(takes_any_error),
        Pat::TupleStruct(it) if it.path.is_ident("Err") => match it.elems.first() {
            Some(Pat::Ident(name)) => !name.ident.to_string().starts_with(char::is_uppercase),
            inner => matches!(inner, Some(Pat::Wild(_) | Pat::Rest(_))),
        },
        Pat::TupleStruct(it) => it.elems.iter().any(takes_any_error),
        _ => false,
    }
}
