//! Expands `#[derive(Classify)]`.

mod attr;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Field, Fields, Member};

use self::attr::{Attrs, Target};
use crate::paths::{Runtime, local, mentions};
use crate::values::camel;

/// A variant, or the whole of a struct.
struct Case<'a> {
    path: TokenStream,
    variant: Option<&'a Ident>,
    written: &'a [Attribute],
    fields: &'a Fields,
    verdict: Option<&'static str>,
    wait: Option<Member>,
}

pub(crate) fn expand(input: &DeriveInput) -> TokenStream {
    let mut errors = Vec::new();
    let (whole, cases) = parse(input, &mut errors);
    let runtime = Runtime::new(whole.runtime);
    let (some, none) = (
        quote!(::core::option::Option::Some),
        quote!(::core::option::Option::None),
    );

    let declared = cases.iter().filter_map(|case| {
        let (path, wait, field) = (&case.path, local("wait"), case.wait.iter());
        let verdict = verdict(case.verdict?, case.wait_field(), &runtime);
        Some(quote!(#path { #(#field: #wait,)* .. } => #some(#verdict),))
    });
    let fallback = whole.verdict.map(|name| {
        let verdict = verdict(name, None, &runtime);
        quote!(.or(#some(#verdict)))
    });
    let wrapped = cases.iter().filter_map(|case| {
        let (path, (member, _), field) = (&case.path, case.wrapped_field()?, local("field"));
        Some(quote!(#path { #member: #field, .. } => #runtime::expansion::Field::new(#field).error(),))
    });

    let name = &input.ident;
    let variants = cases.iter().map(|Case { path, variant, .. }| {
        let suffix = [Some(name), *variant].into_iter().flatten();
        let suffix: String = suffix.map(|it| format!("::{}", it.unraw())).collect();
        quote!(#path { .. } => #some(::core::concat!(::core::module_path!(), #suffix)),)
    });
    let (generics, arguments, clause) = input.generics.split_for_impl();
    let (written, needed) = (
        clause.iter().flat_map(|it| &it.predicates),
        bounds(input, &cases),
    );
    // A registration is one value, so it cannot stand for every instance of a generic type.
    let register = (input.generics.params.is_empty() && errors.is_empty()).then(|| {
        let registration = quote!(#runtime::expansion::register::<#name>());
        quote!(#runtime::expansion::inventory::submit!(#registration);)
    });
    let errors = errors.iter().map(Error::to_compile_error);
    quote! {
        #(#errors)*
        #[automatically_derived]
        #[allow(deprecated, unreachable_patterns)]
        impl #generics #runtime::Classify for #name #arguments where #(#written,)* #(#needed,)* {
            fn classify(&self) -> ::core::option::Option<#runtime::Verdict> {
                match self {
                    #(#declared)*
                    _ => #runtime::Classify::wrapped(self).and_then(#runtime::expansion::classify) #fallback,
                }
            }

            fn wrapped(&self) -> ::core::option::Option<&(dyn ::core::error::Error + 'static)> {
                match self { #(#wrapped)* _ => #none }
            }

            fn variant(&self) -> ::core::option::Option<&'static ::core::primitive::str> {
                match self { #(#variants)* _ => #none }
            }
        }
        #register
    }
}

fn parse<'a>(input: &'a DeriveInput, errors: &mut Vec<Error>) -> (Attrs, Vec<Case<'a>>) {
    let case = |variant: Option<_>, written, fields, attrs: &mut Attrs| Case {
        path: variant.map_or(quote!(Self), |name| quote!(Self::#name)),
        variant,
        written,
        fields,
        verdict: attrs.verdict.take(),
        wait: attrs.wait.take(),
    };
    match &input.data {
        Data::Struct(data) => {
            let mut whole = Attrs::parse(&input.attrs, Target::Struct(&data.fields), errors);
            let only = case(None, &input.attrs, &data.fields, &mut whole);
            (whole, vec![only])
        }
        Data::Enum(data) => {
            let whole = Attrs::parse(&input.attrs, Target::Enum, errors);
            let cases = data.variants.iter().map(|variant| {
                let (name, written, fields) = (&variant.ident, &variant.attrs, &variant.fields);
                let mut attrs = Attrs::parse(written, Target::Variant(fields), errors);
                case(Some(name), written, fields, &mut attrs)
            });
            (whole, cases.collect())
        }
        Data::Union(data) => {
            let message = "`Classify` cannot be derived for a union";
            errors.push(attr::error(
                data.union_token,
                message,
                "use an enum or a struct",
            ));
            (Attrs::parse(&input.attrs, Target::Enum, errors), Vec::new())
        }
    }
}

fn verdict(name: &str, wait: Option<&Field>, runtime: &Runtime) -> TokenStream {
    let variant = camel(name);
    let wait = wait.map(|Field { ty, .. }| {
        let wait = local("wait");
        quote!(#runtime::expansion::wait::<#ty>(#wait))
    });
    match wait {
        Some(wait) => quote!(#runtime::Verdict::#variant(#wait)),
        None if name == "throttled" => {
            quote!(#runtime::Verdict::#variant(::core::option::Option::None))
        }
        None => quote!(#runtime::Verdict::#variant),
    }
}

/// Without these, a wrapped error of a generic type would be taken for a field that is no error.
fn bounds(input: &DeriveInput, cases: &[Case<'_>]) -> Vec<TokenStream> {
    let params = || input.generics.type_params().map(|param| &param.ident);
    let sources = cases.iter().filter_map(|case| {
        let (_, field) = case.wrapped_field()?;
        (case.is_transparent() || is_source(field)).then_some(field.ty.to_token_stream())
    });
    let is_generic = |ty: &TokenStream| {
        let first = ty.clone().into_iter().take(1).collect();
        mentions(first, &|ident| params().any(|param| param == ident))
    };
    let errors = sources
        .filter(is_generic)
        .map(|ty| quote!(#ty: ::core::error::Error));
    errors
        .chain(params().map(|param| quote!(#param: 'static)))
        .collect()
}

impl Case<'_> {
    fn wait_field(&self) -> Option<&Field> {
        let wait = self.wait.as_ref()?;
        let mut fields = self.fields.members().zip(self.fields);
        fields.find_map(|(member, field)| (member == *wait).then_some(field))
    }

    /// The field that may hold another error: the one that thiserror would pick, or the only one.
    fn wrapped_field(&self) -> Option<(Member, &Field)> {
        let fields = || self.fields.members().zip(self.fields);
        (fields().find(|(_, field)| is_marked(field)))
            .or_else(|| fields().find(|(_, field)| is_source(field) || self.fields.len() == 1))
    }

    fn is_transparent(&self) -> bool {
        let is_word = |attr: &Attribute| {
            attr.parse_args::<Ident>()
                .is_ok_and(|it| it == "transparent")
        };
        (self.written.iter()).any(|attr| attr.path().is_ident("error") && is_word(attr))
    }
}

fn is_marked(field: &Field) -> bool {
    let mut paths = field.attrs.iter().map(Attribute::path);
    paths.any(|path| path.is_ident("source") || path.is_ident("from"))
}

fn is_source(field: &Field) -> bool {
    is_marked(field) || field.ident.as_ref().is_some_and(|name| name == "source")
}
