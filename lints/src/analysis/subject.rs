//! Questions about a node that several rules ask.

use super::{FunctionId, TypeDefinition};
use crate::Rule;
use crate::body::{Body, Site};
use crate::library::Library;
use steadline_syntax::function::Returns;
use steadline_syntax::options::Value;
use steadline_syntax::tree::{arguments_of, bare_type};
use steadline_syntax::{Kind, Node, Opt};
use syn::{Item, Type};

/// An annotated function, with its body.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) id: FunctionId,
    pub(crate) node: &'a Node,
    pub(crate) body: &'a Body<'a>,
}

impl<'a> Subject<'a> {
    pub(crate) fn name(self) -> &'a syn::Ident {
        &self.node.function.sig.ident
    }

    pub(crate) fn allows(self, rule: &str) -> bool {
        let mut allowed = self.allowed().iter().filter_map(Rule::meant_by);
        allowed.any(|meant| meant == rule)
    }

    /// The names in its `allow(…)`.
    pub(crate) fn allowed(self) -> &'a [syn::Path] {
        match self.node.options.value(Opt::Allow) {
            Some(Value::Rules(rules)) => rules,
            _ => &[],
        }
    }

    /// Whether item retry, or an edge's own retry, may run the body again.
    pub(crate) fn is_retried(self) -> bool {
        let option = match self.node.kind {
            Kind::Transform => Opt::ItemRetry,
            Kind::Edge => Opt::Retries,
            Kind::Source | Kind::Sink | Kind::Aggregate | Kind::Join => return false,
        };
        let was_dropped =
            self.node.options.mentions(option) && self.node.options.get(option).is_none();
        self.node.can_fail() && !was_dropped && self.attempts() != Some(1)
    }

    /// How many times retries may run the body for one item, if that is known.
    pub(crate) fn attempts(self) -> Option<u64> {
        let retries = match self.node.kind {
            Kind::Edge => self.node.effective(Opt::Retries),
            _ => self.node.effective_part(Opt::ItemRetry, Opt::Retries),
        };
        retries
            .map_or(Some(0), |retries| retries.count())
            .map(|retries| u64::from(retries) + 1)
    }

    /// Whether a retry or a restart may run the body again.
    pub(crate) fn is_repeated(self) -> bool {
        self.is_retried() || self.node.options.is_on(Opt::NodeRestart)
    }

    /// Whether it matters what the built-in rules make of the errors that the body returns.
    pub(crate) fn relies_on_verdicts(self) -> bool {
        let options = &self.node.options;
        let acts_on_them = match self.node.kind {
            Kind::Source => options.is_on(Opt::NodeRetry),
            Kind::Sink | Kind::Aggregate | Kind::Join => options
                .value(Opt::OnItemFailure)
                .is_some_and(|action| !action.is_word("fail")),
            Kind::Transform | Kind::Edge => {
                self.is_retried()
                    || options.is_on(Opt::CircuitBreaker)
                    || self.node.implies_breaker()
            }
        };
        acts_on_them && !options.mentions(Opt::Classifier) && !options.mentions(Opt::Policy)
    }

    /// Whether it says `idempotent = false`.
    pub(crate) fn is_declared_write(self) -> bool {
        self.node
            .options
            .value(Opt::Idempotent)
            .is_some_and(Value::is_off)
    }

    /// Whether the user asked for retries or a breaker, and did not just get the default.
    pub(crate) fn asks_for_retries(self) -> bool {
        let options = &self.node.options;
        self.node.kind == Kind::Edge
            || options.is_on(Opt::ItemRetry)
            || options.is_on(Opt::CircuitBreaker)
    }

    /// The path of the type that it fails with.
    pub(crate) fn error_type(self) -> Option<String> {
        let (index, scope) = (self.body.index, self.body.function.scope);
        match &self.node.function.returns {
            Returns::Result {
                error: Some(error), ..
            } => index.type_path(scope, error),
            Returns::Result { ty, .. } | Returns::Plain(ty) => {
                let Type::Path(alias) = bare_type(ty) else {
                    return None;
                };
                let path = index.resolve(scope, &alias.path);
                // A library's own alias, such as `QueryResult<T>`, stands for its error.
                if Library::of(&path).is_some() && path.ends_with("Result") {
                    return Some(path);
                }
                let &TypeDefinition {
                    item: Item::Type(alias),
                    scope,
                    ..
                } = index.types.get(&path)?
                else {
                    return None;
                };
                // `type Result<T, E = Error>` names the error as a default.
                let default = alias
                    .generics
                    .type_params()
                    .nth(1)
                    .and_then(|error| error.default.as_ref());
                index.type_path(
                    scope,
                    default
                        .map(|(_, ty)| ty)
                        .or(arguments_of(&alias.ty, "Result")?.get(1).copied())?,
                )
            }
        }
    }

    /// Whether the body seems to depend on something that can be down.
    pub(crate) fn calls_out(self) -> bool {
        self.body.steps().any(Site::does_io)
    }
}
