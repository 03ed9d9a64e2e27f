//! Keeps the annotated function as it was written, out of sight of its callers.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use steadline_syntax::Diagnostic;
use steadline_syntax::function::Function;
use syn::ext::IdentExt;
use syn::{Attribute, GenericParam, parse_quote};

use crate::diagnostics::raise;
use crate::paths::{Runtime, generated_at, is_punct, mentions};
use crate::surroundings::Surroundings;
use crate::tail::checked_body;

/// The errors, and a function that no other can take the place of, so that it is still checked.
pub(crate) fn unchanged(function: &Function, errors: &[Diagnostic]) -> TokenStream {
    let Function {
        attrs,
        vis,
        sig,
        body,
        ..
    } = function;
    let errors = raise(errors);
    quote!(#errors #(#attrs)* #vis #sig #body)
}

/// The annotated function, and the means to put another in its place.
pub(crate) struct Original<'a> {
    function: &'a Function,
    body: Group,
    /// A function nested in its replacement could not see `Self`, so a method stands beside it.
    pub(crate) is_method: bool,
    /// The parameters of its `impl`, if they could be read.
    outer_generics: Vec<Ident>,
}

impl<'a> Original<'a> {
    pub(crate) fn new(
        function: &'a Function,
        surroundings: &Surroundings,
        runtime: &Runtime,
    ) -> Self {
        let Function { sig, body, .. } = function;
        let is_method = sig.receiver().is_some()
            || mentions(sig.to_token_stream(), &|ident| ident == "Self")
            || names_outer_self(body.stream());
        Self {
            function,
            body: checked_body(function, runtime),
            is_method,
            outer_generics: surroundings.generics(),
        }
    }

    /// Gives `replacement` the attributes that callers see, and puts a method beside it.
    pub(crate) fn replace_with(&self, replacement: &TokenStream) -> TokenStream {
        let attrs = self.function.attrs.iter();
        let attrs = attrs.filter(|attr| self.place(attr) != Place::Original);
        let sibling = self.is_method.then(|| self.definition());
        quote!(#(#attrs)* #replacement #sibling)
    }

    /// What the replacement must hold, in a block around its [`call`](Self::call).
    pub(crate) fn nested(&self) -> Option<TokenStream> {
        (!self.is_method).then(|| self.definition())
    }

    /// Calls it from the replacement, which has the same type and const parameters.
    pub(crate) fn call(&self, arguments: impl Iterator<Item = TokenStream>) -> TokenStream {
        let call = self.start(arguments);
        let wait = self.function.is_async().then(|| quote!(.await));
        quote!(#call #wait)
    }

    /// As [`call`](Self::call), without awaiting it.
    pub(crate) fn start(&self, arguments: impl Iterator<Item = TokenStream>) -> TokenStream {
        let (name, generics) = (self.name(), self.generics());
        let owner = self.is_method.then(|| quote!(Self::));
        quote!(#owner #name::<#(#generics),*>(#(#arguments),*))
    }

    /// Whether `tokens` may name a generic parameter, which a nested item could not see.
    pub(crate) fn is_generic(&self, tokens: impl ToTokens) -> bool {
        // Those of the `impl` may be out of sight, but are nearly always one letter.
        let is_of_impl = |ident: &Ident| {
            ident == "Self"
                || self.outer_generics.contains(ident)
                || matches!(ident.to_string().as_bytes(), [b'A'..=b'Z'])
        };
        mentions(tokens.into_token_stream(), &|ident| {
            self.generics().any(|name| name == ident) || (self.is_method && is_of_impl(ident))
        })
    }

    pub(crate) fn generics(&self) -> impl Iterator<Item = &Ident> {
        let params = self.function.sig.generics.params.iter();
        params.filter_map(|param| match param {
            GenericParam::Type(param) => Some(&param.ident),
            GenericParam::Const(param) => Some(&param.ident),
            GenericParam::Lifetime(_) => None,
        })
    }

    fn name(&self) -> Ident {
        let name = &self.function.sig.ident;
        if self.is_method {
            format_ident!("__steadline_{name}", span = generated_at(name.span()))
        } else {
            // The compiler would offer to make an unknown type a parameter, as a second error.
            let mut name = name.clone();
            name.set_span(generated_at(name.span()));
            name
        }
    }

    fn definition(&self) -> TokenStream {
        let (attrs, body) = (&self.function.attrs, &self.body);
        let attrs = attrs
            .iter()
            .filter(|attr| self.place(attr) != Place::Replacement)
            .map(|attr| self.with_span_name(attr.clone()));
        let mut sig = self.function.sig.clone();
        sig.ident = self.name();
        quote!(#(#attrs)* #sig #body)
    }

    fn place(&self, attr: &Attribute) -> Place {
        let about_interface = |lint: &Ident| {
            let lints = [
                "dead_code",
                "missing_docs",
                "non_snake_case",
                "unreachable_pub",
            ];
            lints.iter().any(|name| lint == name)
        };
        let name = attr.path().get_ident().map(Ident::to_string);
        match name.as_deref().unwrap_or_default() {
            "doc" | "deprecated" | "must_use" => Place::Replacement,
            "allow" | "expect" | "warn" | "deny" | "forbid" if !self.is_method => {
                Place::Replacement
            }
            // An expectation must be met where it stands, so it cannot go on both siblings.
            "expect" if mentions(attr.to_token_stream(), &about_interface) => Place::Replacement,
            "allow" | "warn" | "deny" | "forbid" | "cfg" => Place::Both,
            _ => Place::Original,
        }
    }

    /// `#[instrument]` names its span after the function, and a method has been renamed.
    fn with_span_name(&self, mut attr: Attribute) -> Attribute {
        let path = attr.path();
        if !self.is_method
            || path
                .segments
                .last()
                .is_none_or(|it| it.ident != "instrument")
        {
            return attr;
        }
        let arguments = attr.meta.require_list().map(|list| list.tokens.clone());
        let arguments = arguments.unwrap_or_default();
        let tokens: Vec<_> = arguments.clone().into_iter().collect();
        let is_comma = |token: &TokenTree| is_punct(token, ',');
        let is_named = tokens.split(is_comma).any(|argument| match argument {
            [TokenTree::Ident(key), ..] => key == "name",
            other => matches!(other, [TokenTree::Literal(_)]),
        });
        if !is_named {
            let name = self.function.sig.ident.unraw().to_string();
            attr.meta = parse_quote!(#path(name = #name, #arguments));
        }
        attr
    }
}

/// Which of the two functions an attribute belongs on.
#[derive(PartialEq)]
enum Place {
    Replacement,
    Original,
    Both,
}

/// Whether a body names `Self`, other than in an item that has a `Self` of its own.
fn names_outer_self(body: TokenStream) -> bool {
    let mut in_item = false;
    body.into_iter().any(|token| {
        match token {
            TokenTree::Ident(word) => match word.to_string().as_str() {
                "Self" => return !in_item,
                "impl" | "trait" | "struct" | "enum" => in_item = true,
                _ => {}
            },
            TokenTree::Group(group) if !in_item => return names_outer_self(group.stream()),
            TokenTree::Group(group) => in_item = group.delimiter() != Delimiter::Brace,
            TokenTree::Punct(punct) => in_item &= punct.as_char() != ';',
            TokenTree::Literal(_) => {}
        }
        false
    })
}
