//! Turns the value of an option into a constant expression of the runtime's type for it.

use std::time::Duration;

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use steadline_syntax::options::{AUTO_MAX, Backoff, Curve, Field, Setting, Settings, Shape, Value};
use steadline_syntax::{Node, Opt, Region};
use syn::Expr;
use syn::ext::IdentExt;

use crate::paths::{Runtime, generated_at, local, mentions};

pub(crate) struct Values<'a>(pub(crate) &'a Runtime);

impl Values<'_> {
    /// What reports and events call the function.
    pub(crate) fn name(&self, node: &Node) -> TokenStream {
        let own = || {
            node.function
                .sig
                .ident
                .unraw()
                .to_string()
                .into_token_stream()
        };
        node.options
            .get(Opt::Name)
            .map_or_else(own, |name| self.simple(name))
    }

    /// What the runtime holds for a setting, if anything.
    pub(crate) fn field(&self, setting: &Setting) -> Option<TokenStream> {
        let is_simple = setting.spec.parts.is_empty();
        let value = || {
            if is_simple {
                self.simple(setting)
            } else {
                self.compound(setting)
            }
        };
        let some = |value| quote!(::core::option::Option::Some(#value));
        let none = quote!(::core::option::Option::None);
        Some(match (setting.spec.field, setting.value.is_off()) {
            (Field::Absent, _) => return None,
            (Field::Plain, _) => value(),
            (Field::Optional, true) if is_simple => none,
            (Field::Optional, _) => some(value()),
            (Field::Switchable, true) => some(none),
            (Field::Switchable, false) => some(some(value())),
        })
    }

    /// The value of a setting that has no parts.
    fn simple(&self, setting: &Setting) -> TokenStream {
        let runtime = self.0;
        match &setting.value {
            Value::Flag => quote!(true),
            Value::Bool(value) => quote!(#value),
            Value::Count(count) if setting.spec.shape == Shape::Float => float((*count).into()),
            Value::Count(count) => Literal::u32_unsuffixed(*count).into_token_stream(),
            Value::Float(value) => float(*value),
            Value::Duration(value) => duration(*value),
            Value::Rate { count, per } => {
                let per = duration(*per);
                quote!(#runtime::Rate::new(#count, #per))
            }
            Value::Text(text) => quote!(#text),
            Value::Auto(parts) => match parts.get(Opt::Max) {
                Some(max) => self.simple(max),
                None => AUTO_MAX.default.parse().expect("it is a number"),
            },
            Value::Backoff(backoff) => self.backoff(backoff),
            Value::Word("off") => quote!(::core::primitive::u64::MAX),
            Value::Word(word) => {
                let (ty, variant) = (camel(setting.spec.name), camel(word));
                quote!(#runtime::#ty::#variant)
            }
            Value::Expr(expr) => match setting.spec.shape {
                Shape::Count => {
                    let integer = format_ident!("{}", setting.spec.integer);
                    self.read(expr, quote!(::core::primitive::#integer))
                }
                Shape::Backoff => self.read(expr, quote!(#runtime::Backoff)),
                _ => self.typed(setting, expr),
            },
            Value::Rules(_) | Value::Group(_) => unreachable!("not a simple value"),
        }
    }

    /// The value of a setting with parts, as the type of the same name: `ItemRetry` and the like.
    fn compound(&self, setting: &Setting) -> TokenStream {
        let (runtime, name) = (self.0, camel(setting.spec.name));
        let ty = quote!(#runtime::#name);
        let counted = setting.spec.shape == Shape::Count;
        match &setting.value {
            Value::Word(_) => quote!(#ty::OFF),
            Value::Flag => quote!(#ty::DEFAULT),
            Value::Expr(expr) if counted => self.read(expr, ty),
            Value::Expr(expr) => self.typed(setting, expr),
            Value::Group(parts) => {
                let count = setting.spec.parts[0].opt;
                let start = match parts.get(count).filter(|_| counted) {
                    Some(count) => self.call(quote!(#ty::new), count),
                    None => quote!(#ty::DEFAULT),
                };
                self.chain(start, parts, counted.then_some(count))
            }
            _ => self.call(quote!(#ty::new), setting),
        }
    }

    fn backoff(&self, Backoff { curve, parts }: &Backoff) -> TokenStream {
        let runtime = self.0;
        let Some(first) = curve.parts().first().and_then(|spec| parts.get(spec.opt)) else {
            return quote!(#runtime::Backoff::none());
        };
        let start = match curve {
            Curve::Exponential => quote!(#runtime::Backoff::exponential),
            Curve::Linear => quote!(#runtime::Backoff::linear),
            Curve::Constant | Curve::None => quote!(#runtime::Backoff::constant),
        };
        self.chain(self.call(start, first), parts, Some(first.spec.opt))
    }

    fn call(&self, function: TokenStream, argument: &Setting) -> TokenStream {
        let argument = self.simple(argument);
        quote!(#function(#argument))
    }

    /// Calls the method of the same name for each part. `after` is the second argument of `share`.
    fn chain(&self, start: TokenStream, parts: &Settings, except: Option<Opt>) -> TokenStream {
        let called = parts.iter().filter(|part| Some(part.spec.opt) != except);
        called.fold(start, |so_far, part| {
            let method = Ident::new(part.spec.name, generated_at(part.key));
            match (part.spec.opt, parts.get(Opt::After)) {
                (Opt::Share, Some(after)) => {
                    let (share, after) = (self.simple(part), self.simple(after));
                    quote!(#so_far.#method(#share, #after))
                }
                (Opt::Share | Opt::After, _) => so_far,
                _ => self.call(quote!(#so_far.#method), part),
            }
        })
    }

    /// `expr` as a `target`, from any of the types that can stand for one.
    fn read(&self, expr: &Expr, target: TokenStream) -> TokenStream {
        // A wrong type is one error only if the call and its argument are at the same token.
        let Region { start, end } = Region::of(expr);
        let at = if matches!(expr, Expr::Path(_)) {
            end
        } else {
            start
        };
        let (runtime, value) = (self.0.at(at), Ident::new("__value", generated_at(at)));
        // Arithmetic on bare numbers has no type of its own.
        let is_typed = mentions(expr.to_token_stream(), &|_| true);
        let ty = (!is_typed).then(|| quote!(: ::core::primitive::u64));
        quote_spanned! {generated_at(at)=> {
            let #value #ty = #expr;
            #runtime::expansion::reader::<#target, _>(&#value).read(#value)
        }}
    }

    /// `expr`, with an error that points from it to the option's name if it has another type.
    fn typed(&self, setting: &Setting, expr: &Expr) -> TokenStream {
        let (at, runtime) = (setting.key, self.0.at(setting.key));
        let ty = match setting.spec.shape {
            Shape::Flag | Shape::Bool => quote_spanned!(generated_at(at)=> ::core::primitive::bool),
            Shape::Float => quote_spanned!(generated_at(at)=> ::core::primitive::f64),
            Shape::Duration => quote_spanned!(generated_at(at)=> ::core::time::Duration),
            Shape::Rate => quote_spanned!(generated_at(at)=> #runtime::Rate),
            Shape::Word | Shape::Switch => {
                let mut name = camel(setting.spec.name);
                name.set_span(generated_at(at));
                quote!(#runtime::#name)
            }
            _ => return expr.to_token_stream(),
        };
        let value = local("value");
        quote!({ let #value: #ty = #expr; #value })
    }
}

fn float(value: f64) -> TokenStream {
    Literal::f64_suffixed(value).into_token_stream()
}

fn duration(value: Duration) -> TokenStream {
    let (seconds, nanos) = (value.as_secs(), value.subsec_nanos());
    quote!(::core::time::Duration::new(#seconds, #nanos))
}

pub(crate) fn camel(name: &str) -> Ident {
    let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
    let name: String = name.split('_').map(capitalise).collect();
    format_ident!("{name}", span = Span::call_site())
}
