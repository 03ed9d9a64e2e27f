//! Finds a call of a node as if it were still a function.
//!
//! The compiler would say to remove the item, and then to remove `.await`. A macro cannot resolve
//! names, so this gives up wherever the name could mean something else.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use steadline_syntax::tree::show;
use steadline_syntax::{Diagnostic, Kind, Node};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

use crate::paths::is_punct;

/// The error for such a call in `file`, of a node whose constructor takes `inputs` arguments.
pub(super) fn find(node: &Node, inputs: usize, file: &str) -> Option<Diagnostic> {
    let name = &node.function.sig.ident;
    if !matches!(node.kind, Kind::Transform | Kind::Sink) || !may_have_one(file, name, inputs) {
        return None;
    }
    let mut uses = Uses::default();
    uses.read(file.parse().ok()?, name, true)?;
    let has_item = |arguments: &&Group| {
        let list = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(arguments.stream());
        list.is_ok_and(|list| list.len() > inputs && list.len() == node.function.roles.len())
    };
    let arguments = uses.calls.iter().find(has_item)?;
    let (kind, state) = (node.kind, if inputs == 0 { "" } else { ".." });
    let message = format!("`{name}{}` calls a {kind} with its item", show(arguments));
    let error = Diagnostic::new(name.span(), message)
        .note(format!(
            "under `#[{kind}]`, `{name}({state})` makes a node, which is given its items later"
        ))
        .help(format!(
            "to run one item, write `{name}({state}).call(item).await`; in a pipeline, leave the \
             item out; code that nodes share goes in a function with no attribute"
        ));
    (uses.definitions == 1).then_some(error)
}

/// A quick look, which spares most nodes the lexing of their file.
fn may_have_one(file: &str, name: &Ident, inputs: usize) -> bool {
    let opening = format!("{name}(");
    file.match_indices(&opening).any(|(at, _)| {
        let rest = &file[at + opening.len()..];
        let mut depth = 0;
        let is_inside = |c: &char| {
            depth += i32::from(*c == '(') - i32::from(*c == ')');
            depth >= 0
        };
        let commas = rest.chars().take_while(is_inside).filter(|c| *c == ',');
        !file[..at].ends_with("fn ") && !rest.starts_with(')') && commas.count() >= inputs
    })
}

#[derive(Default)]
struct Uses {
    definitions: usize,
    /// The arguments of each call.
    calls: Vec<Group>,
}

impl Uses {
    /// `None` if the name may be bound or imported again, or if code may be left out of the build.
    fn read(&mut self, tokens: TokenStream, name: &Ident, is_outermost: bool) -> Option<()> {
        let is = |token: &TokenTree, text| matches!(token, TokenTree::Ident(word) if word == text);
        let tokens: Vec<_> = tokens.into_iter().collect();
        for (at, token) in tokens.iter().enumerate() {
            let arguments = match tokens.get(at + 1) {
                Some(TokenTree::Group(it)) if it.delimiter() == Delimiter::Parenthesis => Some(it),
                _ => None,
            };
            match (&tokens[..at], token) {
                (_, TokenTree::Group(group)) => self.read(group.stream(), name, false)?,
                (before, TokenTree::Ident(word)) if word == name => match before.last() {
                    Some(last) if is(last, "fn") => self.definitions += 1,
                    Some(last) if is_punct(last, '.') => {}
                    Some(last) if is_punct(last, ':') => return None,
                    _ => self.calls.push(arguments?.clone()),
                },
                _ if is(token, "cfg") && arguments.is_some_and(|it| show(it) != "(test)") => {
                    return None;
                }
                _ if is(token, "macro_rules") => return None,
                // A glob can hide the node only in an inner module or a block.
                ([.., first, _, _], _) if is(first, "super") => {}
                _ if is_punct(token, '*') && tokens.get(at + 1).is_none_or(ends_import) => {
                    is_outermost.then_some(())?;
                }
                _ => {}
            }
        }
        Some(())
    }
}

fn ends_import(token: &TokenTree) -> bool {
    is_punct(token, ';') || is_punct(token, ',')
}
