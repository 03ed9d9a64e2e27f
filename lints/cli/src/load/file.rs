//! Reads and parses one file, or says where and why it cannot.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use proc_macro2::{LexError, TokenStream};

use super::nesting;
use crate::finding::Finding;
use crate::source::{Location, Source};

const MAX_MEBIBYTES: u64 = 16;

type Parsed = Result<(Rc<Source>, syn::File), Box<Finding>>;

pub(super) fn read(path: PathBuf, root: &Path) -> io::Result<Parsed> {
    let (file, limit) = (File::open(&path)?, MAX_MEBIBYTES << 20);
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    let is_huge = file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit;
    let source = |text| Rc::new(Source::new(path, root, text));
    Ok(match String::from_utf8(bytes) {
        _ if is_huge => {
            let message = format!("this file is over {MAX_MEBIBYTES} MiB, and was not checked");
            Err(refusal(
                Location::new(&source(String::new()), 0..0),
                message,
            ))
        }
        Ok(text) => parse(source(text)),
        Err(error) => {
            let at = error.utf8_error().valid_up_to();
            let source = source(String::from_utf8_lossy(error.as_bytes()).into_owned());
            Err(refusal(
                Location::new(&source, at..at),
                "this file is not UTF-8, as Rust source must be".into(),
            ))
        }
    })
}

/// `syn::parse_file` would cut off a byte-order mark and a shebang, and so shift every offset.
fn parse(source: Rc<Source>) -> Parsed {
    let tokens: TokenStream = blank_shebang(&source.text)
        .parse()
        .map_err(|error: LexError| {
            let message = "this file does not parse: there is an unmatched delimiter, quote or \
                           comment, or a stray character";
            refusal(Location::of(&source, error.span()), message.into())
        })?;
    if let Some(span) = nesting::too_deep(&tokens) {
        return Err(refusal(
            Location::of(&source, span),
            "this file nests too deeply, and was not checked".into(),
        ));
    }
    match syn::parse2::<syn::File>(tokens) {
        // The parser leaves room for four elements in every list, and a clone leaves none.
        Ok(syntax) => Ok((source, syntax.clone())),
        Err(error) => {
            // An error at the end of the input has no token to point to.
            let end = source.text.trim_end().len();
            let range = Some(error.span().byte_range())
                .filter(|range| !range.is_empty())
                .unwrap_or(end..end);
            Err(refusal(
                Location::new(&source, range),
                format!("this file does not parse: {error}"),
            ))
        }
    }
}

fn blank_shebang(text: &str) -> Cow<'_, str> {
    match text.trim_start_matches('\u{feff}').strip_prefix("#!") {
        Some(rest) if !rest.trim_start().starts_with('[') => {
            let end = text.find('\n').unwrap_or(text.len());
            Cow::Owned(" ".repeat(end) + &text[end..])
        }
        _ => Cow::Borrowed(text),
    }
}

fn refusal(location: Location, message: String) -> Box<Finding> {
    Box::new(Finding::unreadable(location, message))
}
