use proc_macro2::TokenStream;

use crate::function::Function;
use crate::options::Settings;
use crate::{Diagnostic, Kind, conflicts};

/// An annotated function, as far as it could be understood.
#[derive(Clone)]
pub struct Node {
    /// Which attribute it carries.
    pub kind: Kind,
    /// The options that are valid, on this function.
    pub options: Settings,
    /// The function itself.
    pub function: Function,
}

impl Node {
    /// Reads an attribute's arguments and the item under it, and reports every mistake in them.
    ///
    /// A bad option is left out of [`Node::options`], and a bad signature clears
    /// [`Function::supported`]. The node is `None` only if `item` is not a function with a body.
    pub fn parse(
        kind: Kind,
        arguments: TokenStream,
        item: TokenStream,
    ) -> (Option<Self>, Vec<Diagnostic>) {
        let mut errors = Vec::new();
        let options = Settings::parse(kind, arguments, &mut errors);
        let node = Function::parse(kind, item, &mut errors).map(|function| {
            let mut node = Self {
                kind,
                options,
                function,
            };
            conflicts::resolve(&mut node, &mut errors);
            node
        });
        (node, errors)
    }
}
