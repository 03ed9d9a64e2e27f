//! Reads the `#[classify]` attributes.

use proc_macro2::Span;
use quote::ToTokens;
use steadline_syntax::options;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, Fields, Member, Meta, Path, Result, Token};

/// What the attributes on a type or a variant say.
#[derive(Default)]
pub(super) struct Attrs {
    pub(super) verdict: Option<&'static str>,
    /// The field that holds a `throttled` wait.
    pub(super) wait: Option<Member>,
    pub(super) runtime: Option<Path>,
}

/// What the attributes stand on.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Enum,
    Struct(&'a Fields),
    Variant(&'a Fields),
}

impl Attrs {
    pub(super) fn parse(attrs: &[Attribute], target: Target<'_>, errors: &mut Vec<Error>) -> Self {
        let mut parsed = Self::default();
        for attr in ours(attrs) {
            let result = match &attr.meta {
                Meta::List(list) if !list.tokens.is_empty() => {
                    list.parse_nested_meta(|meta| parsed.add(&meta, target))
                }
                _ => Err(error(
                    attr,
                    "`#[classify]` needs a verdict",
                    "write `#[classify(transient)]`",
                )),
            };
            errors.extend(result.err());
        }
        if let Target::Struct(fields) | Target::Variant(fields) = target {
            let misplaced = fields.iter().flat_map(|field| ours(&field.attrs));
            errors.extend(misplaced.map(|attr| {
                let help = "put it on the variant or the type; a field that is an error is found without it";
                error(attr, "`#[classify]` cannot go on a field", help)
            }));
        }
        parsed
    }

    fn add(&mut self, meta: &ParseNestedMeta<'_>, target: Target<'_>) -> Result<()> {
        let path = &meta.path;
        if path.is_ident("crate") {
            self.runtime = Some(meta.value()?.parse()?);
            return match target {
                Target::Variant(_) => Err(error(
                    path,
                    "`crate` cannot go on a variant",
                    "put it on the enum",
                )),
                Target::Enum | Target::Struct(_) => Ok(()),
            };
        }
        let verdict =
            options::verdict(path).map_err(|unknown| Error::new_spanned(path, unknown))?;
        if let Some(first) = self.verdict.replace(verdict) {
            let message = format!("an error has one verdict, and this one is already `{first}`");
            return Err(error(path, &message, "keep one of them"));
        }
        if verdict == "throttled" && meta.input.peek(Token![=]) {
            self.wait = Some(wait(meta, target)?);
        } else if !meta.input.is_empty() && !meta.input.peek(Token![,]) {
            let help = match verdict {
                "throttled" => {
                    "write `throttled`, or `throttled = field` with the field that holds the wait"
                        .to_owned()
                }
                _ => format!("write `#[classify({verdict})]`; only `throttled` takes a wait"),
            };
            return Err(error(
                path,
                &format!("this is not how `{verdict}` is written"),
                &help,
            ));
        }
        Ok(())
    }
}

fn wait(meta: &ParseNestedMeta<'_>, target: Target<'_>) -> Result<Member> {
    const HELP: &str = "name a field that is a `Duration` or an `Option<Duration>`, as in `throttled = retry_after` or `throttled = 0`";
    let value = meta.value()?;
    let member: Member = value.parse().map_err(|unparsed| {
        error_at(
            unparsed.span(),
            "`throttled` takes the field that holds the wait",
            HELP,
        )
    })?;
    let (Target::Struct(fields) | Target::Variant(fields)) = target else {
        let help = "put `#[classify(throttled = field)]` on the variant that has the wait";
        return Err(error(member, "an enum has no fields of its own", help));
    };
    if fields.members().any(|it| it == member) {
        return Ok(member);
    }
    let message = format!("there is no field `{}` here", member.to_token_stream());
    Err(error(member, &message, HELP))
}

fn ours(attrs: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attrs.iter().filter(|attr| attr.path().is_ident("classify"))
}

pub(super) fn error(tokens: impl ToTokens, message: &str, help: &str) -> Error {
    Error::new_spanned(tokens, format!("{message}\nhelp: {help}"))
}

fn error_at(span: Span, message: &str, help: &str) -> Error {
    error(Token![_](span), message, help)
}
