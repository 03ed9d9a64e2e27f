//! The built-in backoffs, which are written like calls.

use proc_macro2::Ident;
use quote::quote;
use syn::{Expr, ExprCall};

use super::lookup::Scope;
use super::{Settings, Shape, Spec, Value};
use crate::spelling::closest;
use crate::tree::bare_expr;
use crate::{Diagnostic, Opt, Region};

/// A built-in backoff.
#[derive(Clone)]
pub struct Backoff {
    /// How the wait grows.
    pub curve: Curve,
    /// Its arguments, named as in [`Curve::parts`]. The first of those is always present.
    pub parts: Settings,
}

/// How the wait grows from one repeat to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curve {
    /// `exponential(base, factor = 2.0, max = …)`
    Exponential,
    /// `linear(step, max = …)`
    Linear,
    /// `constant(delay)`
    Constant,
    /// `none`
    None,
}

const MAX: Spec = Spec::new(Opt::Max, Shape::Duration, r#""30s""#)
    .default("30 s, or ten times the first wait if that is longer")
    .doc("The longest wait, before jitter.")
    .aliases(&["max_delay", "cap", "max_interval"]);
const EXPONENTIAL: &[Spec] = &[
    Spec::new(Opt::Base, Shape::Duration, r#""200ms""#)
        .doc("The first wait.")
        .aliases(&["min", "min_delay", "initial"]),
    Spec::new(Opt::Factor, Shape::Float, "2.0")
        .default("2.0")
        .doc("How many times longer each wait is than the last.")
        .aliases(&["multiplier"]),
    MAX,
];
const LINEAR: &[Spec] = &[
    Spec::new(Opt::Step, Shape::Duration, r#""200ms""#)
        .doc("The first wait, and what each repeat adds."),
    MAX,
];
const CONSTANT: &[Spec] =
    &[Spec::new(Opt::Delay, Shape::Duration, r#""200ms""#).doc("Every wait.")];

impl Curve {
    /// Every curve.
    pub const ALL: &[Self] = &[Self::Exponential, Self::Linear, Self::Constant, Self::None];

    /// Its name, as written.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Exponential => "exponential",
            Self::Linear => "linear",
            Self::Constant => "constant",
            Self::None => "none",
        }
    }

    /// Its arguments. The first is required, and may be written without its name.
    pub const fn parts(self) -> &'static [Spec] {
        match self {
            Self::Exponential => EXPONENTIAL,
            Self::Linear => LINEAR,
            Self::Constant => CONSTANT,
            Self::None => &[],
        }
    }

    fn usage(self) -> String {
        match self.parts() {
            [] => self.name().to_owned(),
            [only] => format!("{}({})", self.name(), only.example),
            [first, .., last] => format!("{}({}, {})", self.name(), first.example, last.usage()),
        }
    }

    fn resembling(name: &str) -> Option<Self> {
        let name = match name {
            "fixed" => "constant",
            "exp" => "exponential",
            "off" | "immediate" => "none",
            _ => closest(name, Self::ALL.iter().map(|curve| curve.name()))?,
        };
        Self::ALL.iter().copied().find(|curve| curve.name() == name)
    }
}

pub(super) fn parse(expr: &Expr, errors: &mut Vec<Diagnostic>) -> Option<Value> {
    let (callee, call) = match expr {
        Expr::Call(call) => (bare_expr(&call.func), Some(call)),
        _ => (expr, None),
    };
    let built_in = super::value::word(callee)
        .and_then(|name| Some((name, Curve::resembling(&name.to_string())?)));
    let Some((name, curve)) = built_in else {
        return Some(Value::Expr(Box::new(expr.clone())));
    };
    let mistake = match (call, curve.parts()) {
        _ if name != curve.name() => {
            let error =
                Diagnostic::new(name.span(), format!("there is no backoff called `{name}`"));
            errors.push(error.help(format!("did you mean `{}`?", curve.name())));
            return None;
        }
        (None, []) => {
            return Some(Value::Backoff(Backoff {
                curve,
                parts: Settings::default(),
            }));
        }
        (Some(call), [_, ..]) => return arguments(curve, call, errors),
        (Some(_), []) => format!("`{name}` takes no arguments"),
        (None, [_, ..]) => format!("`{name}` needs a duration"),
    };
    errors.push(misuse(curve, Region::of(expr), mistake));
    None
}

fn arguments(curve: Curve, call: &ExprCall, errors: &mut Vec<Diagnostic>) -> Option<Value> {
    let (name, specs) = (curve.name(), curve.parts());
    let errors_before = errors.len();
    let mut named = Vec::new();
    for (position, argument) in call.args.iter().enumerate() {
        match (argument, position) {
            (Expr::Assign(_), _) => named.push(quote!(#argument)),
            (_, 0) => {
                let key = Ident::new(specs[0].name, Region::of(argument).start);
                named.push(quote!(#key = #argument));
            }
            _ => {
                let message = format!("only the first argument of `{name}` goes without a name");
                errors.push(misuse(curve, Region::of(argument), message));
            }
        }
    }
    let parts = Settings::parse_in(
        Scope::Group { name, parts: specs },
        quote!(#(#named),*),
        errors,
    );
    if !parts.mentions(specs[0].opt) {
        errors.push(misuse(
            curve,
            Region::of(call),
            format!("`{name}` needs a duration"),
        ));
    }
    (errors.len() == errors_before).then_some(Value::Backoff(Backoff { curve, parts }))
}

fn misuse(curve: Curve, region: Region, message: String) -> Diagnostic {
    Diagnostic::new(region, message).help(format!("write `backoff = {}`", curve.usage()))
}
