//! `--fix`

use std::fs;

use steadline_lints::RULES;

use crate::project::{Project, SLEEPER, in_repository};

fn fixable(project: &Project) -> usize {
    let diagnostics = project.diagnostics("");
    diagnostics
        .iter()
        .filter(|found| found.children.iter().any(|child| !child.spans.is_empty()))
        .count()
}

#[test]
fn every_fix_parses_and_converges() {
    for rule in RULES.iter().filter(|rule| rule.fix.is_some()) {
        let project = Project::new(
            fs::read(in_repository(&format!("../tests/cases/{}.rs", rule.name))).unwrap(),
        );
        let (before, fixes) = (project.findings("").len(), fixable(&project));
        assert!(fixes > 0, "{}", rule.name);

        project.run("check --fix");
        let fixed = project.read("src/lib.rs");
        let left = project.diagnostics("");
        assert!(
            left.iter().all(|found| found.code.is_some()),
            "a fix broke a node:\n{fixed}"
        );
        assert_eq!(
            (left.len(), fixable(&project)),
            (before - fixes, 0),
            "{fixed}"
        );

        assert_eq!(project.run("check --fix").stderr, "fixed 0 findings\n");
        assert_eq!(project.read("src/lib.rs"), fixed);
    }
}

#[test]
fn a_removed_option_leaves_a_tidy_attribute() {
    for (before, after) in [
        ("(node_retry = 3)", ""),
        ("(node_retry = 3, max_failures = 1)", ""),
        ("(node_retry = 3, item_retry = 1)", "(item_retry = 1)"),
        ("(item_retry = 1, node_retry = 3)", "(item_retry = 1)"),
        (
            "(\r\n    node_retry = 3,\r\n    item_retry = 1,\r\n)",
            "(\r\n    item_retry = 1,\r\n)",
        ),
        (
            "(\n    item_retry = 1, // why,\n    node_retry = 3\n)",
            "(\n    item_retry = 1, // why,\n)",
        ),
        ("(circuit_breaker(min_calls = 9))", "(circuit_breaker)"),
        (
            "(node_retry = 3 /* kept */, item_retry = 1)",
            "(node_retry = 3 /* kept */, item_retry = 1)",
        ),
    ] {
        let node =
            |options| format!("#[steadline::transform{options}]\nfn f(x: X) -> Result<Y> {{}}");
        let project = Project::new(node(before));
        project.run("check --fix");
        assert_eq!(project.read("src/lib.rs"), node(after));
    }
}

#[test]
fn the_fix_for_an_opaque_error_gives_its_good_example() {
    let rule = steadline_lints::Rule::named("opaque_error").unwrap();
    let project = Project::new(rule.bad);
    project.run("check --fix");
    assert_eq!(project.read("src/lib.rs"), rule.good);
}

#[test]
fn an_allowed_rule_is_not_fixed() {
    let project = Project::new(SLEEPER);
    project.run("check --fix --allow blocking_call");
    assert_eq!(project.read("src/lib.rs"), SLEEPER);
}
