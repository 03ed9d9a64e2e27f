//! The manual holds together: its links resolve, and no page or example is left out of the tests.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Each is shown alone on a registry, where a relative link would lead nowhere.
const CRATES: [&str; 6] = [
    "lints",
    "lints/cli",
    "macros",
    "runtime",
    "runtime/connectors",
    "syntax",
];

#[derive(Default)]
struct Page {
    /// From the root of the repository.
    path: PathBuf,
    anchors: Vec<String>,
    local_links: Vec<String>,
    /// What follows the opening fence of each block of code.
    languages: Vec<String>,
}

impl Page {
    fn read(path: impl Into<PathBuf>) -> Self {
        let mut page = Self {
            path: path.into(),
            ..Self::default()
        };
        let text = fs::read_to_string(Path::new(ROOT).join(&page.path)).unwrap();
        let mut words = String::new();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::Text(text) | Event::Code(text) => words += &text,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&words)),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    page.local_links.push(dest_url.into_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    page.languages.push(language.into_string());
                }
                _ => {}
            }
        }
        page
    }

    fn resolves(&self, link: &str) -> bool {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = match file {
            "" => self.path.clone(),
            _ => self.path.parent().unwrap().join(file),
        };
        Path::new(ROOT).join(&path).exists()
            && (anchor.is_empty() || Self::read(path).anchors.iter().any(|it| it == anchor))
    }
}

/// A heading's anchor, as GitHub and GitLab make it.
fn anchor(heading: &str) -> String {
    let kept = |char: &char| char.is_alphanumeric() || matches!(char, '-' | '_');
    heading
        .to_lowercase()
        .replace(' ', "-")
        .chars()
        .filter(kept)
        .collect()
}

fn pages_in(folder: &str) -> Vec<Page> {
    let pages: Vec<_> = fs::read_dir(Path::new(ROOT).join(folder))
        .unwrap()
        .map(|entry| Path::new(folder).join(entry.unwrap().file_name()))
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(Page::read)
        .collect();
    assert!(!pages.is_empty(), "{folder} has no page");
    pages
}

fn manual() -> impl Iterator<Item = Page> {
    pages_in("").into_iter().chain(docs())
}

fn docs() -> impl Iterator<Item = Page> {
    let folders = ["docs", "docs/connectors", "docs/guides", "docs/reference"];
    folders.into_iter().flat_map(pages_in)
}

#[test]
fn every_link_resolves() {
    let mut broken = Vec::new();
    for page in manual() {
        let links = page.local_links.iter().filter(|link| !page.resolves(link));
        broken.extend(links.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_crates_readme_has_no_relative_link() {
    for page in CRATES.into_iter().flat_map(pages_in) {
        assert_eq!(page.local_links, [""; 0], "{}", page.path.display());
    }
}

#[test]
fn the_readme_leads_to_every_page() {
    let links = Page::read("README.md").local_links;
    for Page { path, .. } in docs() {
        let is_listed = links.iter().any(|link| Path::new(link) == path);
        assert!(is_listed, "README.md lacks {}", path.display());
    }
}

#[test]
fn every_rust_block_is_compiled() {
    let doctests = include_str!("src/docs.rs");
    for Page {
        path, languages, ..
    } in manual()
    {
        let name = path.file_name().unwrap().display();
        for language in languages {
            let is_listed = doctests.contains(&format!("/{name}\""));
            match language.split(',').collect::<Vec<_>>()[..] {
                ["rust"] | ["rust", "no_run" | "compile_fail", ..] => {
                    assert!(is_listed, "tests/src/docs.rs lacks {name}");
                }
                ["json" | "mermaid" | "sh" | "text" | "toml" | "yaml"] => {}
                _ => panic!("nothing compiles the block `{language}` of {name}"),
            }
        }
    }
}

#[test]
fn each_module_of_the_runtime_uses_only_those_that_the_architecture_lists_before_it() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Module"));
    let cells =
        (rows.take_while(|line| line.starts_with('|'))).filter_map(|row| row.split('|').nth(1));
    let modules: Vec<_> = cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    assert!(modules.contains(&"schedule"));

    for (place, module) in modules.iter().enumerate() {
        let folder = Path::new(ROOT).join("runtime/src").join(module);
        let mut paths = vec![if folder.is_dir() {
            folder
        } else {
            folder.with_extension("rs")
        }];
        while let Some(path) = paths.pop() {
            if let Ok(entries) = fs::read_dir(&path) {
                paths.extend(entries.map(|entry| entry.unwrap().path()));
                continue;
            }
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            let mut used = code.flat_map(|line| line.split("crate::").skip(1));
            let is_later = |used: &&str| {
                modules[place + 1..]
                    .iter()
                    .any(|it| used.starts_with(&format!("{it}::")))
            };
            assert_eq!(used.find(is_later), None, "in {}", path.display());
        }
    }
}
