//! The function that takes a node's state and returns the node.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use steadline_syntax::function::Role;
use steadline_syntax::{Diagnostic, Kind, Opt};

use super::needs::{Need, Usage};
use super::params::{Params, keeper};
use super::returns::Outcome;
use super::{Input, checks, direct_call, methods, options};
use crate::advice::{advised, with_advice};
use crate::paths::{generated_at, local};
use crate::values::Values;

pub(super) struct Constructor<'a> {
    input: &'a Input<'a>,
    params: Params<'a>,
    outcome: Outcome,
}

/// How the function takes its item, or for a source its output.
struct Item {
    ty: TokenStream,
    is_borrowed: bool,
    /// An expression that says whether the item outlives a call.
    can_keep: TokenStream,
}

impl<'a> Constructor<'a> {
    pub(super) fn new(input: &'a Input<'a>) -> Self {
        let outcome = Outcome::of(input);
        let params = Params::of(input, &outcome);
        Self {
            input,
            params,
            outcome,
        }
    }

    /// The constructor of a function with no mistakes.
    pub(super) fn build(&self, findings: &TokenStream) -> TokenStream {
        let (input, runtime) = (self.input, &self.input.runtime);
        let (kind, item, output) = (self.kind(), self.item(), &self.outcome.output);
        let Item { ty, can_keep, .. } = &item;
        let pass = self.pass(&item);
        let letters = match input.has_dead_letters() {
            true => quote!(#runtime::expansion::NeedsLetters),
            false => quote!(#runtime::expansion::NoLetters),
        };
        let at_name = input.node.function.sig.ident.span();
        let ends = [quote_spanned!(at_name=> impl), quote_spanned!(at_name=> >)];
        let [start, end] = ends.map(|token| advised("node", token));
        let opaque = quote! {
            #start #runtime::expansion::Body<#kind, Item = #ty, Pass = #pass, Output = #output #end
        };
        let opaque = with_advice(runtime, &opaque);
        let mut node = quote!(#runtime::Node<#kind, #opaque, #letters>);

        let [options, body] = ["options", "body"].map(local);
        let (make_values, methods) = methods::of(input);
        let (define_options, checks) = (options::define(input), checks::types(input));
        let (name, pack, make_body) = (
            Values(runtime).name(input.node),
            self.params.pack(input),
            self.body(&item),
        );
        let mut made = quote! {
            #runtime::expansion::node(#name, #options, #can_keep, #letters, #body)
        };
        if let Some(codec) = methods::codec(input, self.outcome.result()) {
            made = quote!(#runtime::expansion::stored(#made, #codec));
        }
        made.extend(methods);
        let proofs = self.params.proofs();
        for proof in &proofs {
            (node, made) = (quote!(#proof::Then<#node>), quote!(#proof::then(#made)));
        }
        if input.is_concrete() {
            // An error in the return type keeps the compiler quiet about every use of the node.
            let (assertions, support) = (self.assertions(), quote!(#runtime::expansion));
            node = quote!(<#support::Fitting<{ #assertions 0 }> as #support::Proof>::Then<#node>);
        }
        let statements = quote! {
            #findings
            #define_options
            #checks
            #make_values
            #pack
            let #body = #make_body;
            #made
        };
        self.function(&proofs, &self.params.inputs(), &node, &statements)
    }

    /// Takes the constructor's place after a mistake, so that the body is still checked.
    ///
    /// Its return type holds the first error, which silences the compiler about every use of it.
    pub(super) fn stand_in(&self, first: &Diagnostic, findings: &TokenStream) -> TokenStream {
        let input = self.input;
        let checks = (input.node.function.supported).then(|| checks::types(input));
        let (define_options, nested) = (options::define(input), input.original.nested());
        let statements = quote! {
            #findings
            #define_options
            #checks
            { #nested }
            ::core::unreachable!()
        };
        // In the place of a whole type, `compile_error!` would stand for `()`.
        let error = first.to_compile_error();
        self.function(
            &[],
            &self.params.any_inputs(),
            &quote!([(); #error]),
            &statements,
        )
    }

    /// Takes the constructor's place if `file` calls the node as a function.
    ///
    /// It is a constant of no known type, so that any call of it passes.
    pub(super) fn miscalled(&self, file: &str) -> Option<TokenStream> {
        let (input, function) = (self.input, &self.input.node.function);
        let nested = input.original.nested()?;
        let error = direct_call::find(input.node, self.params.count()?, file)?.to_compile_error();
        let (vis, name) = (&function.vis, &function.sig.ident);
        Some(quote!(#vis const #name: [(); #error] = { #nested ::core::unreachable!() };))
    }

    fn function(
        &self,
        proofs: &[&Ident],
        inputs: &TokenStream,
        returned: &TokenStream,
        body: &TokenStream,
    ) -> TokenStream {
        let (function, types) = (&self.input.node.function, &self.input.types);
        let (vis, fn_token, name) = (&function.vis, function.sig.fn_token, &function.sig.ident);
        let (params, written, needed) = (types.params(), types.predicates(), self.predicates());
        let several_places = (!needed.is_empty()).then(|| {
            quote!(#[allow(clippy::multiple_bound_locations, clippy::type_repetition_in_bounds)])
        });
        // Lints such as `dead_code` and `missing_docs` pass over an item that ends in our tokens.
        let end = quote_spanned!(name.span()=> where #(#written,)* #(#needed,)* { #body });
        let runtime = &self.input.runtime;
        let generics = quote!(#(#params,)* #(#proofs: #runtime::expansion::Proof,)*);
        quote!(#several_places #vis #fn_token #name<#generics>(#inputs) -> #returned #end)
    }

    fn needs(&self) -> impl Iterator<Item = Need> {
        let output = Need::new(&self.outcome.output, Usage::Owned);
        self.params.needs().cloned().chain([output])
    }

    fn assertions(&self) -> TokenStream {
        let needs = self.needs().filter(|need| !need.is_asserted);
        needs
            .map(|need| need.assertion(&self.input.runtime))
            .collect()
    }

    /// What the node needs of those types that may be generic.
    fn predicates(&self) -> Vec<TokenStream> {
        let (function, original) = (&self.input.node.function, &self.input.original);
        if !function.supported {
            return Vec::new();
        }
        let error = &self.outcome.error;
        let error = (original.is_generic(error)).then(|| Need::new(error, Usage::Shared));
        let needs = self
            .needs()
            .filter(|need| original.is_method || original.is_generic(&need.ty));
        let declared = function.sig.generics.type_params().map(|it| &it.ident);
        (needs.chain(error).map(|need| need.predicate()))
            .chain(declared.map(|param| quote!(#param: 'static)))
            .collect()
    }

    /// The state, and the closure through which the engine calls the annotated function.
    fn body(&self, item: &Item) -> TokenStream {
        let (input, kind, output) = (self.input, self.kind(), &self.outcome.output);
        let (runtime, ty) = (&input.runtime, &item.ty);
        // A future that is not `Send` is reported at this call.
        let at_name = generated_at(input.node.function.sig.ident.span());
        let paired = matches!(input.node.kind, Kind::Aggregate | Kind::Join);
        let how = paired.then(|| self.pass(item)).into_iter();
        let make = match item.is_borrowed {
            _ if paired => "paired",
            true => "borrowed",
            false => "owned",
        };
        let make = Ident::new(make, at_name);
        let assertions = (!input.is_concrete()).then(|| self.assertions());
        let witnesses = self.needs().map(|need| need.witness());

        let [state, item, second, cx] = ["state", "item", "second", "cx"].map(local);
        let item = if paired {
            quote!((#item, #second))
        } else {
            quote!(#item)
        };
        let (nested, unpack) = (input.original.nested(), self.params.unpack());
        let result = (self.outcome).of_call(&input.original.call(self.params.arguments()), runtime);
        let closure = quote_spanned!(at_name=> async |#state, #item, #cx| { #unpack #result });
        quote!({
            #nested
            #assertions
            #runtime::expansion::Probe::<(#(#witnesses,)*)>::NEW
                .maker()
                .#make::<#kind, #(#how,)* #ty, #output, _, _>(#state, #closure)
        })
    }

    /// How the engine hands the function its item.
    fn pass(&self, item: &Item) -> TokenStream {
        let (types, runtime) = (&self.input.types, &self.input.runtime);
        let how = match item.is_borrowed {
            true => quote!(#runtime::expansion::Borrowed),
            false => quote!(#runtime::expansion::Owned),
        };
        let paired = |role: &Role| match role {
            Role::Accumulator(ty) => {
                let ty = types.ty(ty);
                Some(quote!(#runtime::expansion::Folding<#how, #ty>))
            }
            Role::RightItem { item, .. } => {
                let ty = types.ty(item);
                Some(quote!(#runtime::expansion::Joining<#ty>))
            }
            _ => None,
        };
        let paired = self.input.node.function.roles.iter().find_map(paired);
        paired.unwrap_or(how)
    }

    fn kind(&self) -> TokenStream {
        let (node, runtime) = (self.input.node, &self.input.runtime);
        match node.kind {
            Kind::Source => quote!(#runtime::kind::Source),
            Kind::Sink if node.options.is_on(Opt::Batch) => quote!(#runtime::kind::BatchSink),
            Kind::Sink => quote!(#runtime::kind::Sink),
            Kind::Transform if self.outcome.each.is_some() => {
                quote!(#runtime::kind::BatchTransform)
            }
            Kind::Aggregate => quote!(#runtime::kind::Aggregate),
            Kind::Join => quote!(#runtime::kind::Join),
            _ => quote!(#runtime::kind::Transform),
        }
    }

    fn item(&self) -> Item {
        let (types, runtime) = (&self.input.types, &self.input.runtime);
        let mut roles = self.input.node.function.roles.iter();
        let found = roles.find_map(|role| match role {
            Role::BorrowedItem(ty) => Some((types.ty(ty), true, quote!(true))),
            Role::OwnedItem(written) => {
                let ty = types.ty(written);
                let keeper = keeper(&ty, runtime);
                Some((ty, false, quote!(#keeper.can_keep())))
            }
            Role::Output { item, raw } => {
                Some((quote!(#runtime::Output<#item, #raw>), false, quote!(true)))
            }
            _ => None,
        });
        let (ty, is_borrowed, can_keep) = found.expect("a node with no mistakes has an item");
        Item {
            ty,
            is_borrowed,
            can_keep,
        }
    }
}
