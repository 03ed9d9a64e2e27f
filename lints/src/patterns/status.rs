//! What a function does with a response, worked out for one status at a time.

use steadline_syntax::tree::{last_name, show};
use syn::{BinOp, Expr, Pat, UnOp};

use crate::analysis::Analysis;
use crate::body::Site;

pub(crate) const NOT_FOUND: u32 = 404;
pub(crate) const THROTTLED: u32 = 429;
pub(crate) const UNAVAILABLE: u32 = 503;

/// The names that matter here. Any other is some status that none of the rules asks about.
const NAMES: &[(&str, u32)] = &[
    ("OK", 200),
    ("CREATED", 201),
    ("ACCEPTED", 202),
    ("NO_CONTENT", 204),
    ("MULTIPLE_CHOICES", 300),
    ("BAD_REQUEST", 400),
    ("NOT_FOUND", NOT_FOUND),
    ("TOO_MANY_REQUESTS", THROTTLED),
    ("INTERNAL_SERVER_ERROR", 500),
    ("SERVICE_UNAVAILABLE", UNAVAILABLE),
];

/// What `test` runs for this status, if it gets that far and is not taken for a success.
pub(crate) fn on_status<'a>(
    analysis: &'a Analysis<'_>,
    test: Site<'a>,
    code: u32,
) -> Option<Vec<Site<'a>>> {
    singles_out(test, code)?.then_some(())?;

    let is_checked = |it: Site<'_>| raises(it) || it.is_connector_call();
    let has_dealt =
        |it: Site<'_>| raises(it) || (tests_status(it) && singles_out(it, code) != Some(false));
    let mut earlier = test.body.steps().take_while(|it| *it != test);
    let mut origins = analysis.deep_inputs(condition(test)?).into_iter();
    (!earlier.any(has_dealt) && !origins.any(is_checked)).then(|| steps(test, code))?
}

/// Whether `test` ends its loop for a success, and lets it go round after a 503.
pub(crate) fn leaves_only_on_success(test: Site<'_>) -> bool {
    let ends = |code| {
        let last = *steps(test, code)?.last()?;
        Some(leaves(last) && !matches!(last.expr(), Expr::Continue(_)))
    };
    ends(200) == Some(true)
        && ends(UNAVAILABLE) != Some(true)
        && singles_out(test, UNAVAILABLE) == Some(true)
        && !test.body.steps().any(raises)
}

fn raises(site: Site<'_>) -> bool {
    site.name().starts_with("error_for_status")
}

/// Whether `test` tells this status from a success. `None` if that cannot be worked out.
pub(crate) fn singles_out(test: Site<'_>, code: u32) -> Option<bool> {
    let taken = branch(test, code)?;
    Some(
        [200, 201, 202, 204]
            .iter()
            .any(|&ok| branch(test, ok) != Some(taken)),
    )
}

/// Whether it decides by the status of a response.
fn tests_status(test: Site<'_>) -> bool {
    condition(test).is_some_and(|it| it.source().unwrap_or(it).subtree().any(is_status))
}

fn condition(test: Site<'_>) -> Option<Site<'_>> {
    match test.name() {
        "ensure" => test.argument(0),
        _ => test.is_branch().then(|| test.condition())?,
    }
}

/// The place of the arm that is taken. For an `if`, 0 is its first branch.
pub(crate) fn branch(test: Site<'_>, code: u32) -> Option<usize> {
    let condition = condition(test)?;
    let Expr::Match(arms) = test.expr() else {
        return Some(usize::from(!holds(condition, code)?));
    };
    is_status(condition).then_some(())?;
    for (place, arm) in arms.arms.iter().enumerate() {
        let is_taken = match &arm.pat {
            Pat::Guard(it) => admits(&show(&it.pat), code) && holds(test.child(&it.guard)?, code)?,
            pattern => admits(&show(pattern), code),
        };
        if is_taken {
            return Some(place);
        }
    }
    None
}

fn steps(test: Site<'_>, code: u32) -> Option<Vec<Site<'_>>> {
    let taken = match (branch(test, code)?, test.expr(), test.branches()) {
        (place, Expr::Match(arms), _) => vec![test.child(&arms.arms[place].body)?],
        (0, _, Some((then, _))) => then,
        (_, _, Some((_, Some(otherwise)))) => vec![otherwise],
        (_, _, Some((then, None))) if then.last().is_some_and(|it| leaves(*it)) => {
            let rest = test.following().filter(|it| it.parent() == test.parent());
            rest.collect()
        }
        (1, Expr::Macro(_), _) => return Some(vec![test]),
        _ => Vec::new(),
    };
    Some(run(taken, code))
}

/// The statements that run for this status, up to the first that leaves.
fn run(statements: Vec<Site<'_>>, code: u32) -> Vec<Site<'_>> {
    let mut ran = Vec::new();
    for statement in statements {
        match statement.expr() {
            Expr::Block(_) => ran.extend(run(statement.children().collect(), code)),
            _ => ran.extend(steps(statement, code).unwrap_or_else(|| vec![statement])),
        }
        if ran.last().is_some_and(|it| leaves(*it)) {
            break;
        }
    }
    ran
}

fn leaves(statement: Site<'_>) -> bool {
    let jumps = matches!(
        statement.expr(),
        Expr::Return(_) | Expr::Break(_) | Expr::Continue(_)
    );
    jumps || statement.is_failure()
}

fn is_status(site: Site<'_>) -> bool {
    match site.expr() {
        Expr::Reference(_) | Expr::Unary(_) => site.children().any(is_status),
        _ if site.name() == "as_u16" => site.operand().is_some_and(is_status),
        _ if site.calls(&["status", "status_code"]) => {
            !site.is_future() && site.library().is_none_or(|it| it.is_driver())
        }
        _ => site.source().is_some_and(is_status),
    }
}

fn holds(condition: Site<'_>, code: u32) -> Option<bool> {
    let condition = condition.source().unwrap_or(condition);
    let (first, second) = (condition.children().next()?, condition.children().nth(1));
    let number = |it: Site<'_>| match is_status(it) {
        true => Some(code),
        false => it
            .value()
            .and_then(|it| it.count())
            .or_else(|| named(&show(it.expr()))),
    };
    match condition.expr() {
        Expr::Unary(it) if matches!(it.op, UnOp::Not(_)) => Some(!holds(first, code)?),
        Expr::Binary(it) if matches!(it.op, BinOp::And(_) | BinOp::Or(_)) => {
            let decisive = Some(matches!(it.op, BinOp::Or(_)));
            let sides = [holds(first, code), holds(second?, code)];
            if sides.contains(&decisive) {
                decisive
            } else {
                sides[0].and(sides[1])
            }
        }
        Expr::Binary(it) if is_status(first) || is_status(second?) => {
            let order = number(first)?.cmp(&number(second?)?);
            match it.op {
                BinOp::Eq(_) => Some(order.is_eq()),
                BinOp::Ne(_) => Some(order.is_ne()),
                BinOp::Lt(_) => Some(order.is_lt()),
                BinOp::Le(_) => Some(order.is_le()),
                BinOp::Gt(_) => Some(order.is_gt()),
                BinOp::Ge(_) => Some(order.is_ge()),
                _ => None,
            }
        }
        _ => match condition.name() {
            "contains" if is_status(second?) => Some(admits(&show(first.expr()), code)),
            _ if !is_status(first) => None,
            "matches" => Some(admits(&show(second?.expr()), code)),
            "is_success" => Some(code / 100 == 2),
            "is_redirection" => Some(code / 100 == 3),
            "is_client_error" => Some(code / 100 == 4),
            "is_server_error" => Some(code / 100 == 5),
            _ => None,
        },
    }
}

/// Whether a pattern, a range or a list has this status in it.
fn admits(text: &str, code: u32) -> bool {
    let mut cases = text
        .split(['|', ','])
        .map(|it| it.trim_matches([' ', '[', ']', '(', ')']));
    cases.any(|case| {
        let case = case
            .rsplit('@')
            .next()
            .unwrap_or(case)
            .trim_matches([' ', '(']);
        let Some((start, end)) = case.split_once("..") else {
            return named(case).is_none_or(|it| it == code);
        };
        let last = match end.strip_prefix('=') {
            Some(last) => named(last),
            None => named(end).map(|end| end.saturating_sub(1)),
        };
        named(start).is_none_or(|it| it <= code) && last.is_none_or(|it| code <= it)
    })
}

/// The number of a literal or a constant of `StatusCode`.
fn named(text: &str) -> Option<u32> {
    let name = last_name(text.trim());
    let known = NAMES.iter().find(|it| it.0 == name).map(|it| it.1);
    let other = text.contains("StatusCode").then_some(0);
    name.parse().ok().or(known).or(other)
}
