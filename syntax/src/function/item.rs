//! Takes a function apart without looking into its body.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Signature, Visibility};

use crate::{Diagnostic, Kind, Region};

pub(super) struct Item {
    pub(super) attrs: Vec<Attribute>,
    pub(super) vis: Visibility,
    pub(super) sig: Signature,
    pub(super) body: Group,
}

struct Head {
    attrs: Vec<Attribute>,
    vis: Visibility,
    rest: TokenStream,
}

impl Parse for Head {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Ok(Self {
            attrs: Attribute::parse_outer(input)?,
            vis: input.parse()?,
            rest: input.parse()?,
        })
    }
}

pub(super) fn parse(kind: Kind, tokens: TokenStream, errors: &mut Vec<Diagnostic>) -> Option<Item> {
    let mut item = split(kind, tokens)
        .map_err(|error| errors.push(*error))
        .ok()?;
    item.attrs.retain(|attr| {
        let second = node_attribute(attr);
        errors.extend(second.map(|second| two_attributes(kind, second, attr)));
        // Under an edge, it is left to make the constructor that the function's callers expect.
        second.is_none_or(|second| kind == Kind::Edge && second != kind)
    });
    Some(item)
}

fn split(kind: Kind, tokens: TokenStream) -> Result<Item, Box<Diagnostic>> {
    // syn copies all that it is given, so the body is set aside first.
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    let last = tokens.pop();
    if let (true, Some(TokenTree::Group(whole))) = (tokens.is_empty(), &last) {
        // An `$item:item` from `macro_rules!`.
        return split(kind, whole.stream());
    }
    let Head { attrs, vis, rest } =
        syn::parse2(tokens.into_iter().collect()).map_err(Diagnostic::from)?;
    let is_fn = |token| matches!(token, TokenTree::Ident(word) if word == "fn");
    let mut qualifiers = rest
        .clone()
        .into_iter()
        .take_while(|token| !matches!(token, TokenTree::Punct(_)));
    if !qualifiers.any(is_fn) {
        let head = rest.into_iter().take(2).collect::<TokenStream>();
        let error = Diagnostic::new(Region::of(head), format!("`#[{kind}]` goes on a function"));
        return Err(error
            .help("put it on a `fn`, or on a method inside an `impl` block")
            .into());
    }
    let sig: Signature = syn::parse2(rest).map_err(Diagnostic::from)?;
    let Some(body) = last.and_then(braces) else {
        let message = format!("`#[{kind}]` needs a function with a body");
        let help = format!(
            "write a function that calls `{}`, and put the attribute on that",
            sig.ident
        );
        return Err(Diagnostic::new(sig.ident.span(), message).help(help).into());
    };
    Ok(Item {
        attrs,
        vis,
        sig,
        body,
    })
}

/// A `$body:block` from `macro_rules!` arrives inside an invisible group.
fn braces(token: TokenTree) -> Option<Group> {
    let TokenTree::Group(group) = token else {
        return None;
    };
    match group.delimiter() {
        Delimiter::Brace => Some(group),
        Delimiter::None => group.stream().into_iter().next().and_then(braces),
        Delimiter::Parenthesis | Delimiter::Bracket => None,
    }
}

pub(super) fn node_attribute(attr: &Attribute) -> Option<Kind> {
    let segments = &attr.path().segments;
    let ours = segments.len() == 1 || segments.iter().any(|segment| segment.ident == "steadline");
    Kind::named(&segments.last()?.ident.to_string()).filter(|_| ours)
}

fn two_attributes(first: Kind, second: Kind, attr: &Attribute) -> Diagnostic {
    let region = Region::of(attr);
    if first == second {
        return Diagnostic::new(region, format!("`#[{first}]` is written twice"))
            .help("put all the options in one attribute");
    }
    let (a, b) = (first.with_article(), second.with_article());
    let help = if first == Kind::Edge || second == Kind::Edge {
        "move the call that needs retrying into an `#[edge]` function, and call that from the node"
    } else {
        "keep one attribute, or write two functions and connect them in the pipeline"
    };
    Diagnostic::new(region, format!("a function cannot be both {a} and {b}")).help(help)
}
