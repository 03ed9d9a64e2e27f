//! Splits an attribute's arguments into entries, and carries on after a malformed one.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Token, token};

use super::OPTIONS;
use crate::{Diagnostic, Region};

pub(super) struct Entry {
    pub(super) key: Ident,
    pub(super) form: Form,
}

pub(super) enum Form {
    /// `key`
    Bare,
    /// `key = value`
    Assigned(Box<Expr>),
    /// `key(…)`
    List(Group),
    /// Whatever else stood between the key and the next comma.
    Malformed(TokenStream),
}

impl Entry {
    pub(super) fn region(&self) -> Region {
        Region::from(self.key.span()).to(self.value_region())
    }

    pub(super) fn value_region(&self) -> Region {
        match &self.form {
            Form::Bare => self.key.span().into(),
            Form::Assigned(value) => Region::of(value),
            Form::List(group) => group.span().into(),
            Form::Malformed(tokens) => Region::of(tokens),
        }
    }
}

pub(super) fn split(tokens: TokenStream, errors: &mut Vec<Diagnostic>) -> Vec<Entry> {
    let mut entries = Vec::new();
    let parser = |input: ParseStream<'_>| {
        while !input.is_empty() {
            if input.peek(Ident::peek_any) {
                let key = Ident::parse_any(input)?;
                entries.push(Entry {
                    key,
                    form: form(input)?,
                });
            } else {
                let stray = until_comma(input)?;
                let region = if stray.is_empty() {
                    input.span().into()
                } else {
                    Region::of(stray)
                };
                errors.push(
                    Diagnostic::new(region, "expected the name of an option")
                        .help("options are written `name = value`, with commas between them"),
                );
            }
            if input.parse::<Option<Token![,]>>()?.is_none() && !input.is_empty() {
                errors.push(Diagnostic::new(
                    input.span(),
                    "missing `,` before this option",
                ));
            }
        }
        Ok(())
    };
    if let Err(error) = parser.parse2(tokens) {
        errors.push(error.into());
    }
    entries
}

fn form(input: ParseStream<'_>) -> syn::Result<Form> {
    let ahead = input.fork();
    match well_formed(&ahead) {
        Some(form) if at_boundary(&ahead) => {
            input.advance_to(&ahead);
            Ok(form)
        }
        _ => until_comma(input).map(Form::Malformed),
    }
}

fn well_formed(input: ParseStream<'_>) -> Option<Form> {
    if input.parse::<Option<Token![=]>>().ok()?.is_some() {
        return value(input).map(Form::Assigned);
    }
    if !input.peek(token::Paren) {
        return Some(Form::Bare);
    }
    let group: Group = input.parse().ok()?;
    (group.delimiter() == Delimiter::Parenthesis).then_some(Form::List(group))
}

/// syn reports tokens left over inside a group only when a parse ends, so the value is parsed a
/// second time on its own, where that cannot take the other entries with it.
fn value(input: ParseStream<'_>) -> Option<Box<Expr>> {
    let ahead = input.fork();
    ahead.parse::<Expr>().ok()?;
    let mut tokens = TokenStream::new();
    while input.cursor() < ahead.cursor() {
        input.parse::<TokenTree>().ok()?.to_tokens(&mut tokens);
    }
    syn::parse2(tokens).ok()
}

/// The name of an option counts, so that a forgotten comma costs neither of its neighbours.
fn at_boundary(input: ParseStream<'_>) -> bool {
    let starts_entry = input.cursor().ident().is_some_and(|(word, _)| {
        input.peek2(Token![=]) || OPTIONS.iter().any(|spec| word == spec.name)
    });
    input.is_empty() || input.peek(Token![,]) || starts_entry
}

fn until_comma(input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut tokens = TokenStream::new();
    while !input.is_empty() && !input.peek(Token![,]) {
        input.parse::<TokenTree>()?.to_tokens(&mut tokens);
    }
    Ok(tokens)
}
