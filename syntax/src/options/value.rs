//! Reads what follows an option's name, as the shape that the option takes.

use proc_macro2::{Group, Ident};
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{Expr, Lit, Meta, Token, UnOp};

use super::entry::{Entry, Form};
use super::lookup::Scope;
use super::{AUTO_MAX, Settings, Shape, Spec, Value, backoff, units};
use crate::spelling::{closest, list};
use crate::tree::{bare_expr, last_name, literal, show};
use crate::{Diagnostic, Opt, Region};

type Parsed = Result<Value, Box<Diagnostic>>;

pub(super) fn parse(spec: &Spec, entry: &Entry, errors: &mut Vec<Diagnostic>) -> Option<Value> {
    let reader = Reader {
        spec,
        region: entry.value_region(),
    };
    let parsed = match (&entry.form, spec.shape) {
        (Form::Bare, Shape::Flag | Shape::Switch) => Ok(Value::Flag),
        (Form::Bare, _) => reader.error(format!("`{}` needs a value", spec.name), spec.usage()),
        (Form::List(group), Shape::Rules) => return allowed_rules(group, errors),
        (Form::List(group), _) if !spec.parts.is_empty() => return reader.group(group, errors),
        (Form::Assigned(expr), Shape::Backoff) if !matches!(bare_expr(expr), Expr::Lit(_)) => {
            return backoff::parse(bare_expr(expr), errors);
        }
        (Form::Assigned(expr), _) if spec.opt == Opt::Concurrency && is_auto(expr) => {
            return auto(bare_expr(expr), errors);
        }
        (Form::Assigned(expr), _) => reader.expr(bare_expr(expr)),
        (Form::List(_) | Form::Malformed(_), _) => reader.malformed(),
    };
    parsed.map_err(|error| errors.push(*error)).ok()
}

/// A lone lower-case name, which no constant has.
pub(super) fn word(expr: &Expr) -> Option<&Ident> {
    let Expr::Path(path) = expr else {
        return None;
    };
    path.path
        .get_ident()
        .filter(|name| !name.to_string().contains(char::is_uppercase))
}

fn is_auto(expr: &Expr) -> bool {
    match bare_expr(expr) {
        Expr::Call(call) => word(bare_expr(&call.func)),
        bare => word(bare),
    }
    .is_some_and(|name| name == "auto")
}

/// `auto` or `auto(max = 64)`.
fn auto(expr: &Expr, errors: &mut Vec<Diagnostic>) -> Option<Value> {
    let Expr::Call(call) = expr else {
        return Some(Value::Auto(Settings::default()));
    };
    if let Some(bare) = call.args.iter().find(|it| !matches!(it, Expr::Assign(_))) {
        let error = Diagnostic::new(Region::of(bare), "the argument of `auto` needs its name");
        errors.push(error.help(format!("write `auto(max = {})`", show(bare))));
        return None;
    }
    let scope = Scope::Group {
        name: "auto",
        parts: &[AUTO_MAX],
    };
    let parts = Settings::parse_in(scope, call.args.to_token_stream(), errors);
    Some(Value::Auto(parts))
}

struct Reader<'a> {
    spec: &'a Spec,
    region: Region,
}

impl Reader<'_> {
    fn group(&self, group: &Group, errors: &mut Vec<Diagnostic>) -> Option<Value> {
        let Spec { name, parts, .. } = *self.spec;
        if let (Ok(count), Shape::Count) =
            (syn::parse2::<syn::LitInt>(group.stream()), self.spec.shape)
        {
            let message = format!("`{name}` takes its count after `=`");
            errors.push(
                Diagnostic::new(self.region, message).help(format!("write `{name} = {count}`")),
            );
            return None;
        }
        let parts = Settings::parse_in(Scope::Group { name, parts }, group.stream(), errors);
        for (part, other) in [(Opt::Share, Opt::After), (Opt::After, Opt::Share)] {
            if let Some(alone) = parts.get(part).filter(|_| !parts.mentions(other)) {
                let message = format!("`{}` needs `{}`", part.name(), other.name());
                let error = Diagnostic::new(alone.region(), message)
                    .note("a share says little until enough items have been counted")
                    .help("write `max_failures(share = 0.01, after = 1000)`");
                errors.push(error);
            }
        }
        Some(Value::Group(parts))
    }

    fn expr(&self, expr: &Expr) -> Parsed {
        let Spec { name, shape, .. } = *self.spec;
        match (expr, shape) {
            (Expr::Lit(literal), _) => self.literal(&literal.lit),
            (Expr::Assign(_) | Expr::Tuple(_), _) | (_, Shape::Rules) => self.malformed(),
            (_, Shape::OfItem) if let Some(item) = variable_at_start(expr) => Err(Box::new(
                self.spec.given_a_field(self.region, item, &show(expr)),
            )),
            (Expr::Path(_), Shape::Path) | (_, Shape::Expr | Shape::OfItem) => {
                Ok(Value::Expr(Box::new(expr.clone())))
            }
            (_, Shape::Path) => self.mismatch(),
            (Expr::Unary(unary), Shape::Count | Shape::Float | Shape::Duration)
                if matches!(unary.op, UnOp::Neg(_)) =>
            {
                self.error(format!("`{name}` cannot be negative"), self.spec.usage())
            }
            (Expr::Binary(_), Shape::Rate) if units::rate(&show(expr)).is_ok() => {
                self.needs_quotes(&show(expr).replace(' ', ""))
            }
            _ => match word(expr) {
                Some(word) => self.word(&word.to_string()),
                None if self.spec.literal => self.not_literal(expr),
                None => Ok(Value::Expr(Box::new(expr.clone()))),
            },
        }
    }

    fn word(&self, written: &str) -> Parsed {
        let Spec {
            name,
            words,
            shape,
            literal,
            ..
        } = *self.spec;
        if let Some(word) = words.iter().find(|word| **word == written) {
            return Ok(Value::Word(word));
        }
        if let Some(word) = self.word_like(written) {
            return self.error(
                format!("`{name}` cannot be `{written}`"),
                format!("{name} = {word}"),
            );
        }
        let mismatch = self.mismatch();
        if literal || shape == Shape::Word {
            return mismatch;
        }
        mismatch.map_err(|error| {
            Box::new(error.note(format!(
                "an attribute can name a constant, such as `{}`, but not a variable",
                written.to_uppercase()
            )))
        })
    }

    fn word_like(&self, written: &str) -> Option<&'static str> {
        let synonyms: &[&str] = match written {
            "false" | "none" | "off" | "never" | "disabled" => &["off", "none"],
            "true" => &["full"],
            "dlq" => &["dead_letter"],
            "ignore" | "drop" | "continue" => &["skip"],
            "abort" | "stop" => &["fail"],
            "wait" => &["pause"],
            "unlimited" | "infinite" => &["forever", "off", "auto"],
            "automatic" | "adaptive" | "dynamic" => &["auto"],
            _ => &[],
        };
        let mut words = self.spec.words.iter().copied();
        closest(written, words.clone()).or_else(|| words.find(|word| synonyms.contains(word)))
    }

    fn literal(&self, literal: &Lit) -> Parsed {
        let name = self.spec.name;
        match (literal, self.spec.shape) {
            (Lit::Bool(value), Shape::Flag | Shape::Bool) => Ok(Value::Bool(value.value)),
            (Lit::Bool(value), _) => self.word_or_mismatch(&value.value.to_string()),
            (Lit::Int(_) | Lit::Float(_), Shape::Duration) if literal.suffix().is_empty() => {
                let number = show(literal);
                let message = format!("`{name}` needs a unit");
                self.error(
                    message,
                    format!("{name} = \"{number}s\"` or `{name} = \"{number}ms\""),
                )
            }
            (Lit::Int(_) | Lit::Float(_), Shape::Duration)
                if units::duration(&show(literal)).is_ok() =>
            {
                self.needs_quotes(&show(literal))
            }
            (Lit::Int(count), Shape::Rate) => self.error(
                format!("`{name}` needs a period"),
                format!("{name} = \"{count}/s\""),
            ),
            (Lit::Int(count), Shape::Count) if has_numeric_suffix(literal) => {
                match count.base10_parse() {
                    Ok(count) => Ok(Value::Count(count)),
                    Err(_) => self.error(
                        format!("`{name}` must be between 0 and {}", u32::MAX),
                        self.spec.usage(),
                    ),
                }
            }
            (Lit::Int(number), Shape::Float) if has_numeric_suffix(literal) => {
                self.float(number.base10_digits())
            }
            (Lit::Float(number), Shape::Float) if has_numeric_suffix(literal) => {
                self.float(number.base10_digits())
            }
            (Lit::Str(text), _) => self.text(text.value()),
            _ => self.mismatch(),
        }
    }

    fn float(&self, digits: &str) -> Parsed {
        match digits.parse() {
            Ok(number @ 0.0..=f64::MAX) => Ok(Value::Float(number)),
            _ => self.error(
                format!("`{}` is out of range", self.spec.name),
                self.spec.usage(),
            ),
        }
    }

    fn text(&self, text: String) -> Parsed {
        let Spec {
            name, shape, words, ..
        } = *self.spec;
        let invalid = |what, why| {
            let guesses = [units::corrected(&text), format!("{text}/s")];
            let guess = guesses.into_iter().find(|guess| match shape {
                Shape::Rate => units::rate(guess).is_ok(),
                _ => units::duration(guess).is_ok(),
            });
            let usage =
                guess.map_or_else(|| self.spec.usage(), |guess| format!("{name} = {guess:?}"));
            self.error(format!("{text:?} is not {what}: {why}"), usage)
        };
        let fits_unquoted = words.contains(&text.as_str())
            || match shape {
                Shape::Flag | Shape::Bool => text.parse::<bool>().is_ok(),
                Shape::Count => text.parse::<u32>().is_ok(),
                Shape::Float => text.parse().is_ok_and(f64::is_finite),
                Shape::Path | Shape::Expr => syn::parse_str::<syn::Path>(&text).is_ok(),
                _ => false,
            };
        match shape {
            _ if fits_unquoted => self.error(
                format!("the value of `{name}` takes no quotes"),
                format!("{name} = {text}"),
            ),
            Shape::OfItem if syn::parse_str::<Ident>(&text).is_ok() => {
                let field = format!("it.{text}");
                Err(Box::new(self.spec.given_a_field(self.region, "it", &field)))
            }
            Shape::Text => Ok(Value::Text(text)),
            Shape::Duration => units::duration(&text)
                .map(Value::Duration)
                .or_else(|why| invalid("a duration", why)),
            Shape::Rate => match units::rate(&text) {
                Ok((count, per)) => Ok(Value::Rate { count, per }),
                Err(why) => invalid("a rate", why),
            },
            Shape::Backoff if units::duration(&text).is_ok() => self.error(
                format!("`{name}` needs to know how the wait grows"),
                format!("{name} = exponential({text:?})` or `{name} = constant({text:?})"),
            ),
            _ => self.word_or_mismatch(&text),
        }
    }

    fn word_or_mismatch(&self, written: &str) -> Parsed {
        let usage = match self.word_like(written) {
            Some(word) => format!("{} = {word}", self.spec.name),
            None => self.spec.usage(),
        };
        self.error(self.expectation(), usage)
    }

    fn not_literal(&self, expr: &Expr) -> Parsed {
        self.word_or_mismatch(last_name(&show(expr)))
            .map_err(|error| {
                Box::new(
                    error.note("it decides what code the macro writes, so it cannot be a constant"),
                )
            })
    }

    fn needs_quotes(&self, text: &str) -> Parsed {
        let name = self.spec.name;
        self.error(
            format!("the value of `{name}` needs quotes"),
            format!("{name} = {text:?}"),
        )
    }

    fn malformed(&self) -> Parsed {
        let name = self.spec.name;
        let mut usage = self.spec.usage();
        if let [first, ..] = self.spec.parts {
            usage = format!("{usage}` or `{name}({}, …)", first.usage());
        }
        self.error(format!("this is not how `{name}` is written"), usage)
    }

    fn mismatch(&self) -> Parsed {
        self.error(self.expectation(), self.spec.usage())
    }

    fn expectation(&self) -> String {
        let shape: &[&str] = match self.spec.shape {
            Shape::Flag | Shape::Bool => &["`true`", "`false`"],
            Shape::Count => &["a whole number"],
            Shape::Float => &["a number"],
            Shape::Duration => &["a duration"],
            Shape::Rate => &["a rate"],
            Shape::Word => &[],
            Shape::Backoff => &[
                "`exponential(…)`",
                "`linear(…)`",
                "`constant(…)`",
                "`none`",
                "a function",
            ],
            Shape::Text => &["a string"],
            Shape::Path => &["a path"],
            Shape::Expr => &["a path", "an expression"],
            Shape::OfItem => &["a function of the item"],
            Shape::Switch => &["no value", "options in parentheses", "a constant"],
            Shape::Rules => &["names of rules, in parentheses"],
        };
        let words = self.spec.words.iter().map(|word| format!("`{word}`"));
        let choices = shape.iter().map(ToString::to_string).chain(words);
        format!("`{}` takes {}", self.spec.name, list(choices, "or"))
    }

    fn error(&self, message: String, usage: String) -> Parsed {
        Err(Box::new(
            Diagnostic::new(self.region, message).help(format!("write `{usage}`")),
        ))
    }
}

/// `order` in `order.shop` or `order.lines.len()`.
fn variable_at_start(expr: &Expr) -> Option<&Ident> {
    let inner = match expr {
        Expr::Field(it) => &it.base,
        Expr::MethodCall(it) => &it.receiver,
        Expr::Reference(it) => &it.expr,
        _ => return None,
    };
    let is_variable = |it: &&Ident| *it != "self" && !it.to_string().contains(char::is_uppercase);
    word(inner)
        .filter(is_variable)
        .or_else(|| variable_at_start(inner))
}

/// True for `5` and `5_u32`, and false for `5s`.
fn has_numeric_suffix(literal: &Lit) -> bool {
    let suffix = literal.suffix();
    let width = suffix.strip_prefix(['u', 'i', 'f']);
    suffix.is_empty() || matches!(width, Some("8" | "16" | "32" | "64" | "128" | "size"))
}

/// The names in `allow(a, b, reason = "…")`.
fn allowed_rules(group: &Group, errors: &mut Vec<Diagnostic>) -> Option<Value> {
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    let rules = |entries: Punctuated<_, _>| {
        let is_reason = |entry: &Meta| match entry {
            Meta::NameValue(pair) => {
                pair.path.is_ident("reason") && matches!(literal(&pair.value), Some(Lit::Str(_)))
            }
            _ => false,
        };
        let names = entries.into_iter().filter(|entry| !is_reason(entry));
        names
            .map(|name| name.require_path_only().cloned())
            .collect()
    };
    let rules = syn::parse::Parser::parse2(parser, group.stream()).and_then(rules);
    if rules.is_err() {
        let error = Diagnostic::new(group.span(), "`allow` takes names of rules, and a reason");
        errors.push(error.help("write `allow(blocking_call, reason = \"the file is tiny\")`"));
    }
    rules.ok().map(Value::Rules)
}
