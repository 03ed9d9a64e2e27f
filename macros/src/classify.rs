//! Expands `#[derive(Classify)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Error, Field, Fields, Member, Path};

use crate::paths::{Runtime, local};
use crate::values::camel;

const VERDICTS: [&str; 8] = [
    "refused",
    "transient",
    "throttled",
    "exhausted",
    "permanent",
    "broken",
    "unknown",
    "fatal",
];

/// What the `#[classify]` attributes on a type or a variant say.
#[derive(Default)]
struct Options {
    verdict: Option<&'static str>,
    /// The field that holds a `throttled` wait.
    wait: Option<Member>,
    runtime: Option<Path>,
}

struct Case<'a> {
    path: TokenStream,
    fields: &'a Fields,
    options: Options,
}

pub(crate) fn expand(input: DeriveInput) -> TokenStream {
    let mut errors = Vec::new();
    let whole = options(&input.attrs, &mut errors);
    let runtime = Runtime::new(whole.runtime.as_ref());
    let fallback = whole.verdict.map(|name| verdict(name, false, &runtime));
    let cases = cases(&input, whole, &mut errors);

    let (wrapped, wait) = (local("wrapped"), local("wait"));
    let some = quote!(::core::option::Option::Some);
    let declared = cases.iter().filter_map(|Case { path, options, .. }| {
        let value = verdict(options.verdict?, options.wait.is_some(), &runtime);
        let field = options.wait.iter();
        Some(quote!(#path { #(#field: #wait,)* .. } => return #some(#value),))
    });
    let inner = cases.iter().filter_map(|case| {
        let (path, field) = (&case.path, wrapped_field(case)?);
        Some(quote! {
            #path { #field: #wrapped, .. } => {
                use #runtime::expansion::wrappers::*;
                (&&&#runtime::expansion::Field(#wrapped)).wrapped_error()
            }
        })
    });
    let fallback = fallback.map(|verdict| quote!(.or(#some(#verdict))));

    let name = &input.ident;
    let (generics, arguments, clause) = input.generics.split_for_impl();
    let register = input.generics.params.is_empty().then(|| {
        quote!(#runtime::expansion::inventory::submit!(#runtime::expansion::Registration::of::<#name>());)
    });
    let errors = errors.iter().map(Error::to_compile_error);
    quote! {
        #(#errors)*
        #[automatically_derived]
        #[allow(unreachable_patterns, unreachable_code, deprecated)]
        impl #generics #runtime::Classify for #name #arguments #clause {
            fn classify(&self) -> ::core::option::Option<#runtime::Verdict> {
                match self { #(#declared)* _ => {} }
                #runtime::Classify::wrapped(self).and_then(#runtime::expansion::classify) #fallback
            }

            fn wrapped(&self) -> ::core::option::Option<&(dyn ::core::error::Error + 'static)> {
                match self { #(#inner)* _ => ::core::option::Option::None }
            }
        }
        #register
    }
}

fn cases<'a>(input: &'a DeriveInput, whole: Options, errors: &mut Vec<Error>) -> Vec<Case<'a>> {
    match &input.data {
        Data::Struct(data) => vec![Case {
            path: quote!(Self),
            fields: &data.fields,
            options: whole,
        }],
        Data::Enum(data) => {
            let case = |variant: &'a syn::Variant| {
                let name = &variant.ident;
                Case {
                    path: quote!(Self::#name),
                    fields: &variant.fields,
                    options: options(&variant.attrs, errors),
                }
            };
            data.variants.iter().map(case).collect()
        }
        Data::Union(data) => {
            let message = "`Classify` can be derived for an enum or a struct, not for a union";
            errors.push(Error::new_spanned(data.union_token, message));
            Vec::new()
        }
    }
}

fn options(attrs: &[Attribute], errors: &mut Vec<Error>) -> Options {
    let mut options = Options::default();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("classify")) {
        let parsed = attr.parse_nested_meta(|meta| {
            if meta.path.is_ident("crate") {
                options.runtime = Some(meta.value()?.parse()?);
                return Ok(());
            }
            let Some(name) = VERDICTS.into_iter().find(|name| meta.path.is_ident(name)) else {
                let verdicts = VERDICTS.map(|name| format!("`{name}`")).join(", ");
                return Err(meta.error(format!(
                    "this is not a verdict\nhelp: write one of {verdicts}"
                )));
            };
            if let Some(first) = options.verdict.replace(name) {
                return Err(meta.error(format!(
                    "an error has one verdict, and this is already `{first}`"
                )));
            }
            if name == "throttled" && meta.input.peek(syn::Token![=]) {
                options.wait = Some(meta.value()?.parse()?);
            }
            Ok(())
        });
        errors.extend(parsed.err());
    }
    options
}

fn verdict(name: &str, has_wait: bool, runtime: &Runtime) -> TokenStream {
    let (variant, wait) = (camel(name), local("wait"));
    match name {
        "throttled" if has_wait => {
            quote!(#runtime::Verdict::#variant(::core::convert::Into::into(*#wait)))
        }
        "throttled" => quote!(#runtime::Verdict::#variant(::core::option::Option::None)),
        _ => quote!(#runtime::Verdict::#variant),
    }
}

/// The field that may hold another error: the one that thiserror would pick, or else the only one.
fn wrapped_field(case: &Case<'_>) -> Option<Member> {
    let marked = |field: &Field| {
        let mut paths = field.attrs.iter().map(Attribute::path);
        paths.any(|path| path.is_ident("source") || path.is_ident("from"))
    };
    let named = |field: &Field| field.ident.as_ref().is_some_and(|name| name == "source");
    let fields = case.fields;
    let place = fields
        .iter()
        .position(marked)
        .or_else(|| fields.iter().position(named));
    fields
        .members()
        .nth(place.or((fields.len() == 1).then_some(0))?)
}
