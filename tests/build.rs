//! Completes the examples of `docs/reference/lints.md`, which are fragments, so that they compile as doctests,
//! and takes the programs out of the recipes and the tutorial, so that tests can run them.

use std::path::Path;
use std::{env, fs};

const PAGE: &str = "../docs/reference/lints.md";
const RECIPES: &str = "../docs/guides/recipes.md";
const TUTORIAL: &str = "../docs/tutorial.md";
const STAND_INS: &str = "stand_ins.rs";

fn main() {
    let [page, recipes, tutorial, stand_ins] = [PAGE, RECIPES, TUTORIAL, STAND_INS].map(|path| {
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
    write("lints.md", &page);

    for (name, page) in [("recipe", recipes), ("tutorial", tutorial)] {
        for (number, rest) in page.split("```rust,no_run\n").enumerate().skip(1) {
            let (program, _) = rest.split_once("```").expect("the block ends");
            write(&format!("{name}_{number}.rs"), program);
        }
    }
}

fn write(name: &str, text: &str) {
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join(name), text).unwrap();
}
