use proc_macro2::TokenStream;

use crate::function::{Function, Returns};
use crate::options::{Settings, Spec, Value};
use crate::{Diagnostic, Kind, Opt, conflicts};

/// An annotated function, as far as it could be understood.
#[derive(Clone)]
pub struct Node {
    /// Which attribute it carries.
    pub kind: Kind,
    /// The options that are valid, on this function.
    pub options: Settings,
    /// The function itself.
    pub function: Function,
}

impl Node {
    /// Reads an attribute's arguments and the item under it, and reports every mistake in them.
    ///
    /// A bad option is left out of [`Node::options`], and a bad signature clears
    /// [`Function::supported`]. The node is `None` only if `item` is not a function with a body.
    pub fn parse(
        kind: Kind,
        arguments: TokenStream,
        item: TokenStream,
    ) -> (Option<Self>, Vec<Diagnostic>) {
        let mut errors = Vec::new();
        let options = Settings::parse(kind, arguments, &mut errors);
        let node = Function::parse(kind, item, &mut errors).map(|function| {
            let mut node = Self {
                kind,
                options,
                function,
            };
            conflicts::resolve(&mut node, &mut errors);
            node
        });
        (node, errors)
    }

    /// An option's value as written, or else its default.
    pub fn effective(&self, option: Opt) -> Option<Value> {
        let default = || self.spec(option)?.default_value();
        self.options.value(option).cloned().or_else(default)
    }

    /// Like [`Node::effective`], for a part such as the `retries` of `item_retry`.
    ///
    /// An option that is off has no parts. One that is set to a constant gives that for each part.
    pub fn effective_part(&self, option: Opt, part: Opt) -> Option<Value> {
        let parts = self.spec(option)?.parts;
        let written = match self.effective(option) {
            Some(value) if value.is_off() => return None,
            Some(Value::Group(group)) => group.value(part).cloned(),
            Some(count @ Value::Count(_)) => (parts.first()?.opt == part).then_some(count),
            Some(constant @ Value::Expr(_)) => Some(constant),
            _ => None,
        };
        written.or_else(|| self.default_part(option, part))
    }

    /// What a part is when its option is on and the part is not written.
    pub fn default_part(&self, option: Opt, part: Opt) -> Option<Value> {
        let mut parts = self.spec(option)?.parts.iter();
        parts.find(|spec| spec.opt == part)?.default_value()
    }

    /// Whether it has a pausing breaker only because it sets items aside.
    pub fn implies_breaker(&self) -> bool {
        let action = self.options.value(Opt::OnItemFailure);
        self.kind == Kind::Transform
            && action.is_some_and(|action| !action.is_word("fail"))
            && !self.options.mentions(Opt::CircuitBreaker)
    }

    /// Whether a call can end in a failure that the options would act on.
    pub fn can_fail(&self) -> bool {
        self.function.returns.may_be_result()
            || self.each_result().is_some_and(|it| it.may_be_result())
            || !self.kind.takes_items()
            || self.function.has_setup()
            || self.options.may_be_on(Opt::Timeout)
            || self.options.may_be_on(Opt::Deadline)
    }

    /// For a transform that takes batches, what it returns for each item.
    pub fn each_result(&self) -> Option<Returns> {
        let takes_batches = self.kind == Kind::Transform && self.options.mentions(Opt::Batch);
        self.function.batch_result().filter(|_| takes_batches)
    }

    fn spec(&self, option: Opt) -> Option<&'static Spec> {
        Spec::of(self.kind).find(|spec| spec.opt == option)
    }
}
