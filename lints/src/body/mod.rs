//! A function's body as a flat list of expressions.
//!
//! The syntax tree is walked once. That resolves each call and each variable, and leaves every
//! expression with a link to its parent, so that a rule is a filter over [`Site`]s.

mod build;
mod flow;
mod handler;
mod heed;
mod io;
mod site;
mod types;

use std::cell::OnceCell;
use std::rc::Rc;

use syn::{Expr, Ident, Pat};

pub(crate) use self::handler::Handler;
pub(crate) use self::io::SLEEP;
pub(crate) use self::site::Site;
use crate::analysis::{Definition, FunctionId, Index};
use crate::library::Library;

pub(crate) struct Body<'a> {
    pub(crate) index: &'a Index<'a>,
    pub(crate) function: &'a Definition<'a>,
    pub(crate) variables: Vec<Variable<'a>>,
    /// In pre-order, so that the descendants of an expression follow it.
    entries: Vec<Entry<'a>>,
    /// The calls, awaits, branches and loops among them.
    steps: Vec<usize>,
}

struct Entry<'a> {
    expr: &'a Expr,
    parent: Option<usize>,
    /// One past its last descendant.
    end: usize,
    position: Position<'a>,
    form: Form,
    runs_inline: bool,
    call: Option<Box<Call>>,
    ty: Option<Box<str>>,
    library: Option<&'static Library>,
    /// The variable that it is, or those that a macro names other than in an expression.
    variables: Box<[usize]>,
}

/// The kind of an expression. Every rule asks for it, and the syntax tree is too large to stay in
/// the processor's cache.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A call of a function or a macro.
    Call,
    MethodCall,
    Await,
    Try,
    /// `if` or `match`
    Branch,
    Loop,
    Closure,
    Path,
    Other,
}

impl Form {
    fn of(expr: &Expr) -> Self {
        match expr {
            Expr::Call(_) | Expr::Macro(_) => Self::Call,
            Expr::MethodCall(_) => Self::MethodCall,
            Expr::Await(_) => Self::Await,
            Expr::Try(_) => Self::Try,
            Expr::If(_) | Expr::Match(_) => Self::Branch,
            Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_) => Self::Loop,
            Expr::Closure(_) => Self::Closure,
            Expr::Path(_) => Self::Path,
            _ => Self::Other,
        }
    }

    fn is_step(self) -> bool {
        !matches!(self, Self::Try | Self::Closure | Self::Path | Self::Other)
    }
}

/// What becomes of an expression's value.
#[derive(Clone, Copy)]
pub(crate) enum Position<'a> {
    /// Its parent uses it, or it ends a block.
    Value,
    /// `expr;`
    Statement,
    /// `let pattern = expr;`
    Let(&'a Pat),
}

pub(crate) struct Variable<'a> {
    pub(crate) name: String,
    /// Where it is bound. `self` has no pattern.
    pub(crate) ident: Option<&'a Ident>,
    /// Its place among the function's parameters, if it is one.
    pub(crate) parameter: Option<usize>,
    /// Whether it is the node's item, or was computed from it.
    pub(crate) from_item: bool,
    /// The expression that it was bound from.
    source: Option<usize>,
    /// Whether it is bound inside an `Err(…)`.
    pub(crate) is_error: bool,
    /// The expressions that name it.
    uses: Vec<usize>,
    pub(crate) ty: Option<String>,
}

pub(crate) struct Call {
    pub(crate) style: Style,
    /// The resolved path. For a method it starts with the receiver's type, if that is known.
    pub(crate) path: String,
    /// The last name in `path`. Every rule reads it, and one copy of each stays in the cache.
    name: Rc<str>,
    /// The crate's own function that is called.
    target: Option<FunctionId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Function,
    Method,
    Macro,
}

/// Owns the expressions parsed out of macro calls, so that a body can borrow them like the rest.
#[derive(Default)]
pub(crate) struct Arena {
    exprs: Vec<Expr>,
    next: OnceCell<Box<Arena>>,
}

impl<'a> Body<'a> {
    pub(crate) fn sites(&'a self) -> impl Iterator<Item = Site<'a>> {
        (0..self.entries.len()).map(|id| Site::new(self, id))
    }

    /// The sites that do something, which is where every search starts.
    pub(crate) fn steps(&'a self) -> impl Iterator<Item = Site<'a>> {
        self.steps.iter().map(|&id| Site::new(self, id))
    }

    /// The expressions that name `variable`.
    pub(crate) fn uses(&'a self, variable: &'a Variable<'_>) -> impl Iterator<Item = Site<'a>> {
        variable.uses.iter().map(|&id| Site::new(self, id))
    }

    pub(crate) fn name(&self) -> &'a Ident {
        &self.function.sig.ident
    }

    /// The variables that `pattern` binds.
    pub(crate) fn bound_by(&self, pattern: &Pat) -> impl Iterator<Item = &Variable<'a>> {
        let idents = build::idents(pattern);
        self.variables.iter().filter(move |variable| {
            variable
                .ident
                .is_some_and(|ident| idents.iter().any(|&bound| std::ptr::eq(ident, bound)))
        })
    }
}

impl Call {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Whether the path is `known`, or an end of it such as `thread::sleep`, which is all that a
    /// macro sees of an imported item.
    pub(crate) fn is(&self, known: &str) -> bool {
        known.strip_suffix(&self.path).is_some_and(|start| {
            start.is_empty() || (start.ends_with("::") && self.path.contains("::"))
        })
    }

    /// Whether it is `entry` of a library's list, which is a path or a bare name.
    pub(crate) fn is_listed(&self, entry: &str) -> bool {
        self.is(entry) || entry == self.name()
    }

    pub(crate) fn is_any(&self, known: &[&str]) -> bool {
        known.iter().any(|known| self.is(known))
    }
}
