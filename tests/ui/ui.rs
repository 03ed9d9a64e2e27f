//! Each mistake in `cases/` is one compile error, worded as in the `.stderr` beside it.
//!
//! After a change of wording, record with `TRYBUILD=overwrite` and read the difference.

use std::fs;
use std::path::{Path, PathBuf};

// Above `#[test]`, which would otherwise expand first and never see the `ignore`.
#[rustversion::attr(
    not(stable(1.95)),
    ignore = "the compiler's wording was recorded on Rust 1.95"
)]
#[test]
fn mistakes_are_reported_as_recorded() {
    trybuild::TestCases::new().compile_fail("cases/*/*.rs");
}

/// The example in `docs/reference/compile-errors.md`, whose errors are all worded by the attributes.
#[test]
fn misconfigurations_do_not_compile() {
    trybuild::TestCases::new().compile_fail("pinned/*.rs");
}

#[test]
fn what_users_would_pin_shows_nothing_of_the_runtime() {
    let is_pinnable = |path: &Path| path.starts_with("pinned") || path.starts_with("cases/options");
    for (path, output) in recorded().iter().filter(|(path, _)| is_pinnable(path)) {
        let shows = |word| output.contains(word);
        assert!(
            !shows("$WORKSPACE") && !shows("expansion"),
            "{}",
            path.display()
        );
    }
}

#[test]
fn no_error_names_a_hidden_function() {
    for (path, output) in recorded() {
        assert!(!output.contains("__steadline"), "{}", path.display());
    }
}

#[test]
fn a_mistake_has_no_follow_on_errors() {
    for (path, output) in recorded() {
        let expected = match path.file_stem().unwrap().to_str().unwrap() {
            "several_mistakes" => 4,
            _ => 1,
        };
        let is_headline = |line: &&str| line.starts_with("error") || line.starts_with("warning");
        let count = output.lines().filter(is_headline).count();
        assert_eq!(count, expected, "{}", path.display());
    }
}

#[test]
fn no_recording_depends_on_whether_rust_src_is_installed() {
    for (path, output) in recorded() {
        assert!(!output.contains("$RUST"), "{}", path.display());
    }
}

fn recorded() -> Vec<(PathBuf, String)> {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let recorded: Vec<_> = entries(Path::new("cases"))
        .chain(["pinned".into()])
        .flat_map(|topic| entries(&topic))
        .filter(|path| path.extension().is_some_and(|it| it == "stderr"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect();
    assert!(!recorded.is_empty());
    recorded
}
