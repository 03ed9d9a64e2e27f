use std::fmt;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The program compiles, and probably does not do what was meant.
    Warning,
    /// The program does not compile.
    Error,
}

/// A run of tokens. It keeps both ends because a stable proc macro cannot join spans.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The span of the first token.
    pub start: Span,
    /// The span of the last token.
    pub end: Span,
}

impl Region {
    /// The region that `tokens` cover, or the whole attribute if there are none.
    pub fn of(tokens: impl ToTokens) -> Self {
        let mut spans = tokens
            .into_token_stream()
            .into_iter()
            .map(|token| token.span());
        let start = spans.next().unwrap_or_else(Span::call_site);
        Self {
            start,
            end: spans.last().unwrap_or(start),
        }
    }

    /// From its start to the end of `last`.
    pub fn to(self, last: impl Into<Self>) -> Self {
        Self {
            end: last.into().end,
            ..self
        }
    }
}

impl From<Span> for Region {
    fn from(span: Span) -> Self {
        Self {
            start: span,
            end: span,
        }
    }
}

/// One mistake: where it is, why it is one, and what to write.
///
/// `Display` gives the whole text, for a compiler that takes only a string.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// Whether it stops the build.
    pub level: Level,
    /// The name of the rule that found it. A malformed option or signature has none.
    pub rule: Option<&'static str>,
    /// Which of a crate's files it is in. Zero in a macro.
    pub file: usize,
    /// The offending tokens.
    pub region: Region,
    /// What is wrong, in one line.
    pub message: String,
    /// Why it is wrong.
    pub notes: Vec<String>,
    /// What to write. Lines after the first are code.
    pub help: Option<String>,
    /// How to silence the rule here.
    pub allow: Option<String>,
    /// Other places that take part in the mistake.
    pub related: Vec<Related>,
    /// Edits to the same file that correct it. Empty unless they are safe to make unseen.
    pub fix: Vec<Edit>,
}

/// A place that explains a [`Diagnostic`].
#[derive(Clone, Debug)]
pub struct Related {
    /// Which of the crate's files it is in.
    pub file: usize,
    /// Its tokens.
    pub region: Region,
    /// What happens there.
    pub label: String,
}

/// One change to a file.
#[derive(Clone, Debug)]
pub enum Edit {
    /// Puts the text in the place of the tokens.
    Replace(Region, String),
    /// Puts the text straight after the token.
    Append(Span, String),
    /// Takes an option out of its list, with its comma.
    RemoveOption(Region),
}

impl Diagnostic {
    /// An error.
    pub fn new(region: impl Into<Region>, message: impl Into<String>) -> Self {
        Self {
            level: Level::Error,
            rule: None,
            file: 0,
            region: region.into(),
            message: message.into(),
            notes: Vec::new(),
            help: None,
            allow: None,
            related: Vec::new(),
            fix: Vec::new(),
        }
    }

    /// Adds a reason.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Says what to write.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Adds edits that correct it.
    pub fn fix(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        self.fix.extend(edits);
        self
    }

    /// A `compile_error!` call that rustc reports on the offending tokens.
    pub fn to_compile_error(&self) -> TokenStream {
        let ends = [self.region.start, self.region.end].map(|span| Ident::new("_", span));
        syn::Error::new_spanned(quote!(#(#ends)*), self).into_compile_error()
    }
}

impl From<syn::Error> for Diagnostic {
    fn from(error: syn::Error) -> Self {
        Self::new(error.span(), error.to_string())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for note in &self.notes {
            write!(f, "\nnote: {note}")?;
        }
        if let Some(help) = &self.help {
            write!(f, "\nhelp: {}", help.replace('\n', "\n          "))?;
        }
        if let Some(allow) = &self.allow {
            write!(f, "\nhelp: {allow}")?;
        }
        Ok(())
    }
}
