//! The docs stay in step with the tables of options and rules.
//!
//! With `STEADLINE_DOCS=overwrite`, the tables of options are written again.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use steadline_lints::{RULES, Reach};
use steadline_syntax::Kind;
use steadline_syntax::options::{Curve, OPTIONS, Shape, Spec};

#[test]
fn each_node_attribute_shows_its_options() {
    for kind in [
        Kind::Source,
        Kind::Transform,
        Kind::Sink,
        Kind::Aggregate,
        Kind::Join,
    ] {
        let mut table = header(&["Option", "Meaning", "Default"]);
        for spec in Spec::of(kind) {
            row(&mut table, &[&forms(spec), spec.doc, &default(spec)]);
        }
        assert_holds(&format!("src/node/docs/{kind}.md"), &[table]);
    }
}

#[test]
fn the_edge_attribute_names_its_options() {
    let docs = fs::read_to_string("src/edge/docs.md").unwrap();
    let first_cells = docs.lines().filter_map(|line| line.split('|').nth(1));
    let names = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let mut shown: Vec<_> = names.filter_map(|name| name.split('(').next()).collect();
    let mut taken: Vec<_> = Spec::of(Kind::Edge).map(|spec| spec.name).collect();
    shown.sort_unstable();
    taken.sort_unstable();
    assert_eq!(shown, taken);
}

#[test]
fn the_manual_shows_every_option_and_part() {
    let options = || OPTIONS.iter().filter(|spec| spec.kinds != [Kind::Edge]);
    let mut table = header(&["Option", "On", "Meaning", "Default"]);
    for spec in options() {
        let kinds: Vec<_> = spec.kinds.iter().map(|kind| kind.name()).collect();
        row(
            &mut table,
            &[&forms(spec), &kinds.join(", "), spec.doc, &default(spec)],
        );
    }
    let mut tables = vec![table];

    let options = options().map(|spec| (spec.name, spec.parts));
    let curves = Curve::ALL.iter().map(|curve| (curve.name(), curve.parts()));
    for groups in [options.collect::<Vec<_>>(), curves.collect()] {
        let mut table = header(&["In", "Part", "Meaning", "Default"]);
        for (name, parts) in groups {
            for part in parts {
                row(
                    &mut table,
                    &[&format!("`{name}`"), &forms(part), part.doc, &default(part)],
                );
            }
        }
        tables.push(table);
    }
    assert_holds("../docs/reference/options.md", &tables);
}

#[test]
fn each_rule_that_a_node_attribute_runs_has_a_compile_case() {
    let rules = RULES.iter().filter(|rule| rule.reach != Reach::Crate);
    for rule in rules.filter(|rule| !rule.name.starts_with("edge_")) {
        let case = format!("../tests/ui/cases/lints/{}.stderr", rule.name);
        let output = fs::read_to_string(Path::new(&case)).expect(&case);
        assert!(output.contains(&format!("allow({})", rule.name)), "{case}");
    }
}

/// The ways to write an option, as in `` `timeout = "2s"`, `= off` ``.
fn forms(spec: &Spec) -> String {
    let mut forms = format!("`{}`", spec.usage());
    for word in spec.words.iter().filter(|word| **word != spec.example) {
        write!(forms, ", `= {word}`").unwrap();
    }
    if !spec.parts.is_empty() {
        let parts: Vec<_> = spec.parts.iter().map(|part| part.name).collect();
        write!(forms, ", `({})`", parts.join(", ")).unwrap();
    }
    forms
}

fn default(spec: &Spec) -> String {
    match spec.default_value().is_some() || spec.shape == Shape::Path {
        true => format!("`{}`", spec.default),
        false => spec.default.to_owned(),
    }
}

fn header(columns: &[&str]) -> String {
    let mut table = String::new();
    row(&mut table, columns);
    table + &"|---".repeat(columns.len()) + "|\n"
}

fn row(table: &mut String, cells: &[&str]) {
    writeln!(table, "| {} |", cells.join(" | ")).unwrap();
}

/// Each table takes the place of the next one in the file that has the same header.
#[track_caller]
fn assert_holds(file: &str, tables: &[String]) {
    let text = fs::read_to_string(file).unwrap();
    let (mut wanted, mut rest) = (String::new(), text.as_str());
    for table in tables {
        let header = table.split_inclusive('\n').next().unwrap();
        let (before, old) = rest.split_at(rest.find(header).expect(header));
        wanted.extend([before, table]);
        rest = old.find("\n\n").map_or("", |end| &old[end + 1..]);
    }
    wanted += rest;
    if env::var_os("STEADLINE_DOCS").is_some_and(|mode| mode == "overwrite") {
        fs::write(file, wanted).unwrap();
    } else {
        assert!(
            text == wanted,
            "{file} is out of date; run this with STEADLINE_DOCS=overwrite"
        );
    }
}
