//! Writes that are applied twice if they are made twice.

use steadline_syntax::tree::show;
use syn::{BinOp, Expr};

use super::retry::is_read_policy;
use super::sql::Sql;
use super::{http, key, words};
use crate::analysis::Analysis;
use crate::body::{Position, Site};
use crate::library::Protocol;

#[derive(Clone, Copy)]
pub(crate) struct Write {
    /// Such as "a POST".
    pub(crate) what: &'static str,
    /// Whether the code itself shows that a repeat is not harmless. A message may be dropped by a
    /// consumer that has seen it, and a POST may be an upsert.
    pub(crate) surely_doubles: bool,
}

const INCREMENT: &str = "an increment";
const INSERT: &str = "an INSERT";

impl Write {
    /// The write that `site` makes through a client that knows nothing of Steadline.
    pub(crate) fn at(site: Site<'_>) -> Option<Self> {
        let what = http::write(site)
            .or_else(|| by_statement(site))
            .or_else(|| by_library(site))?;
        let is_guarded = statement(site).into_iter().any(key::guards);
        let surely_doubles = !matches!(what, "a POST" | "a PATCH" | "a message" | "an insert")
            || http::moves_money(site);
        (!is_guarded && !expects_duplicate(site)).then_some(Self {
            what,
            surely_doubles,
        })
    }
}

/// False inside a closure that Steadline runs, as a policy's `call` or a connector's `commit` does.
/// A `ReadPolicy` is no protection, since it takes the closure to be safe to repeat.
pub(crate) fn is_unprotected(site: Site<'_>) -> bool {
    let protects = |runner: Site<'_>| match runner.name() {
        "call" | "call_keyed" | "call_with_key" => !is_read_policy(runner),
        // A rollback undoes nothing in another system.
        "commit" => {
            !site.is_driver()
                || site
                    .library()
                    .is_some_and(|it| it.protocol == Protocol::Sql)
        }
        _ => false,
    };
    let closures = site.ancestors().filter(|outer| outer.is_closure());
    !closures.filter_map(Site::parent).any(protects)
}

/// All that goes into the call that `site` starts, even if a builder is kept in a variable.
pub(crate) fn statement(site: Site<'_>) -> Vec<Site<'_>> {
    let (mut parts, mut pending) = (Vec::new(), vec![site.chain_end()]);
    while let Some(end) = pending.pop() {
        parts.extend(end.inputs());
        if matches!(end.position(), Position::Let(_)) && !end.chain().any(Site::is_await) {
            pending.extend(
                end.destinations()
                    .into_iter()
                    .map(Site::chain_end)
                    .filter(|it| *it != end),
            );
        }
    }
    parts
}

fn by_statement(site: Site<'_>) -> Option<&'static str> {
    let sql = Sql::of(site).filter(|_| site.may_be_driver())?;
    if sql.increments() {
        return Some(INCREMENT);
    }
    // A builder adds its `ON CONFLICT` later, and a `DELETE` first makes the pair a replacement.
    let is_made_safe = |other: Site<'_>| {
        let other = other.text().map(|text| Sql::new(&text));
        other.is_some_and(|it| {
            it.starts_with("DELETE") || (it.handles_conflicts() && !it.modifies())
        })
    };
    (sql.is_plain_insert() && !site.body.sites().any(is_made_safe)).then_some(INSERT)
}

fn by_library(site: Site<'_>) -> Option<&'static str> {
    site.call()?;
    if site.name() == "eq" {
        return adds_to_column(site).then_some(INCREMENT);
    }
    let library = site.library().filter(|it| it.is_driver())?;
    let has_text = |texts: &[&str]| {
        let mut found = statement(site).into_iter().filter_map(Site::text);
        found.any(|text| texts.contains(&text.as_str()))
    };
    let member = match site.name() {
        // Redis takes any command by its name.
        "cmd" => site.argument(0)?.text()?.to_lowercase(),
        // MongoDB's updates are documents of operators.
        "update_one" | "update_many" | "find_one_and_update" => {
            let adds =
                has_text(&["$inc", "$push"]) && !has_text(&["$ne", "$nin", "$exists", "version"]);
            return adds.then_some(INCREMENT);
        }
        // A list that is deleted first is replaced.
        "lpush" | "rpush" if site.body.steps().any(|it| it.name() == "del") => return None,
        // An entry with an id of its own is refused the second time.
        "xadd" | "xadd_map" if !has_text(&["*"]) => return None,
        "insert_one" | "insert_many" if has_text(&["_id"]) => return None,
        name => name.to_owned(),
    };
    let (what, _) = library
        .writes
        .iter()
        .find(|(_, members)| members.contains(&member.as_str()))?;
    Some(what)
}

/// diesel's `.set(balance.eq(balance - amount))`.
fn adds_to_column(site: Site<'_>) -> bool {
    let Some((column, Expr::Binary(sum))) = site.operand().zip(site.argument(0).map(Site::expr))
    else {
        return false;
    };
    matches!(sum.op, BinOp::Add(_) | BinOp::Sub(_))
        && show(&sum.left) == show(column.expr())
        && site.ancestors().any(|outer| outer.calls(&["set"]))
}

/// Whether the function first records the item somewhere, and goes on to `write` only if that was
/// news.
pub(crate) fn is_claimed_first<'a>(
    analysis: &'a Analysis<'_>,
    write: Site<'a>,
    made: Write,
) -> bool {
    let what = made.what;
    let claims = |site: Site<'_>| {
        let by_sql = |sql: Sql| {
            let marks = |it: Sql| it.modifies() && !it.increments() && it.table() == sql.table();
            let is_marked = || write.body.steps().filter_map(Sql::of).any(marks);
            sql.handles_conflicts() || (what == INSERT && sql.starts_with("SELECT")) || is_marked()
        };
        site.calls(&[
            "set_nx",
            "hset_nx",
            "sadd",
            "rows_affected",
            "on_conflict_do_nothing",
        ]) || Sql::of(site).is_some_and(by_sql)
            || site.text().is_some_and(|text| text == "NX")
    };
    let tests = write.body.steps().take_while(|step| *step != write);
    let tests = tests.filter(|step| matches!(step.expr(), Expr::If(_) | Expr::Match(_)));
    let conditions = tests
        .filter_map(|test| test.children().next())
        .filter(|it| !it.contains(write));
    conditions
        .flat_map(|it| analysis.deep_inputs(it))
        .any(claims)
}

/// Whether its name starts like that of a write.
pub(crate) fn has_write_verb(site: Site<'_>) -> bool {
    const VERBS: &[&str] = &[
        "write", "insert", "upsert", "update", "delete", "execute", "put", "post", "save", "store",
        "persist", "publish", "send", "upload", "append", "deliver", "enqueue",
    ];
    site.name()
        .split('_')
        .next()
        .is_some_and(|verb| VERBS.contains(&verb))
}

/// Whether the function deals with the answer that a second write of the same key gets.
fn expects_duplicate(write: Site<'_>) -> bool {
    const SIGNS: &[&str] = &[
        "uniqueviolation",
        "23505",
        "11000",
        "duplicate",
        "constraintviolation",
        "statuscodeconflict",
        "alreadyexists",
    ];
    let code: String = words(&show(write.body.function.block)).collect();
    SIGNS.iter().any(|sign| code.contains(sign)) && !code.contains("onduplicatekey")
}
