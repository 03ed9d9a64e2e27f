//! The one walk over a body's syntax tree.

use std::collections::HashMap;

use proc_macro2::{Delimiter, Group, Punct, Spacing, TokenStream, TokenTree};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Ident, Macro, Pat, Stmt, Token};

use super::{Arena, Body, Entry, Form, Position, Site, Variable, types};
use crate::analysis::{Definition, Index};
use steadline_syntax::Kind;
use steadline_syntax::function::Role;
use steadline_syntax::tree::name_of;

/// Methods that run a closure before they return, or as the caller drives their result.
const INLINE_ADAPTERS: &[&str] = &[
    "map",
    "map_err",
    "map_or",
    "map_or_else",
    "and_then",
    "or_else",
    "then",
    "filter",
    "filter_map",
    "flat_map",
    "find_map",
    "fold",
    "try_fold",
    "for_each",
    "try_for_each",
    "for_each_concurrent",
    "try_for_each_concurrent",
    "unwrap_or_else",
    "ok_or_else",
    "any",
    "all",
];

impl<'a> Body<'a> {
    pub(crate) fn new(index: &'a Index<'a>, function: &'a Definition<'a>) -> Self {
        let mut builder = Builder {
            body: Self {
                index,
                function,
                variables: Vec::new(),
                entries: Vec::new(),
                steps: Vec::new(),
            },
            arena: &function.arena,
            parent: None,
            in_scope: HashMap::new(),
            declared: Vec::new(),
        };
        builder.parameters();
        builder.visit_block(function.block);
        Self {
            variables: exact(builder.body.variables),
            entries: exact(builder.body.entries),
            ..builder.body
        }
    }
}

/// `items` with no room to spare. An allocator may ignore `shrink_to_fit`.
fn exact<T>(mut items: Vec<T>) -> Vec<T> {
    let mut exact = Vec::with_capacity(items.len());
    exact.append(&mut items);
    exact
}

struct Builder<'a> {
    body: Body<'a>,
    arena: &'a Arena,
    parent: Option<usize>,
    /// The variables of each name, the innermost last.
    in_scope: HashMap<String, Vec<usize>>,
    declared: Vec<usize>,
}

impl<'a> Builder<'a> {
    fn parameters(&mut self) {
        let Body {
            index, function, ..
        } = self.body;
        for (position, input) in function.sig.inputs.iter().enumerate() {
            let role = function
                .node
                .as_ref()
                .and_then(|node| node.function.roles.get(position));
            let from_item = match &function.node {
                Some(node) if node.kind != Kind::Edge => {
                    matches!(role, Some(Role::BorrowedItem(_) | Role::OwnedItem(_)))
                }
                _ => matches!(input, FnArg::Typed(_)),
            };
            let first = self.body.variables.len();
            match input {
                FnArg::Receiver(_) => self.declare(None, None, index.self_type(function)),
                FnArg::Typed(param) => {
                    self.bind(&param.pat, None, index.type_path(function.scope, &param.ty))
                }
            }
            for variable in &mut self.body.variables[first..] {
                (variable.parameter, variable.from_item) = (Some(position), from_item);
            }
        }
    }

    fn declare(&mut self, ident: Option<&'a Ident>, source: Option<usize>, ty: Option<String>) {
        let name = ident.map_or_else(|| "self".to_owned(), name_of);
        let from_item = source.is_some_and(|source| Site::new(&self.body, source).uses_item());
        let id = self.body.variables.len();
        self.in_scope.entry(name.clone()).or_default().push(id);
        self.declared.push(id);
        self.body.variables.push(Variable {
            name,
            ident,
            parameter: None,
            from_item,
            source,
            is_error: false,
            uses: Vec::new(),
            ty,
        });
    }

    fn bind(&mut self, pattern: &'a Pat, source: Option<usize>, ty: Option<String>) {
        match pattern {
            Pat::Type(typed) => {
                let ty = self
                    .body
                    .index
                    .type_path(self.body.function.scope, &typed.ty);
                self.bind(&typed.pat, source, ty);
            }
            Pat::Guard(guarded) => {
                self.bind(&guarded.pat, source, ty);
                self.visit_expr(&guarded.guard);
            }
            Pat::Struct(fields) => {
                let Body {
                    index, function, ..
                } = self.body;
                let owner = ty.unwrap_or_else(|| index.resolve(function.scope, &fields.path));
                for field in &fields.fields {
                    self.bind(&field.pat, source, index.field_type(&owner, &field.member));
                }
            }
            _ => {
                let ty = ty.filter(|_| matches!(pattern, Pat::Ident(_)));
                let is_error = super::handler::has_variant(pattern, "Err");
                for ident in idents(pattern) {
                    self.declare(Some(ident), source, ty.clone());
                    self.body
                        .variables
                        .last_mut()
                        .expect("it was just declared")
                        .is_error = is_error;
                }
            }
        }
    }

    fn scoped(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = self.declared.len();
        walk(self);
        for id in self.declared.drain(outer..) {
            self.in_scope
                .get_mut(&self.body.variables[id].name)
                .map(Vec::pop);
        }
    }

    fn variable(&self, name: &str) -> Option<usize> {
        self.in_scope.get(name)?.last().copied()
    }

    fn name(&mut self, id: usize, variables: impl IntoIterator<Item = usize>) {
        let named = &mut self.body.entries[id].variables;
        let variables = variables.into_iter();
        let variables = variables.inspect(|&variable| self.body.variables[variable].uses.push(id));
        *named = named.iter().copied().chain(variables).collect();
    }

    fn keep(&mut self, exprs: Vec<Expr>) -> &'a [Expr] {
        self.arena = self.arena.next.get_or_init(|| {
            Box::new(Arena {
                exprs: exact(exprs),
                ..Arena::default()
            })
        });
        &self.arena.exprs
    }

    fn expr(&mut self, expr: &'a Expr, position: Position<'a>) -> usize {
        match expr {
            Expr::Paren(inner) => return self.expr(&inner.expr, position),
            Expr::Group(inner) => return self.expr(&inner.expr, position),
            _ => {}
        }
        let (id, parent) = (self.body.entries.len(), self.parent);
        let runs_inline = self.runs_inline(expr);
        let (call, ty, variables) = (None, None, Box::default());
        let form = Form::of(expr);
        self.body.entries.push(Entry {
            expr,
            parent,
            end: id,
            position,
            form,
            runs_inline,
            call,
            ty,
            library: None,
            variables,
        });
        if form.is_step() {
            self.body.steps.push(id);
        }
        self.parent = Some(id);
        self.children(id, expr);
        self.parent = parent;
        self.body.entries[id].end = self.body.entries.len();
        self.body.entries[id].call = types::call(Site::new(&self.body, id)).map(Box::new);
        self.body.entries[id].ty = types::type_of(Site::new(&self.body, id)).map(Into::into);
        self.body.entries[id].library = types::library(Site::new(&self.body, id));
        id
    }

    /// Any other closure may run on another thread, once only, or under a retry of its own.
    fn runs_inline(&self, expr: &Expr) -> bool {
        let parent = self.parent.map(|parent| &self.body.entries[parent]);
        let is_adapter = |expr: &Expr| match expr {
            Expr::MethodCall(call) => INLINE_ADAPTERS.iter().any(|name| call.method == name),
            _ => false,
        };
        parent.is_none_or(|parent| parent.runs_inline)
            && (!matches!(expr, Expr::Closure(_))
                || parent.is_some_and(|parent| is_adapter(parent.expr)))
    }

    fn children(&mut self, id: usize, expr: &'a Expr) {
        match expr {
            Expr::Path(name) => {
                let variable = name
                    .path
                    .get_ident()
                    .and_then(|name| self.variable(&name_of(name)));
                self.name(id, variable);
            }
            Expr::Macro(call) => self.macro_arguments(id, &call.mac),
            Expr::Verbatim(tokens) => self.scan(id, tokens.clone(), true),
            Expr::Let(test) => {
                let source = self.expr(&test.expr, Position::Value);
                self.bind(&test.pat, Some(source), None);
            }
            Expr::Match(test) => {
                let source = self.expr(&test.expr, Position::Value);
                for arm in &test.arms {
                    self.bound_in(&arm.pat, source, |builder| builder.visit_expr(&arm.body));
                }
            }
            Expr::ForLoop(each) => {
                let source = self.expr(&each.expr, Position::Value);
                self.bound_in(&each.pat, source, |builder| builder.visit_block(&each.body));
            }
            Expr::Closure(closure) => self.scoped(|builder| {
                // In `rows.iter().map(|row| …)`, a row is as much the item as the rows are.
                let adapter = Site::new(&builder.body, id).parent();
                let receiver =
                    adapter.filter(|it| matches!(it.expr(), Expr::MethodCall(_)) && it.id + 1 < id);
                let from_item = receiver.is_some_and(|it| it.at(it.id + 1).uses_item());
                let first = builder.body.variables.len();
                closure
                    .inputs
                    .iter()
                    .for_each(|input| builder.bind(input, None, None));
                builder.body.variables[first..]
                    .iter_mut()
                    .for_each(|it| it.from_item = from_item);
                builder.visit_expr(&closure.body);
            }),
            Expr::If(_) | Expr::While(_) => self.scoped(|builder| visit::visit_expr(builder, expr)),
            _ => visit::visit_expr(self, expr),
        }
    }

    fn bound_in(&mut self, pattern: &'a Pat, source: usize, walk: impl FnOnce(&mut Self)) {
        self.scoped(|builder| {
            builder.bind(pattern, Some(source), None);
            walk(builder);
        });
    }

    fn macro_arguments(&mut self, id: usize, call: &Macro) {
        let is_document = call
            .path
            .segments
            .last()
            .is_some_and(|it| it.ident == "json" || it.ident == "doc");
        let tokens = match is_document {
            true => as_expressions(call.tokens.clone()),
            false => call.tokens.clone(),
        };
        let arguments = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens);
        self.scan(id, call.tokens.clone(), arguments.is_err());
        for argument in self.keep(arguments.into_iter().flatten().collect()) {
            self.visit_expr(argument);
        }
    }

    /// Finds the variables in format strings and, if the tokens are `opaque`, anywhere among them.
    fn scan(&mut self, id: usize, tokens: TokenStream, opaque: bool) {
        for token in tokens {
            let names = match token {
                TokenTree::Literal(literal) => captures(&literal.to_string()),
                TokenTree::Ident(name) if opaque => vec![name_of(&name)],
                TokenTree::Group(group) if opaque || group.delimiter() == Delimiter::None => {
                    self.scan(id, group.stream(), opaque);
                    continue;
                }
                _ => continue,
            };
            let variables: Vec<_> = names
                .iter()
                .filter_map(|name| self.variable(name))
                .collect();
            self.name(id, variables);
        }
    }

    fn statement_macro(&mut self, mac: &Macro, position: Position<'a>) {
        let call = Expr::Macro(syn::ExprMacro {
            attrs: Vec::new(),
            mac: mac.clone(),
        });
        let kept = self.keep(vec![call]);
        self.expr(&kept[0], position);
    }
}

impl<'a> Visit<'a> for Builder<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        self.expr(expr, Position::Value);
    }

    fn visit_block(&mut self, block: &'a syn::Block) {
        self.scoped(|builder| visit::visit_block(builder, block));
    }

    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        let position = |semicolon: Option<_>| {
            semicolon.map_or(Position::Value, |_: Token![;]| Position::Statement)
        };
        match stmt {
            Stmt::Expr(expr, semicolon) => _ = self.expr(expr, position(*semicolon)),
            Stmt::Macro(call) => self.statement_macro(&call.mac, position(call.semi_token)),
            // A local `macro_rules!` can name the variables around it.
            Stmt::Item(syn::Item::Macro(definition)) => {
                self.statement_macro(&definition.mac, Position::Statement)
            }
            Stmt::Item(_) => {}
            Stmt::Local(local) => {
                let source = local
                    .init
                    .as_ref()
                    .map(|init| self.expr(&init.expr, Position::Let(&local.pat)));
                if let Some((_, otherwise)) =
                    local.init.as_ref().and_then(|init| init.diverge.as_ref())
                {
                    self.visit_expr(otherwise);
                }
                let ty = source.and_then(|it| Site::new(&self.body, it).ty().map(str::to_owned));
                self.bind(&local.pat, source, ty);
            }
        }
    }

    fn visit_attribute(&mut self, _: &'a syn::Attribute) {}

    fn visit_angle_bracketed_generic_arguments(
        &mut self,
        _: &'a syn::AngleBracketedGenericArguments,
    ) {
    }
}

pub(super) fn idents(pattern: &Pat) -> Vec<&Ident> {
    struct Idents<'a>(Vec<&'a Ident>);

    impl<'a> Visit<'a> for Idents<'a> {
        fn visit_pat_ident(&mut self, pattern: &'a syn::PatIdent) {
            self.0.push(&pattern.ident);
            visit::visit_pat_ident(self, pattern);
        }

        fn visit_expr(&mut self, _: &'a Expr) {}
    }

    let mut idents = Idents(Vec::new());
    idents.visit_pat(pattern);
    idents.0
}

/// Turns `{ "a": b }`, as `json!` and `doc!` take it, into `["a" = b]`, which parses.
fn as_expressions(tokens: TokenStream) -> TokenStream {
    let mut after_literal = false;
    let convert = |token| {
        let is_key = std::mem::replace(&mut after_literal, matches!(token, TokenTree::Literal(_)));
        match token {
            TokenTree::Punct(colon) if is_key && colon.as_char() == ':' => {
                Punct::new('=', Spacing::Alone).into()
            }
            TokenTree::Group(group) if group.delimiter() != Delimiter::Parenthesis => {
                Group::new(Delimiter::Bracket, as_expressions(group.stream())).into()
            }
            token => token,
        }
    };
    tokens.into_iter().map(convert).collect()
}

/// The names that a format string may capture: `a` and `b` in `"{a:>b$}"`.
fn captures(literal: &str) -> Vec<String> {
    let placeholders = literal
        .split('{')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0));
    let words =
        placeholders.flat_map(|inside| inside.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.map(str::to_owned).collect()
}
