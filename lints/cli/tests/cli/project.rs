//! Throw-away projects, and running the command in one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::diagnostic::Diagnostic;
use tempfile::TempDir;

/// A node with one `blocking_call`, on its first line.
pub(crate) const SLEEPER: &str =
    "#[steadline::sink] async fn nap(d: Duration) { std::thread::sleep(d) }\n";

pub(crate) struct Project(TempDir);

pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n{rest}")
}

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn run_in(directory: &Path, args: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-steadline"));
    command
        .arg("steadline")
        .args(args.split_whitespace())
        .current_dir(directory);
    let output = command
        .env("NO_COLOR", "1")
        .env_remove("CARGO_TARGET_DIR")
        .output()
        .unwrap();
    let run = Run {
        code: output.status.code().expect("it was not killed by a signal"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    };
    assert!(run.code <= 2, "{}", run.stderr);
    run
}

impl Project {
    /// A package that depends on tokio, with `lib` as its `src/lib.rs`.
    pub(crate) fn new(lib: impl AsRef<[u8]>) -> Self {
        let manifest = manifest("app", "[workspace]\n[dependencies]\ntokio = \"1\"");
        Self(TempDir::new().unwrap())
            .with("Cargo.toml", manifest)
            .with("src/lib.rs", lib)
    }

    pub(crate) fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }

    pub(crate) fn run(&self, args: &str) -> Run {
        run_in(self.0.path(), args)
    }

    /// Reads the JSON with the types that rust-analyzer's own are modelled on.
    pub(crate) fn diagnostics(&self, args: &str) -> Vec<Diagnostic> {
        let run = self.run(&format!("check --format json {args}"));
        assert_ne!(run.code, 2, "{}", run.stderr);
        run.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Each finding as `file:line rule`, or with its message if it has no rule.
    pub(crate) fn findings(&self, args: &str) -> Vec<String> {
        let describe = |found: Diagnostic| {
            let what = found
                .code
                .map_or(found.message, |code| code.code.replace("steadline::", ""));
            format!(
                "{}:{} {what}",
                found.spans[0].file_name, found.spans[0].line_start
            )
        };
        self.diagnostics(args).into_iter().map(describe).collect()
    }
}
