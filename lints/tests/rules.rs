//! Every rule against its file in `cases/`, and against its own documentation.
//!
//! In a case file, a line that ends in `// fires` must be reported by the macro and by the command,
//! one that ends in `// fires in the command` by the command alone, and no other line by either.

use quote::ToTokens;
use steadline_lints::{
    Crate, Dependency, Features, Manifest, RULES, Reach, Rule, SourceFile, items_at,
};
use steadline_syntax::{Diagnostic, Kind, Node};
use syn::visit::{self, Visit};

fn manifest(features_on: bool) -> Manifest {
    let dependency = |name: &str| Dependency {
        name: name.to_owned(),
        package: name.to_owned(),
        series: None,
    };
    Manifest {
        features: Features::from_fn(|_| features_on),
        dependencies: ["steadline", "tokio", "reqwest", "sqlx"]
            .map(dependency)
            .into(),
    }
}

fn manifest_that_exposes(rule: &Rule) -> Manifest {
    manifest(rule.name != "classifier_feature_off")
}

fn in_command(source: &str, manifest: &Manifest) -> Vec<Diagnostic> {
    let files = [SourceFile {
        module: Vec::new(),
        syntax: syn::parse_file(source).unwrap(),
    }];
    Crate {
        files: &files,
        libraries: &[],
        manifest,
    }
    .check()
    .found
}

fn in_macros(source: &str, features: Features) -> Vec<Diagnostic> {
    struct Expander<'a>(Features, Vec<Diagnostic>, &'a str);

    impl Expander<'_> {
        fn expand(&mut self, attrs: &[syn::Attribute], sig: &syn::Signature, block: &syn::Block) {
            for attr in attrs {
                let Some(kind) = Kind::named(&attr.path().to_token_stream().to_string()) else {
                    continue;
                };
                let options = attr
                    .meta
                    .require_list()
                    .map(|list| list.tokens.clone())
                    .unwrap_or_default();
                let (node, _) = Node::parse(kind, options, quote::quote!(#sig #block));
                self.1.extend(steadline_lints::check(
                    &node.unwrap(),
                    self.0,
                    &items_at(self.2, attr.pound_token.span.start().line),
                ));
            }
        }
    }

    impl Visit<'_> for Expander<'_> {
        fn visit_item_fn(&mut self, function: &syn::ItemFn) {
            self.expand(&function.attrs, &function.sig, &function.block);
            visit::visit_item_fn(self, function);
        }

        fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
            self.expand(&method.attrs, &method.sig, &method.block);
        }
    }

    let mut expander = Expander(features, Vec::new(), source);
    expander.visit_file(&syn::parse_file(source).unwrap());
    expander.1
}

fn cases(rule: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/cases/{rule}.rs",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// A malformed node counts as a report, so that a near miss cannot pass by being invalid.
fn reported_lines(found: &[Diagnostic], rule: &Rule) -> Vec<usize> {
    let ours = found
        .iter()
        .filter(|found| found.rule.is_none_or(|name| name == rule.name));
    let mut lines: Vec<_> = ours.map(|found| found.region.start.start().line).collect();
    lines.sort_unstable();
    lines
}

fn marked_lines(source: &str, markers: &[&str]) -> Vec<usize> {
    let is_marked = |line: &str| markers.iter().any(|marker| line.ends_with(marker));
    (1..)
        .zip(source.lines())
        .filter(|(_, line)| is_marked(line))
        .map(|(number, _)| number)
        .collect()
}

fn rules(found: Vec<Diagnostic>) -> Vec<&'static str> {
    found
        .iter()
        .map(|found| found.rule.unwrap_or("a malformed node"))
        .collect()
}

#[test]
fn each_rule_reports_exactly_the_marked_lines() {
    let mut mismatches = Vec::new();
    for rule in RULES {
        let (source, manifest) = (cases(rule.name), manifest_that_exposes(rule));
        for (tool, found, markers) in [
            (
                "macro",
                in_macros(&source, manifest.features),
                &["// fires"][..],
            ),
            (
                "command",
                in_command(&source, &manifest),
                &["// fires", "// fires in the command"],
            ),
        ] {
            let (reported, marked) = (reported_lines(&found, rule), marked_lines(&source, markers));
            if reported != marked {
                mismatches.push(format!(
                    "{} in the {tool}: {reported:?}, not {marked:?}",
                    rule.name
                ));
            }
        }
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}

#[test]
fn a_bad_example_breaks_only_its_rule_and_a_good_one_none() {
    for rule in RULES {
        let exposed = manifest_that_exposes(rule);
        assert_eq!(rules(in_command(rule.bad, &exposed)), [rule.name]);
        let expected = if rule.reach == Reach::Crate {
            vec![]
        } else {
            vec![rule.name]
        };
        assert_eq!(rules(in_macros(rule.bad, exposed.features)), expected);
        assert_eq!(
            rules(in_command(rule.good, &manifest(true))),
            [""; 0],
            "{}",
            rule.name
        );
    }
}

#[test]
fn a_rule_has_a_fix_exactly_if_it_documents_one() {
    for rule in RULES {
        let found = in_command(&cases(rule.name), &manifest_that_exposes(rule));
        let fixes = found
            .iter()
            .any(|found| found.rule == Some(rule.name) && !found.fix.is_empty());
        assert_eq!(fixes, rule.fix.is_some(), "{}", rule.name);
    }
}

#[test]
fn a_message_says_how_to_allow_its_rule_and_that_works() {
    let sleeper =
        |options| format!("#[sink({options})] async fn f(d: Duration) {{ std::thread::sleep(d) }}");
    let found = in_macros(&sleeper(""), Features::default());
    assert!(
        found[0]
            .to_string()
            .ends_with("add `allow(blocking_call)` to `#[sink(…)]`")
    );
    assert!(in_macros(&sleeper("allow(blocking_call)"), Features::default()).is_empty());
}

#[test]
fn a_half_typed_body_is_not_reported() {
    let item = "async fn f(row: &Row) { std::thread::sleep(D); let x = }"
        .parse()
        .unwrap();
    let (node, errors) = Node::parse(Kind::Sink, Default::default(), item);
    assert!(errors.is_empty());
    assert!(steadline_lints::check(&node.unwrap(), Features::default(), &[]).is_empty());
}

#[test]
fn nested_retry_counts_the_calls() {
    for (options, body, total) in [
        (
            "",
            "(|| get(x)).retry(ExponentialBuilder::default()).await",
            "4 × 4 = 16",
        ),
        (
            "item_retry = 5",
            "f.retry(ConstantBuilder::new().with_max_times(9)).await",
            "6 × 10 = 60",
        ),
        (
            "item_retry = N",
            "let s = Fixed::new(1).take(N); Retry::spawn(s, || get(x)).await",
            "3 × 3 = 9",
        ),
        (
            "",
            "for _ in 1..=5 { if let Ok(y) = get(x).await { return Ok(y); } }",
            "4 × 5 = 20",
        ),
    ] {
        let source = format!(
            "const N: u32 = 2; #[transform({options})] async fn f(x: &X) -> Result<Y> {{ {body} }}"
        );
        let message = &in_command(&source, &manifest(true))[0].message;
        assert!(message.ends_with(&format!("{total} calls")), "{message}");
    }
}

#[test]
fn a_long_path_through_helpers_is_shortened() {
    let helpers: String = (0..5_000)
        .map(|n| format!("fn h{n}() {{ h{}() }}", n + 1))
        .collect();
    let source = format!(
        "#[transform] async fn f(x: X) {{ h0() }} {helpers} fn h5000() {{ std::thread::sleep(D) }}"
    );
    let found = in_command(&source, &manifest(true));
    assert_eq!(
        found[0].notes[0],
        "the path is f → h0 → h1 → h2 → h3 → h4 → … → h5000"
    );
}

#[test]
fn another_version_of_a_classified_crate_is_reported_though_its_feature_is_on() {
    let mut manifest = manifest(true);
    let source = Rule::named("classifier_feature_off").unwrap().bad;
    manifest.dependencies[2].series = Some((0, 13));
    assert!(in_command(source, &manifest).is_empty());
    manifest.dependencies[2].series = Some((0, 12));
    let message = &in_command(source, &manifest)[0].message;
    assert_eq!(
        message,
        "Steadline classifies the errors of reqwest 0.13, but this crate uses 0.12"
    );
}

#[test]
fn a_macro_sees_the_imports_of_its_own_module_only() {
    let source = "use std::thread::sleep;
mod inner {
    use tokio::{
        fs, // a comment; with a semicolon
        time::sleep,
    };
    impl Store {
        #[sink]
    }
}
/// #[sink]
#[sink]
";
    let imports = |line| {
        let imports = items_at(source, line).into_iter();
        imports
            .map(|it| it.to_token_stream().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(imports(8), ["use tokio :: { fs , time :: sleep , } ;"]);
    assert_eq!(imports(11), [""; 0]);
    assert_eq!(imports(12), ["use std :: thread :: sleep ;"]);
}
