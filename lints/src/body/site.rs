//! One expression, with the way to those around it.

use std::iter::successors;

use syn::{Expr, ImplItem, Pat};

use super::{Body, Call, Entry, Form, Position, Style, Variable};
use crate::analysis::{Definition, FunctionId};
use crate::library::Library;
use steadline_syntax::options::{VERDICTS, Value};
use steadline_syntax::{Node, Region};

/// An expression in a [`Body`]. Parentheses have no site of their own.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) body: &'a Body<'a>,
    pub(super) id: usize,
}

impl PartialEq for Site<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && std::ptr::eq(self.body, other.body)
    }
}

/// Getting around.
impl<'a> Site<'a> {
    pub(super) fn new(body: &'a Body<'a>, id: usize) -> Self {
        Self { body, id }
    }

    pub(super) fn entry(self) -> &'a Entry<'a> {
        &self.body.entries[self.id]
    }

    pub(super) fn at(self, id: usize) -> Self {
        Self { id, ..self }
    }

    pub(crate) fn parent(self) -> Option<Self> {
        self.entry().parent.map(|id| self.at(id))
    }

    pub(crate) fn ancestors(self) -> impl Iterator<Item = Self> {
        successors(self.parent(), |site| site.parent())
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let inside = move |id| (id < self.entry().end).then(|| self.at(id));
        successors(inside(self.id + 1), move |child| inside(child.entry().end))
    }

    /// The child that is `expr`.
    pub(crate) fn child(self, expr: &Expr) -> Option<Self> {
        self.children()
            .find(|child| std::ptr::eq(child.expr(), steadline_syntax::tree::bare_expr(expr)))
    }

    /// Itself and everything inside it.
    pub(crate) fn subtree(self) -> impl Iterator<Item = Self> {
        (self.id..self.entry().end).map(move |id| self.at(id))
    }

    /// Whether `other` is in its subtree.
    pub(crate) fn contains(self, other: Self) -> bool {
        (self.id..self.entry().end).contains(&other.id)
    }

    /// Everything that is written after it.
    pub(crate) fn following(self) -> impl Iterator<Item = Self> {
        (self.entry().end..self.body.entries.len()).map(move |id| self.at(id))
    }

    /// `a` in `a.b()`, `a.await` or `a?`.
    pub(crate) fn operand(self) -> Option<Self> {
        let is_postfix = matches!(
            self.entry().form,
            Form::MethodCall | Form::Await | Form::Try
        );
        self.children().next().filter(|_| is_postfix)
    }

    /// Itself, its operand, and so on to the start of the chain.
    pub(crate) fn chain(self) -> impl Iterator<Item = Self> {
        successors(Some(self), |site| site.operand())
    }

    /// Like [`Site::chain`], but also through the variables that hold a builder.
    pub(crate) fn builder(self) -> impl Iterator<Item = Self> {
        let links = successors(Some(self), |site| site.operand().or_else(|| site.source()));
        links.take_while(move |link| *link == self || !link.is_await())
    }

    /// The links of the chain that come after it.
    pub(crate) fn consumers(self) -> impl Iterator<Item = Self> {
        let next = |site: &Self| {
            site.parent()
                .filter(|parent| parent.operand() == Some(*site))
        };
        successors(next(&self), next)
    }

    /// The whole chain that it is a link of.
    pub(crate) fn chain_end(self) -> Self {
        self.consumers().last().unwrap_or(self)
    }

    /// What it passes for the callee's parameter in this place, `self` included.
    pub(crate) fn passed(self, parameter: usize) -> Option<Self> {
        self.children()
            .nth(parameter + usize::from(matches!(self.expr(), Expr::Call(_))))
    }

    /// The statements of an `if`'s first branch, and its `else`.
    pub(crate) fn branches(self) -> Option<(Vec<Self>, Option<Self>)> {
        let Expr::If(test) = self.expr() else {
            return None;
        };
        let mut then: Vec<_> = self.children().skip(1).collect();
        let otherwise = test.else_branch.as_ref().and_then(|_| then.pop());
        Some((then, otherwise))
    }

    pub(crate) fn arguments(self) -> impl Iterator<Item = Self> {
        self.children()
            .skip(usize::from(!matches!(self.expr(), Expr::Macro(_))))
    }

    pub(crate) fn argument(self, position: usize) -> Option<Self> {
        self.arguments().nth(position)
    }
}

/// What it is.
impl<'a> Site<'a> {
    pub(crate) fn expr(self) -> &'a Expr {
        self.entry().expr
    }

    pub(crate) fn position(self) -> Position<'a> {
        self.entry().position
    }

    /// The tokens that name it best.
    pub(crate) fn region(self) -> Region {
        match self.expr() {
            Expr::MethodCall(call) => call.method.span().into(),
            Expr::Call(call) => Region::of(&call.func),
            Expr::Macro(call) => Region::of(&call.mac.path).to(call.mac.bang_token.span),
            Expr::Loop(each) => each.loop_token.span.into(),
            Expr::While(each) => each.while_token.span.into(),
            Expr::ForLoop(each) => Region::of(each.for_token).to(Region::of(&each.expr)),
            expr => Region::of(expr),
        }
    }

    /// The path of its type, where a declaration gives it away.
    pub(crate) fn ty(self) -> Option<&'a str> {
        self.entry().ty.as_deref()
    }

    /// The library that it, or the start of its chain, comes from.
    pub(crate) fn library(self) -> Option<&'static Library> {
        self.entry().library
    }

    /// The last name of what it calls, or nothing.
    pub(crate) fn name(self) -> &'a str {
        self.call().map_or("", Call::name)
    }

    pub(crate) fn call(self) -> Option<&'a Call> {
        self.entry().call.as_deref()
    }

    /// Whether it calls a function, method or macro with one of these names.
    pub(crate) fn calls(self, names: &[&str]) -> bool {
        self.call().is_some_and(|call| names.contains(&call.name()))
    }

    pub(crate) fn calls_as(self, style: Style, names: &[&str]) -> bool {
        self.call().is_some_and(|call| call.style == style) && self.calls(names)
    }

    /// The crate's own function that it calls.
    pub(crate) fn target(self) -> Option<&'a Definition<'a>> {
        Some(&self.body.index.functions[self.call()?.target?])
    }

    /// The annotated function that it calls.
    pub(crate) fn node(self) -> Option<(FunctionId, &'a Node)> {
        Some((self.call()?.target?, self.target()?.node.as_deref()?))
    }

    /// Like [`Site::target`], but not a node or an edge, which the rules check in its own right.
    pub(crate) fn helper(self) -> Option<FunctionId> {
        self.target()?
            .node
            .is_none()
            .then_some(self.call()?.target?)
    }

    /// The crate's own function that it names, whether to call it or to pass it on.
    pub(crate) fn function(self) -> Option<FunctionId> {
        let Body {
            index, function, ..
        } = self.body;
        if self.entry().form == Form::Path
            && let Expr::Path(name) = self.expr()
        {
            return index.function(&index.resolve(function.scope, &name.path));
        }
        self.call()?.target
    }

    pub(crate) fn variable(self) -> Option<&'a Variable<'a>> {
        self.variables()
            .next()
            .filter(|_| self.entry().form == Form::Path)
    }

    /// The variables that it names itself, not through its children.
    pub(crate) fn variables(self) -> impl Iterator<Item = &'a Variable<'a>> {
        self.entry()
            .variables
            .iter()
            .map(move |&id| &self.body.variables[id])
    }

    /// For a variable, the expression that it was bound from.
    pub(crate) fn source(self) -> Option<Self> {
        Some(self.at(self.variable()?.source?))
    }

    /// Its value, if that is a literal: written here, in a variable or in a constant.
    pub(crate) fn value(self) -> Option<Value> {
        let site = successors(Some(self), |site| site.source()).last()?;
        match site.expr() {
            Expr::Reference(_) => site.children().next()?.value(),
            _ if site.calls(&["format", "AssertSqlSafe"]) => site.argument(0)?.value(),
            _ if site.variable().is_some() => None,
            Expr::Path(name) if name.path.segments.first()?.ident == "Self" => {
                let name = &name.path.segments.last()?.ident;
                let constant = self
                    .body
                    .function
                    .owner?
                    .items
                    .iter()
                    .find_map(|item| match item {
                        ImplItem::Const(constant) if constant.ident == *name => {
                            Some(&constant.expr)
                        }
                        _ => None,
                    });
                self.body
                    .index
                    .evaluate(self.body.function.scope, constant?)
            }
            Expr::MethodCall(_) if site.calls(&["as_str", "to_string", "to_owned", "into"]) => {
                site.operand()?.value()
            }
            expr => self.body.index.evaluate(self.body.function.scope, expr),
        }
    }

    /// Like [`Site::value`], for a string.
    pub(crate) fn text(self) -> Option<String> {
        match self.value()? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// What it does.
impl<'a> Site<'a> {
    /// False inside a closure that something other than the function may run.
    pub(crate) fn runs_inline(self) -> bool {
        self.entry().runs_inline
    }

    /// Whether it names the variable itself, not through its children.
    pub(crate) fn names(self, variable: &Variable<'_>) -> bool {
        self.variables().any(|named| std::ptr::eq(named, variable))
    }

    /// Whether it depends on what is in the item, and not just on how many there are.
    pub(crate) fn uses_item(self) -> bool {
        let is_counted = |site: Self| {
            site.parent()
                .is_some_and(|parent| parent.call().is_some() && parent.calls(&["len"]))
        };
        self.subtree()
            .any(|site| site.variables().any(|variable| variable.from_item) && !is_counted(site))
    }

    /// Whether `.await` comes straight after it.
    pub(crate) fn is_future(self) -> bool {
        self.parent().is_some_and(Self::is_await)
    }

    /// Whether `.await` comes anywhere later in its chain.
    pub(crate) fn is_awaited(self) -> bool {
        self.consumers().any(Self::is_await)
    }

    /// Whether it gives a `Result` its verdict, as `.transient()` does.
    pub(crate) fn is_mark(self) -> bool {
        self.calls_as(Style::Method, &VERDICTS) || self.calls_as(Style::Method, &["mark"])
    }

    fn is_log(self) -> bool {
        self.calls_as(
            Style::Macro,
            &[
                "error", "warn", "info", "debug", "trace", "println", "eprintln",
            ],
        )
    }

    /// Whether it is a statement that does nothing but log, and perhaps count.
    pub(crate) fn only_logs(self, or_counts: bool) -> bool {
        match self.expr() {
            Expr::Block(_)
            | Expr::Async(_)
            | Expr::Closure(_)
            | Expr::Return(_)
            | Expr::Tuple(_) => self.children().all(|it| it.only_logs(or_counts)),
            Expr::Continue(_) => true,
            Expr::Binary(_) => or_counts,
            _ => {
                self.is_log()
                    || self.name() == "Ok"
                    || (or_counts && self.calls(&["inc", "increment", "fetch_add"]))
            }
        }
    }

    /// Whether it is a log message, or a part of one.
    pub(crate) fn is_logged(self) -> bool {
        self.is_log() || self.ancestors().any(Site::is_log)
    }

    /// Whether it is the last expression of the function, or is given to `return`.
    pub(crate) fn is_tail(self) -> bool {
        match self.parent() {
            Some(parent) => matches!(parent.expr(), Expr::Return(_)),
            None => matches!(self.position(), Position::Value) && self.following().next().is_none(),
        }
    }

    /// Whether an error in its chain becomes the function's own.
    pub(crate) fn is_propagated(self) -> bool {
        self.consumers().any(|next| next.entry().form == Form::Try) || self.chain_end().is_tail()
    }

    pub(crate) fn is_loop(self) -> bool {
        self.entry().form == Form::Loop
    }

    pub(crate) fn is_closure(self) -> bool {
        self.entry().form == Form::Closure
    }

    /// Whether it is `?`, `unwrap` or `expect`.
    pub(crate) fn is_unwrap(self) -> bool {
        self.entry().form == Form::Try || self.calls(&["unwrap", "expect"])
    }

    /// What an `if`, a `while` or a `match` decides by.
    pub(crate) fn condition(self) -> Option<Self> {
        let is_test = matches!(self.expr(), Expr::If(_) | Expr::While(_) | Expr::Match(_));
        self.children().next().filter(|_| is_test)
    }

    pub(crate) fn is_await(self) -> bool {
        self.entry().form == Form::Await
    }

    /// Whether it is an `if` or a `match`.
    pub(crate) fn is_branch(self) -> bool {
        self.entry().form == Form::Branch
    }

    pub(crate) fn is_panic(self) -> bool {
        self.calls_as(
            Style::Macro,
            &["panic", "todo", "unimplemented", "unreachable"],
        )
    }

    /// Whether it can end the function with an error.
    pub(crate) fn is_failure(self) -> bool {
        self.is_panic() || self.calls(&["Err", "bail", "ensure"])
    }

    /// Whether nothing can look at its value afterwards.
    pub(crate) fn is_discarded(self) -> bool {
        let is_unused = |pattern| {
            self.body
                .bound_by(pattern)
                .all(|variable| variable.uses.is_empty())
        };
        match (self.position(), self.parent()) {
            (Position::Statement | Position::Let(Pat::Wild(_)), _) => true,
            (Position::Let(pattern @ Pat::Ident(_)), _) => is_unused(pattern),
            (Position::Value, Some(parent)) => match parent.expr() {
                Expr::Assign(assignment) => matches!(*assignment.left, Expr::Infer(_)),
                _ => parent.calls_as(Style::Function, &["drop"]),
            },
            _ => false,
        }
    }
}
