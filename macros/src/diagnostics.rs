//! Turns findings into tokens that the compiler reports.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use steadline_syntax::{Diagnostic, Level, Region};

/// Statements, or items, that raise each of `findings`.
pub(crate) fn raise<'a>(findings: impl IntoIterator<Item = &'a Diagnostic>) -> TokenStream {
    let raise = |finding: &Diagnostic| match finding.level {
        Level::Error => finding.to_compile_error(),
        Level::Warning => warning(finding),
    };
    findings.into_iter().map(raise).collect()
}

/// A macro has no way to warn on stable Rust, except by using something that is deprecated. Only
/// for another macro does the compiler print the path as written, and underline all of it.
fn warning(finding: &Diagnostic) -> TokenStream {
    let (note, Region { start, end }) = (finding.to_string(), finding.region);
    let rule = Ident::new(finding.rule.unwrap_or("warning"), end);
    let path = quote_spanned!(start=> steadline::#rule);
    quote! {
        const _: () = {
            #[allow(deprecated)]
            mod steadline {
                #[deprecated(note = #note)]
                macro_rules! #rule { () => {} }
                pub(super) use #rule;
            }
            #path!();
        };
    }
}
