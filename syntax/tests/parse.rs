//! What `Node::parse` understands.

use std::time::Duration;

use proc_macro2::{Delimiter, Group, TokenStream};
use quote::{ToTokens, quote};
use steadline_syntax::function::{Returns, Role};
use steadline_syntax::options::{Curve, Spec, Value};
use steadline_syntax::{Kind, Node, Opt};

const TRANSFORM: &str = "async fn f(item: &Item) -> Result<Out, Error> {}";

fn parse(kind: Kind, options: &str, item: &str) -> (Node, Vec<String>) {
    let (node, errors) = Node::parse(kind, options.parse().unwrap(), item.parse().unwrap());
    (
        node.unwrap(),
        errors.into_iter().map(|error| error.message).collect(),
    )
}

fn valid(kind: Kind, options: &str, item: &str) -> Node {
    let (node, errors) = parse(kind, options, item);
    assert_eq!(errors, [""; 0], "in `{options}`");
    node
}

fn value(name: &str, written: &str) -> Value {
    let node = valid(Kind::Transform, &format!("{name} = {written}"), TRANSFORM);
    node.options.iter().next().unwrap().value.clone()
}

fn text(tokens: impl ToTokens) -> String {
    tokens.into_token_stream().to_string()
}

#[test]
fn every_example_in_the_table_parses() {
    for &kind in Kind::ALL {
        for spec in Spec::of(kind) {
            let (companion, item) = match kind {
                Kind::Source => ("", "async fn f(#[output] out: &mut Output<u8>) {}"),
                Kind::Edge => ("idempotent = true", TRANSFORM),
                _ if spec.name == "blocking" => ("", "fn f(item: u8) {}"),
                _ if spec.name == "max_bytes" => ("bytes = size", "fn f(item: u8) {}"),
                Kind::Sink => ("batch = 2", "async fn f(items: &[u8]) -> io::Result<()> {}"),
                Kind::Transform => (
                    "batch = 2",
                    "async fn f(items: &[u8]) -> Result<Vec<u8>> {}",
                ),
                Kind::Aggregate => ("", "fn f(item: &T, sum: &mut u64) -> Result<()> {}"),
                Kind::Join => ("", "fn f(left: &L, right: &R) -> Result<T> {}"),
            };
            let companion = if companion.starts_with(spec.name) {
                ""
            } else {
                companion
            };
            let parts = spec.parts.iter().map(|part| match part.opt {
                Opt::Share => format!("{}({}, after = 1)", spec.name, part.usage()),
                Opt::After => format!("{}({}, share = 1)", spec.name, part.usage()),
                _ => format!("{}({})", spec.name, part.usage()),
            });
            for usage in parts.chain([spec.usage()]) {
                let node = valid(kind, &format!("{usage}, {companion}"), item);
                assert!(node.options.get(spec.opt).is_some(), "{usage}");
            }
        }
    }
}

#[test]
fn durations_and_rates_are_exact() {
    for (written, millis) in [
        ("200ms", 200),
        ("1.5s", 1_500),
        ("0.1s", 100),
        ("1m30s", 90_000),
        ("2h", 7_200_000),
    ] {
        let expected = Duration::from_millis(millis);
        assert!(
            matches!(value("timeout", &format!("{written:?}")), Value::Duration(d) if d == expected)
        );
    }
    for (written, calls, millis) in [
        ("50/s", 50, 1_000),
        ("100/m", 100, 60_000),
        ("10/100ms", 10, 100),
    ] {
        let Value::Rate { count, per } = value("rate_limit", &format!("{written:?}")) else {
            panic!("{written} is a rate");
        };
        assert_eq!((count, per), (calls, Duration::from_millis(millis)));
    }
}

#[test]
fn constants_and_functions_stay_expressions() {
    for (name, written) in [
        ("item_retry", "API_RETRY"),
        ("concurrency", "Limits::<A, B>::MAX * 2"),
        ("circuit_breaker", "config::BREAKER"),
        ("classifier", "classify"),
        ("crate", "::facade::steadline"),
    ] {
        assert!(matches!(value(name, written), Value::Expr(_)), "{written}");
    }
}

#[test]
fn a_backoff_names_its_parts() {
    let node = valid(
        Kind::Edge,
        "idempotent = true, backoff = exponential(BASE, factor = 3)",
        TRANSFORM,
    );
    let Some(Value::Backoff(backoff)) = node.options.value(Opt::Backoff) else {
        panic!("it is a built-in backoff");
    };
    assert_eq!(backoff.curve, Curve::Exponential);
    assert!(matches!(
        backoff.parts.value(Opt::Base),
        Some(Value::Expr(_))
    ));
    assert!(matches!(
        backoff.parts.value(Opt::Factor),
        Some(Value::Float(3.0))
    ));
}

#[test]
fn a_bad_option_costs_only_itself() {
    let options = "timeout = 2, policy = f(a b), concurrency = 4, nmae = \"x\" ordered = false";
    let (node, errors) = parse(Kind::Transform, options, TRANSFORM);
    let kept: Vec<_> = node
        .options
        .iter()
        .map(|setting| setting.spec.name)
        .collect();
    assert_eq!(kept, ["concurrency", "ordered"]);
    assert_eq!(errors.len(), 4, "{errors:?}");
    assert!(node.function.supported);
}

#[test]
fn parameters_get_roles_and_lose_their_markers() {
    let item = "async fn f(&self, #[context] cx: &Context, rows: &[Row], a: &A, b: &mut B, c: C,
        #[setup(close = File::finish)] file: &mut File) -> fmt::Result { let half = }";
    let function = valid(Kind::Sink, "batch = 9", item).function;
    assert!(matches!(
        function.roles[..],
        [
            Role::SharedSelf,
            Role::Context,
            Role::BorrowedItem(_),
            Role::Shared(_),
            Role::Exclusive(_),
            Role::Cloned(_),
            Role::Setup {
                exclusive: true,
                close: Some(_),
                ..
            },
        ]
    ));
    assert!(matches!(function.returns, Returns::Result { ok: None, .. }));
    assert_eq!(text(function.batch_element()), "Row");
    assert!(!text(&function.sig).contains('#'));
}

#[test]
fn a_second_node_attribute_is_one_error_and_is_stripped() {
    let (node, errors) = parse(
        Kind::Transform,
        "",
        &format!("#[inline] #[sink] {TRANSFORM}"),
    );
    assert_eq!(errors, ["a function cannot be both a transform and a sink"]);
    assert_eq!(node.function.attrs.len(), 1);
}

#[test]
fn what_is_not_a_function_with_a_body_is_one_error() {
    for (item, message) in [
        (
            "pub struct Order { id: u32 }",
            "`#[sink]` goes on a function",
        ),
        (
            "impl Store { fn f(&self) {} }",
            "`#[sink]` goes on a function",
        ),
        ("const F: fn() = f;", "`#[sink]` goes on a function"),
        ("", "`#[sink]` goes on a function"),
        (
            "fn store(&self, row: Row);",
            "`#[sink]` needs a function with a body",
        ),
    ] {
        let (node, errors) = Node::parse(Kind::Sink, TokenStream::new(), item.parse().unwrap());
        assert!(node.is_none());
        assert_eq!(
            errors
                .iter()
                .map(|error| &error.message)
                .collect::<Vec<_>>(),
            [message],
            "{item}"
        );
    }
}

#[test]
fn fragments_from_macro_rules_are_seen_through() {
    let fragment = |code: &str| Group::new(Delimiter::None, code.parse().unwrap());
    let (count, item, result, body) = (
        fragment("7"),
        fragment("&Row"),
        fragment("Result<u8>"),
        fragment("{ f(row) }"),
    );
    let function = Group::new(Delimiter::None, quote!(fn f(row: #item) -> #result #body));
    let (node, errors) = Node::parse(
        Kind::Transform,
        quote!(item_retry = #count),
        quote!(#function),
    );
    let node = node.unwrap();
    assert!(errors.is_empty());
    assert!(matches!(
        node.options.value(Opt::ItemRetry),
        Some(Value::Count(7))
    ));
    assert!(matches!(node.function.roles[..], [Role::BorrowedItem(_)]));
    assert_eq!(text(node.function.returns.output()), "u8");
}

#[test]
fn whatever_follows_a_name_the_option_is_kept_or_reported() {
    const PIECES: &[&str] = &[
        "",
        "=",
        "= -",
        "= 1",
        "= 1e999",
        "= 0x1f",
        "= 5s",
        "= 'a",
        "= b\"1\"",
        "= \"\"",
        "= \"é\"",
        "= \"1.\"",
        "= \".5s\"",
        "= \"1/\"",
        "= \"99999999999999999999999999999999999999999d\"",
        "= linear()",
        "= r#fn",
        "()",
        "(,)",
        "(max =)",
        "[1]",
        "{}",
        "::",
        "<",
        "|",
        "off",
    ];
    for &kind in &[Kind::Transform, Kind::Edge] {
        for spec in Spec::of(kind) {
            for (first, second) in PIECES
                .iter()
                .flat_map(|first| PIECES.iter().map(move |second| (first, second)))
            {
                let options = format!("{} {first} {second}", spec.name);
                let (node, errors) = parse(kind, &options, TRANSFORM);
                let reported = errors
                    .iter()
                    .any(|error| !error.contains("must say whether"));
                assert!(
                    node.options.get(spec.opt).is_some() || reported,
                    "{options}"
                );
            }
        }
    }
}
