//! Turns findings into tokens that the compiler reports.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use steadline_lints::{Diagnostic, Level};

/// Statements, or items, that raise each of `findings`.
pub(crate) fn raise<'a>(findings: impl IntoIterator<Item = &'a Diagnostic>) -> TokenStream {
    let raise = |finding: &Diagnostic| match finding.level {
        Level::Error => finding.to_compile_error(),
        Level::Warning => warning(finding),
    };
    findings.into_iter().map(raise).collect()
}

/// A macro has no way to warn on stable Rust, except by using something that is deprecated.
fn warning(finding: &Diagnostic) -> TokenStream {
    let note = finding.to_string();
    let used = quote_spanned!(finding.region.start=> steadline);
    quote! {
        const _: () = {
            #[deprecated(note = #note)]
            #[allow(non_upper_case_globals)]
            const steadline: () = ();
            #used
        };
    }
}
