//! Runs the command as an operator does.

use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Operator {
    pub(crate) folder: TempDir,
    /// Added to each command.
    pub(crate) flags: Vec<String>,
}

impl Operator {
    pub(crate) fn new() -> Self {
        let (folder, flags) = (TempDir::new().unwrap(), Vec::new());
        Self { folder, flags }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The exit code, and all that was printed. Nothing is filtered, as on a terminal.
    pub(crate) fn run(&self, line: &str) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-steadline"));
        command.args(line.split_whitespace()).args(&self.flags);
        command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1");
        let output = command.current_dir(&self.folder).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.code().unwrap(), printed.unwrap())
    }

    #[track_caller]
    pub(crate) fn says(&self, line: &str, code: i32, words: &str) {
        let (ended, printed) = self.run(line);
        assert!(
            ended == code && printed.contains(words),
            "{ended}: {printed}"
        );
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Vec<Value> {
        let (code, printed) = self.run(&format!("{line} --format json"));
        assert_eq!(code, 0, "{printed}");
        printed.lines().map(|it| it.parse().unwrap()).collect()
    }

    /// The status of the store `job`, once it exists and is as `wanted`.
    #[track_caller]
    pub(crate) fn status_when(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let (_, printed) = self.run("status job --format json");
            printed.parse().ok().filter(&wanted).ok_or(printed)
        })
    }
}

/// Gives up only on what looks like a hang.
#[track_caller]
pub(crate) fn eventually<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(seen) => assert!(began.elapsed() < Duration::from_secs(300), "{seen}"),
        }
        sleep(Duration::from_millis(50));
    }
}
