//! Refuses a file that would overflow the parser's stack, from its tokens alone.
//!
//! Brackets are not the only way to nest: `- - - x`, `a + b + c`, `A<A<T>>` and `else if` do too.
//! But each level takes a token, so the tokens of one statement or list element, plus the depth of
//! its deepest group, bound the depth of its tree.

use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree};

const LIMIT: usize = 4096;

/// The token at which `tokens` become too deep, if they do.
pub(super) fn too_deep(tokens: &TokenStream) -> Option<Span> {
    depth(tokens.clone(), 0).err()
}

/// A run of tokens that may all belong to one tree.
#[derive(Clone, Copy, Default)]
struct Run {
    tokens: usize,
    deepest_group: usize,
}

fn depth(stream: TokenStream, outer: usize) -> Result<usize, Span> {
    let (mut run, mut deepest) = (Run::default(), 0);
    // A comma inside `<…>` or `|…|` ends only what began after that opened.
    let mut open_lists: Vec<Run> = Vec::new();
    let (mut previous, mut follows_literal) = (None, false);
    for token in stream {
        if ends_statement(previous.as_ref(), &token) {
            run = Run::default();
            open_lists.clear();
        }
        match &token {
            TokenTree::Punct(punct) => match punct.as_char() {
                ',' => run = open_lists.last().copied().unwrap_or_default(),
                '<' if !follows_literal => open_lists.push(run),
                '|' if opens_closure(previous.as_ref()) => open_lists.push(run),
                '>' if !is_punct(previous.as_ref(), '-') => _ = open_lists.pop(),
                _ => {}
            },
            TokenTree::Group(group) if outer >= LIMIT => return Err(group.span_open()),
            TokenTree::Group(group) => {
                run.deepest_group = run
                    .deepest_group
                    .max(depth(group.stream(), outer + run.tokens + 1)?);
            }
            TokenTree::Ident(_) | TokenTree::Literal(_) => {}
        }
        run.tokens += usize::from(
            can_add_level(previous.as_ref(), &token) && !is_attribute(previous.as_ref(), &token),
        );
        deepest = deepest.max(run.tokens + run.deepest_group);
        if outer + deepest > LIMIT {
            return Err(match token {
                TokenTree::Group(group) => group.span_open(),
                token => token.span(),
            });
        }
        // Neither `<` of `1 << 2` opens anything.
        follows_literal = matches!(token, TokenTree::Literal(_))
            || (follows_literal && is_punct(Some(&token), '<'));
        previous = Some(token);
    }
    Ok(deepest)
}

fn ends_statement(previous: Option<&TokenTree>, token: &TokenTree) -> bool {
    match (previous, token) {
        (Some(TokenTree::Group(block)), _) if block.delimiter() == Delimiter::Brace => {
            match token {
                TokenTree::Ident(word) => word != "else" && word != "as",
                _ => is_punct(Some(token), '#'),
            }
        }
        (Some(TokenTree::Punct(equals)), TokenTree::Punct(arrow)) if arrow.as_char() == '>' => {
            equals.as_char() == '=' && equals.spacing() == Spacing::Joint
        }
        _ => is_punct(previous, ';'),
    }
}

fn opens_closure(previous: Option<&TokenTree>) -> bool {
    match previous {
        Some(TokenTree::Ident(word)) => ["move", "async", "return", "break"]
            .iter()
            .any(|keyword| word == keyword),
        Some(TokenTree::Group(_) | TokenTree::Literal(_)) => false,
        Some(TokenTree::Punct(_)) | None => true,
    }
}

/// Generated tables are mostly literals and `..=`, which would otherwise use up the limit.
fn can_add_level(previous: Option<&TokenTree>, token: &TokenTree) -> bool {
    match token {
        TokenTree::Literal(_) => false,
        TokenTree::Punct(equals) if equals.as_char() == '=' => !is_punct(previous, '.'),
        _ => true,
    }
}

/// Each line of a doc comment is an attribute, and any number of them lie side by side.
fn is_attribute(previous: Option<&TokenTree>, token: &TokenTree) -> bool {
    let is_bracketed =
        matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket);
    is_punct(Some(token), '#')
        || is_punct(previous, '#')
        || (is_bracketed && is_punct(previous, '!'))
}

fn is_punct(token: Option<&TokenTree>, expected: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == expected)
}
