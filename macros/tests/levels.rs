//! A level in `Cargo.toml` reaches plain `cargo check`.

use std::fs;
use std::path::Path;
use std::process::Command;

const NODE: &str = "use std::thread::sleep;
#[steadline::sink]
pub async fn nap(pause: &std::time::Duration) { sleep(*pause) }
";

#[test]
fn a_level_in_the_manifest_applies_as_soon_as_it_changes() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("levels");
    fs::create_dir_all(root.join("app/src")).unwrap();
    fs::write(root.join("app/src/lib.rs"), NODE).unwrap();
    fs::copy(repository.join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
    // Only a manifest that differs is written, as an edit would.
    let write = |path: &str, text: String| {
        if fs::read_to_string(root.join(path)).ok().as_ref() != Some(&text) {
            fs::write(root.join(path), text).unwrap();
        }
    };

    for (shared, own, expected) in [
        (
            "",
            "",
            Some("warning: use of deprecated macro `steadline::blocking_call`"),
        ),
        (
            "blocking_call = 'deny'",
            "",
            Some("error: `std::thread::sleep` blocks"),
        ),
        ("blocking_call = 'deny'", "blocking_call = 'allow'", None),
        (
            "blocking_call = 'deny'",
            "blocking_call = 'warn'",
            Some("warning: use of deprecated"),
        ),
        (
            "",
            "blocking = 'allow'",
            Some("there is no rule called `blocking`"),
        ),
    ] {
        let runtime = repository.join("runtime");
        write(
            "Cargo.toml",
            format!(
                "[workspace]\nresolver = '3'\nmembers = ['app']\n[workspace.metadata.steadline]\n{shared}"
            ),
        );
        write(
            "app/Cargo.toml",
            format!(
                "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\n\
             steadline.path = {runtime:?}\n[package.metadata.steadline]\n{own}"
            ),
        );
        let output = Command::new(env!("CARGO"))
            .args([
                "check",
                "--offline",
                "--quiet",
                "--color",
                "never",
                "--target-dir",
                "target",
            ])
            .current_dir(&root)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            expected.map_or(said.is_empty(), |text| said.contains(text)),
            "`{shared}`, `{own}`: {said}"
        );
    }
}
