//! What may be written inside an attribute, and what was.
//!
//! [`OPTIONS`] is the only list of options: parsing, messages, expansion and completion all read
//! it. This module checks the shape of a value. Its range is left to the runtime, which applies one
//! check to literals, constants and run-time values alike.

mod backoff;
mod computed;
mod entry;
mod lookup;
#[cfg(feature = "outside")]
pub mod outside;
mod spec;
mod table;
mod units;
mod value;
mod verdict;

use std::time::Duration;

use proc_macro2::{Span, TokenStream};

pub use self::backoff::{Backoff, Curve};
use self::lookup::Scope;
pub(crate) use self::spec::Need;
pub use self::spec::{Field, Shape, Spec};
pub use self::table::{AUTO_MAX, OPTIONS, Opt};
pub use self::verdict::{VERDICTS, verdict};
use crate::{Diagnostic, Kind, Region};

/// The valid settings of an attribute or of a group, in the order written.
#[derive(Clone, Default)]
pub struct Settings {
    valid: Vec<Setting>,
    mentioned: Vec<Opt>,
}

/// One option and its value.
#[derive(Clone)]
pub struct Setting {
    /// The option's row in the table.
    pub spec: &'static Spec,
    /// Where its name is written; for a positional argument, where its value is.
    pub key: Span,
    /// Its value.
    pub value: Value,
    /// Where its value is written; for a bare flag, where its name is.
    pub value_region: Region,
}

/// The value of a setting.
#[derive(Clone)]
pub enum Value {
    /// The name alone, as in `blocking`.
    Flag,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Count(u32),
    /// A finite number that is not negative.
    Float(f64),
    /// A string such as `"1m30s"`. Its nanoseconds fit a `u64`.
    Duration(Duration),
    /// A string such as `"50/s"`.
    Rate {
        /// How many calls.
        count: u32,
        /// In how long.
        per: Duration,
    },
    /// One of [`Spec::words`](field@Spec::words).
    Word(&'static str),
    /// `auto`, with its [`max`](AUTO_MAX) if that is given.
    Auto(Settings),
    /// A built-in backoff.
    Backoff(Backoff),
    /// A string.
    Text(String),
    /// Anything that only the compiler can evaluate: a constant, a path, a function.
    Expr(Box<syn::Expr>),
    /// The rules named by `allow`. Whether they exist is for the lints to say.
    Rules(Vec<syn::Path>),
    /// Some of [`Spec::parts`](field@Spec::parts), as in `item_retry(retries = 5)`.
    Group(Settings),
}

impl Settings {
    pub(crate) fn parse(kind: Kind, tokens: TokenStream, errors: &mut Vec<Diagnostic>) -> Self {
        Self::parse_in(Scope::Attribute(kind), tokens, errors)
    }

    fn parse_in(scope: Scope, tokens: TokenStream, errors: &mut Vec<Diagnostic>) -> Self {
        let mut settings = Self::default();
        for entry in entry::split(tokens, errors) {
            match scope.find(&entry) {
                Ok(spec) => settings.add(spec, &entry, errors),
                Err(miss) => {
                    settings.mentioned.extend(miss.meant);
                    errors.push(*miss.error);
                }
            }
        }
        settings
    }

    fn add(&mut self, spec: &'static Spec, entry: &entry::Entry, errors: &mut Vec<Diagnostic>) {
        self.mentioned.push(spec.opt);
        if self.get(spec.opt).is_some() {
            let help = if spec.parts.is_empty() && spec.shape != Shape::Rules {
                "keep one of them".to_owned()
            } else {
                format!("put everything in one `{}(…)`", spec.name)
            };
            let message = format!("`{}` is set twice", spec.name);
            errors.push(Diagnostic::new(entry.region(), message).help(help));
        } else if let Some(value) = value::parse(spec, entry, errors) {
            let (key, value_region) = (entry.key.span(), entry.value_region());
            self.valid.push(Setting {
                spec,
                key,
                value,
                value_region,
            });
        }
    }

    /// Every valid setting.
    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.valid.iter()
    }

    /// The setting with this name.
    pub fn get(&self, opt: Opt) -> Option<&Setting> {
        self.iter().find(|setting| setting.spec.opt == opt)
    }

    /// The value of the setting with this name.
    pub fn value(&self, opt: Opt) -> Option<&Value> {
        self.get(opt).map(|setting| &setting.value)
    }

    /// Whether the option is set, and not to `off` or `false`.
    pub fn is_on(&self, opt: Opt) -> bool {
        self.value(opt).is_some_and(|value| !value.is_off())
    }

    /// Whether the user tried to set the option, even if it was misspelt or dropped.
    pub fn mentions(&self, opt: Opt) -> bool {
        self.mentioned.contains(&opt)
    }

    /// Like [`Settings::is_on`], but also true if the option was dropped for a mistake.
    pub(crate) fn may_be_on(&self, opt: Opt) -> bool {
        self.mentions(opt) && !self.value(opt).is_some_and(Value::is_off)
    }

    /// Replaces each expression that `evaluate` knows the value of.
    pub fn fold(&mut self, evaluate: &impl Fn(&syn::Expr) -> Option<Value>) {
        for setting in &mut self.valid {
            match &mut setting.value {
                Value::Group(parts)
                | Value::Auto(parts)
                | Value::Backoff(Backoff { parts, .. }) => parts.fold(evaluate),
                Value::Expr(expr) => {
                    if let Some(value) = evaluate(expr) {
                        setting.value = value;
                    }
                }
                _ => {}
            }
        }
    }

    pub(crate) fn remove(&mut self, opt: Opt) {
        self.valid.retain(|setting| setting.spec.opt != opt);
    }
}

impl Setting {
    /// Where the name and the value are written.
    pub fn region(&self) -> Region {
        Region::from(self.key).to(self.value_region)
    }
}

impl Value {
    /// Whether this is the given word.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(self, Self::Word(written) if *written == word)
    }

    /// The number, if this is one.
    pub fn count(&self) -> Option<u32> {
        match self {
            Self::Count(count) => Some(*count),
            _ => None,
        }
    }

    /// The duration, if this is one.
    pub fn duration(&self) -> Option<Duration> {
        match self {
            Self::Duration(duration) => Some(*duration),
            _ => None,
        }
    }

    /// The number, if this is one that need not be whole.
    pub fn float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// Whether this is `off` or `false`.
    pub fn is_off(&self) -> bool {
        self.is_word("off") || matches!(self, Self::Bool(false))
    }
}
