//! Errors that are built by hand, and that no rule can give a verdict.

use steadline_syntax::tree::last_name;
use syn::Expr;

use crate::analysis::Analysis;
use crate::body::{Site, Style};

/// These add nothing to what they hold.
const CONTAINERS: &[&str] = &[
    "Err", "Ok", "Some", "None", "Box", "String", "Duration", "msg",
];

/// Whether `steps` build an error, and only from text and the crate's types with no `Classify`.
pub(crate) fn is_verdictless(analysis: &Analysis<'_>, steps: &[Site<'_>]) -> bool {
    let parts = || steps.iter().flat_map(|it| it.subtree());
    // A constructor of the crate's own is read too, but not what that calls in its turn.
    let helpers = parts()
        .filter_map(Site::helper)
        .flat_map(|id| analysis.body(id).sites());
    let mut is_built = false;
    for part in parts()
        .filter(|it| it.helper().is_none())
        .chain(helpers)
        .filter(|it| !it.is_logged())
    {
        if part.target().is_some()
            || analysis.gives_verdict(part)
            || part.name().starts_with("error_for_status")
        {
            return false;
        }
        match constructed(analysis, part) {
            Some(ty) if analysis.index.types.contains_key(&ty) && !analysis.is_classified(&ty) => {
                is_built = true;
            }
            Some(_) if part.function().is_none() => return false,
            _ => is_built |= is_text(part),
        }
    }
    is_built
}

fn is_text(site: Site<'_>) -> bool {
    site.calls_as(
        Style::Macro,
        &["anyhow", "eyre", "bail", "ensure", "format", "format_err"],
    ) || site.calls(&["to_string", "msg"])
        || (matches!(site.expr(), Expr::Lit(_)) && site.parent().is_some_and(Site::is_closure))
}

/// The type whose variant, literal or constructor it names.
fn constructed(analysis: &Analysis<'_>, site: Site<'_>) -> Option<String> {
    let (index, function) = (analysis.index, site.body.function);
    let path = match site.expr() {
        Expr::Path(name) if site.variable().is_none() => &name.path,
        Expr::Struct(literal) => &literal.path,
        _ => return None,
    };
    let mut path = index.resolve(function.scope, path);
    if let Some(rest) = path.strip_prefix("Self") {
        path = index.self_type(function).unwrap_or_default() + rest;
    }
    let owner = path.rsplit_once("::").map_or("", |(owner, _)| owner);
    let is_inert = |it: &str| CONTAINERS.contains(&last_name(it)) || it.ends_with("StatusCode");
    let is_constant = !last_name(&path).contains(char::is_lowercase);
    if is_inert(&path) || is_inert(owner) || (is_constant && !index.types.contains_key(&path)) {
        return None;
    }
    let is_member = last_name(owner).starts_with(char::is_uppercase);
    Some(if is_member { owner.to_owned() } else { path })
}
