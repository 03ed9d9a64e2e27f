//! Small questions about syntax trees.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::{Expr, GenericArgument, Lit, Meta, Pat, Path, PathArguments, PathSegment, Type};

/// Looks through parentheses, and the invisible groups that `macro_rules!` leaves.
pub fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare_type(&group.elem),
        Type::Paren(paren) => bare_type(&paren.elem),
        _ => ty,
    }
}

/// Like [`bare_type`], for an expression.
pub fn bare_expr(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare_expr(&group.expr),
        Expr::Paren(paren) => bare_expr(&paren.expr),
        _ => expr,
    }
}

pub(crate) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match bare_type(ty) {
        Type::Path(ty) => ty.path.segments.last(),
        _ => None,
    }
}

/// Whether `ty` is a path that ends in `name`.
pub fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == name)
}

/// The type arguments of `ty`, if it is a path that ends in `name`.
pub fn arguments_of<'a>(ty: &'a Type, name: &str) -> Option<Vec<&'a Type>> {
    is_named(ty, name).then(|| type_arguments(ty))
}

/// The type arguments at the end of a path.
pub(crate) fn type_arguments(ty: &Type) -> Vec<&Type> {
    let Some(PathArguments::AngleBracketed(arguments)) = last_segment(ty).map(|it| &it.arguments)
    else {
        return Vec::new();
    };
    let types = arguments.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    types.collect()
}

/// What an attribute has in its parentheses.
pub fn arguments(attribute: &Meta) -> TokenStream {
    match attribute {
        Meta::List(list) => list.tokens.clone(),
        Meta::Path(_) | Meta::NameValue(_) => TokenStream::new(),
    }
}

/// The name without the `r#` of a raw one.
pub fn name_of(ident: &Ident) -> String {
    let name = ident.to_string();
    name.strip_prefix("r#").map(str::to_owned).unwrap_or(name)
}

/// The names in a path. An empty first one stands for a leading `::`.
pub fn segments(path: &Path) -> Vec<String> {
    let root = path.leading_colon.map(|_| String::new());
    root.into_iter()
        .chain(path.segments.iter().map(|segment| name_of(&segment.ident)))
        .collect()
}

/// The last name in a path such as `std::fs::read`.
pub fn last_name(path: &str) -> &str {
    path.rsplit(':').next().unwrap_or(path)
}

/// The literal that `expr` is.
pub fn literal(expr: &Expr) -> Option<&Lit> {
    match bare_expr(expr) {
        Expr::Lit(literal) => Some(&literal.lit),
        _ => None,
    }
}

/// Whether `pattern` is `name(…)`, as in `Ok(value)`, with or without a guard.
pub fn is_variant(pattern: &Pat, name: &str) -> bool {
    match pattern {
        Pat::Guard(guarded) => is_variant(&guarded.pat, name),
        Pat::TupleStruct(variant) => variant.path.is_ident(name),
        _ => false,
    }
}

/// Whether `ty` is `()`.
pub fn is_unit(ty: &Type) -> bool {
    matches!(bare_type(ty), Type::Tuple(tuple) if tuple.elems.is_empty())
}

/// A short piece of code, spaced as a person would write it.
pub fn show(tokens: impl ToTokens) -> String {
    const TIGHTENED: &[(&str, &str)] = &[
        (" ::", "::"),
        (":: ", "::"),
        (" <", "<"),
        ("< ", "<"),
        (" >", ">"),
        ("& ", "&"),
        (" ,", ","),
        (" (", "("),
        (" .", "."),
        (". ", "."),
        (" !", "!"),
        (" :", ":"),
    ];
    let spaced = tokens.into_token_stream().to_string();
    TIGHTENED
        .iter()
        .fold(spaced, |text, (loose, tight)| text.replace(loose, tight))
}
