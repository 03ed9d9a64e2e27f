//! Finding a crate's files, and coping with what is in them.

use crate::project::{Project, SLEEPER};

#[test]
fn modules_are_found_where_rustc_finds_them() {
    let root = r#"mod flat; mod nested; mod inline { mod child; #[path = "odd.rs"] mod named; }
        #[path = "../shared/far.rs"] mod far; mod r#type; #[cfg(windows)] mod absent;"#;
    let leaves = [
        "shared/beside.rs",
        "src/flat/child.rs",
        "src/inline/child.rs",
        "src/inline/odd.rs",
        "src/nested/child.rs",
        "src/sibling.rs",
        "src/type.rs",
    ];
    let project = Project::new(root)
        .with(
            "src/flat.rs",
            r#"mod child; #[path = "sibling.rs"] mod sibling;"#,
        )
        .with("src/nested/mod.rs", "mod child;")
        .with("shared/far.rs", "mod beside;")
        .with("src/undeclared.rs", SLEEPER);
    let project = leaves
        .iter()
        .fold(project, |project, leaf| project.with(leaf, SLEEPER));
    assert_eq!(
        project.findings(""),
        leaves.map(|leaf| format!("{leaf}:1 blocking_call"))
    );
}

#[test]
fn attributes_are_found_inside_cfg_attr() {
    let root = r#"#[cfg_attr(unix, path = "unix.rs")] #[cfg_attr(windows, path = "windows.rs")] mod os;
        #[cfg_attr(any(a, b), inline, cfg_attr(true, steadline::sink))]
        async fn nap(d: Duration) { std::thread::sleep(d) }
        #[cfg_attr(a, steadline::sink(item_retry = 1))]
        #[cfg_attr(not(a), steadline::sink)]
        fn store(row: &Row) { save(row) }"#;
    let project = Project::new(root)
        .with("src/unix.rs", SLEEPER)
        .with("src/windows.rs", SLEEPER);
    let expected = [
        "src/lib.rs:3 blocking_call",
        "src/lib.rs:4 `item_retry` is not allowed on a sink",
        "src/unix.rs:1 blocking_call",
        "src/windows.rs:1 blocking_call",
    ];
    assert_eq!(project.findings(""), expected);
}

#[test]
fn a_file_that_is_reached_twice_is_reported_once() {
    let project = Project::new("mod shared;")
        .with("src/main.rs", "mod shared;")
        .with(
            "src/shared.rs",
            format!("{SLEEPER}#[path = \"shared.rs\"] mod again;"),
        );
    assert_eq!(project.findings(""), ["src/shared.rs:1 blocking_call"]);
}

#[test]
fn imports_that_form_a_cycle_end() {
    let project = Project::new(format!(
        "{SLEEPER}use a as b; use b as a; mod m {{ pub use super::*; }} use m::*; #[a] fn f() {{}}"
    ));
    assert_eq!(project.findings(""), ["src/lib.rs:1 blocking_call"]);
}

#[test]
fn a_bad_file_is_a_located_error_and_the_rest_are_checked() {
    let project = Project::new("mod a; mod b; mod c; mod d; mod e;\nmod gone;")
        .with("src/a.rs", "\nfn f() { let = 1; }")
        .with("src/b.rs", "\n\nfn f() { (")
        .with("src/c.rs", "\n\n\nstruct\n")
        .with("src/d.rs", b"\n// caf\xe9")
        .with("src/e.rs", SLEEPER);
    let expected = [
        "src/a.rs:2 this file does not parse",
        "src/b.rs:3 this file does not parse",
        "src/c.rs:4 this file does not parse",
        "src/d.rs:2 this file is not UTF-8",
        "src/e.rs:1 blocking_call",
        "src/lib.rs:2 cannot read src/gone.rs",
    ];
    let found = project.findings("");
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    assert!(
        found
            .iter()
            .zip(expected)
            .all(|(found, start)| found.starts_with(start)),
        "{found:#?}"
    );
    assert_eq!(project.run("check").code, 1);
}

/// Ways to nest, as the text that goes before and after each level.
const NESTINGS: &[(&str, &str)] = &[
    ("(", ")"),
    ("{", "}"),
    ("-", ""),
    ("&", ""),
    ("", "+x"),
    ("", ".f()"),
    ("", "?"),
    ("x=", ""),
    ("|a,b|", ""),
    ("if x {} else {", "}"),
    ("if x {x} else ", ""),
    ("f::<A,{", "}>()"),
    ("m!(", ")"),
    ("match x { _ => ", "}"),
];

fn nested(levels: usize, (open, close): (&str, &str)) -> String {
    format!(
        "#[transform] fn f(x: X) {{ {}{{x}}{} }}",
        open.repeat(levels),
        close.repeat(levels)
    )
}

#[test]
fn deep_nesting_is_refused() {
    let generics = format!(
        "type T = {}u8{};",
        "A<B,".repeat(50_000),
        ">".repeat(50_000)
    );
    for source in NESTINGS
        .iter()
        .map(|&nesting| nested(50_000, nesting))
        .chain([generics])
    {
        let found = Project::new(&source).findings("src/lib.rs");
        assert_eq!(
            found,
            ["src/lib.rs:1 this file nests too deeply, and was not checked"],
            "{}",
            &source[..60]
        );
    }
}

#[test]
fn the_deepest_nesting_that_is_accepted_fits_the_stack() {
    for nesting in [("(", ")"), ("{", "}"), ("-", ""), ("", "?")] {
        assert_eq!(
            Project::new(nested(4_080, nesting)).findings("src/lib.rs"),
            [""; 0],
            "{nesting:?}"
        );
    }
}

#[test]
fn long_flat_code_is_not_taken_for_deep() {
    let source = format!(
        "{}const A: &[u8] = &[{}]; fn f() {{ match x {{ {} }} {} }} {}",
        "//! A line.\n".repeat(5_000),
        "1 << 2, A | B, ".repeat(5_000),
        "1 => {} ".repeat(5_000),
        "g(a < b); ".repeat(5_000),
        "#[inline] fn g() {} ".repeat(5_000),
    );
    assert_eq!(Project::new(source).findings(""), [""; 0]);
}

#[test]
fn a_huge_file_is_refused() {
    let project = Project::new(" ".repeat(17 << 20));
    assert_eq!(
        project.findings(""),
        ["src/lib.rs:1 this file is over 16 MiB, and was not checked"]
    );
}

#[test]
fn columns_and_fixes_are_right_however_the_file_is_saved() {
    let line = "#[steadline::sink] async fn naïve(d: D) { /* 日本語 🦀 */ std::thread::sleep(d) }";
    let column = line[..line.find("std").unwrap()].chars().count() + 1;
    for (start, line_number) in [
        ("", 1),
        ("\u{feff}", 1),
        ("// é\r\n", 2),
        ("\u{feff}/// é\r\n\r\n", 3),
        ("#!/bin/é\n", 2),
    ] {
        let source = format!("{start}{line}\r\n");
        let project = Project::new(&source);
        let span = &project.diagnostics("")[0].spans[0];
        assert_eq!(
            (span.line_start, span.column_start),
            (line_number, column),
            "{start:?}"
        );
        assert_eq!(
            &source[span.byte_start as usize..span.byte_end as usize],
            "std::thread::sleep"
        );
        assert!(
            project
                .run("check")
                .stdout
                .contains(&format!("src/lib.rs:{line_number}:{column}\n"))
        );

        project.run("check --fix");
        assert_eq!(
            project.read("src/lib.rs"),
            source.replace("std::thread::sleep(d)", "tokio::time::sleep(d).await")
        );
    }
}
