//! Completes the examples of `docs/lints.md`, which are fragments, so that they compile as doctests.

use std::path::Path;
use std::{env, fs};

const PAGE: &str = "../docs/lints.md";
const STAND_INS: &str = "stand_ins.rs";

fn main() {
    let [page, stand_ins] = [PAGE, STAND_INS].map(|path| {
        println!("cargo::rerun-if-changed={path}");
        fs::read_to_string(path).expect(path)
    });
    let complete = |rule: &str| {
        // The first example is the reported one.
        let refused = usize::from(rule.contains("- Level: error"));
        rule.replacen(
            "```rust\n",
            &format!("```compile_fail\n{stand_ins}"),
            refused,
        )
        .replace("```rust\n", &format!("```no_run\n{stand_ins}"))
    };
    let page: String = page.split_inclusive("\n## ").map(complete).collect();
    fs::write(
        Path::new(&env::var_os("OUT_DIR").unwrap()).join("lints.md"),
        page,
    )
    .unwrap();
}
