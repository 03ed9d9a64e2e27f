//! What the table says about an option.

use std::fmt::Display;

use super::{OPTIONS, Opt, Value, entry, value};
use crate::{Diagnostic, Kind, Region};

/// What an option takes after `=`, besides its [`Spec::words`](field@Spec::words).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Nothing, `true` or `false`.
    Flag,
    /// `true` or `false`.
    Bool,
    /// A whole number.
    Count,
    /// A number.
    Float,
    /// A string such as `"200ms"`.
    Duration,
    /// A string such as `"50/s"`.
    Rate,
    /// Only its words.
    Word,
    /// A [`Curve`](super::Curve), or the user's function.
    Backoff,
    /// A string.
    Text,
    /// A path.
    Path,
    /// Any expression but a literal.
    Expr,
    /// A function or a closure that takes the item.
    OfItem,
    /// Nothing, which turns it on with its defaults.
    Switch,
    /// Names of rules, in parentheses.
    Rules,
}

/// What an option needs, unless it is off. Each is checked in `conflicts.rs`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need {
    Async,
    Batch,
    Bytes,
    Deadline,
    Failure,
    NoKey,
    PlainFn,
    SharedState,
    Slice,
}

/// How the runtime holds an option: in the field of `Options` that has its name or, for an edge,
/// through the method of `Overrides` that has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// As a `T`.
    Plain,
    /// As an `Option<T>`.
    Optional,
    /// As an `Option<Option<T>>`, where `off` overrides a pipeline's default.
    Switchable,
    /// In neither: the macro acts on it.
    Absent,
}

/// One option.
#[derive(Debug)]
pub struct Spec {
    /// Which option it is.
    pub opt: Opt,
    /// Its name, as written.
    pub name: &'static str,
    /// The attributes that take it. Empty for a part of another option.
    pub kinds: &'static [Kind],
    /// What it takes after `=`.
    pub shape: Shape,
    /// The bare words that it takes after `=`.
    pub words: &'static [&'static str],
    /// What it takes in parentheses. `name = 5` is short for the first of them.
    pub parts: &'static [Spec],
    /// Whether it shapes the expansion, and so cannot be a constant.
    pub(super) literal: bool,
    /// What it needs of the function, or of the other options.
    pub(crate) needs: Option<Need>,
    /// How the runtime holds it.
    pub field: Field,
    /// The type of a count in the runtime.
    pub integer: &'static str,
    /// A typical value, as written after `=`.
    pub example: &'static str,
    /// What applies when it is not set.
    pub default: &'static str,
    /// What it does, in one line.
    pub doc: &'static str,
    /// What other tools call it.
    pub(super) aliases: &'static [&'static str],
}

impl Spec {
    /// The error for `field`, such as `order.shop`, in the place of a function of `item`.
    pub fn given_a_field(&self, region: Region, item: impl Display, field: &str) -> Diagnostic {
        let borrows = self.opt == Opt::OrderBy && !field.starts_with('&') && !field.ends_with(')');
        let (name, borrow) = (self.name, if borrows { "&" } else { "" });
        Diagnostic::new(region, format!("`{name}` takes a function of the item"))
            .help(format!("write `{name} = |{item}| {borrow}{field}`"))
    }

    /// The options that an attribute takes.
    pub fn of(kind: Kind) -> impl Iterator<Item = &'static Self> {
        OPTIONS
            .iter()
            .filter(move |spec| spec.kinds.contains(&kind))
    }

    /// The option with a typical value, as in `timeout = "2s"`.
    pub fn usage(&self) -> String {
        match self.shape {
            Shape::Flag | Shape::Switch => self.name.to_owned(),
            Shape::Rules => format!("{}({})", self.name, self.example),
            _ => format!("{} = {}", self.name, self.example),
        }
    }

    pub(super) const fn new(opt: Opt, shape: Shape, example: &'static str) -> Self {
        Self {
            opt,
            name: opt.name(),
            needs: None,
            field: Field::Plain,
            integer: "u32",
            kinds: &[],
            shape,
            words: &[],
            parts: &[],
            literal: false,
            example,
            default: "none",
            doc: "",
            aliases: &[],
        }
    }

    pub(super) const fn on(self, kinds: &'static [Kind]) -> Self {
        Self { kinds, ..self }
    }

    pub(super) const fn words(self, words: &'static [&'static str]) -> Self {
        Self { words, ..self }
    }

    pub(super) const fn parts(self, parts: &'static [Self]) -> Self {
        Self { parts, ..self }
    }

    pub(super) const fn literal(self) -> Self {
        Self {
            literal: true,
            ..self
        }
    }

    pub(super) const fn needs(self, need: Need) -> Self {
        Self {
            needs: Some(need),
            ..self
        }
    }

    pub(super) const fn field(self, field: Field) -> Self {
        Self { field, ..self }
    }

    pub(super) const fn integer(self, integer: &'static str) -> Self {
        Self { integer, ..self }
    }

    pub(super) const fn default(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    pub(super) const fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    pub(super) const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// [`Spec::default`](field@Spec::default) as a value, if it is one that could be written.
    pub fn default_value(&self) -> Option<Value> {
        let tokens = format!("{} = {}", self.name, self.default).parse().ok()?;
        let mut errors = Vec::new();
        let entry = entry::split(tokens, &mut errors).into_iter().next()?;
        let value = value::parse(self, &entry, &mut errors)?;
        (!matches!(value, Value::Expr(_))).then_some(value)
    }
}
