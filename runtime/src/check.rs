//! Checks on settings, in `const fn`s that serve both the compiler and the start of a run.

/// An option's path, such as `item_retry.backoff`, and what is wrong with its value.
pub(crate) type Rule = (&'static str, Option<&'static str>);

pub(crate) const fn when(broken: bool, message: &'static str) -> Option<&'static str> {
    if broken { Some(message) } else { None }
}

/// The first problem at or below the path `option`, leaving out the paths in `except`.
pub(crate) const fn first_problem(
    mut rules: &[Rule],
    option: &str,
    except: &[&str],
) -> Option<&'static str> {
    while let [(path, problem), rest @ ..] = rules {
        if problem.is_some() && starts_with(path, option) && !starts_with_any(path, except) {
            return *problem;
        }
        rules = rest;
    }
    None
}

const fn starts_with(text: &str, prefix: &str) -> bool {
    match text.split_at_checked(prefix.len()) {
        Some((start, _)) => start.eq_ignore_ascii_case(prefix),
        None => false,
    }
}

const fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    match prefixes {
        [first, rest @ ..] => starts_with(text, first) || starts_with_any(text, rest),
        [] => false,
    }
}
