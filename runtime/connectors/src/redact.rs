//! Takes secrets out of an error's text. Where it is in doubt, it takes out too much.

use std::sync::LazyLock;

use regex_lite::Regex;

/// In each pattern, the groups stay and what lies between them goes.
const SECRETS: [&str; 6] = [
    // The user and password of a URL.
    r"(://)(?:[^\s/@]*:\S*|[^\s/]*)(@)",
    // The query or fragment of a URL or path, and a query by itself.
    r#"(/[^\s?#]*[?#])\S*[^\s)"':,]"#,
    r#"(\?)[\w%.\[\]-]+=(?:\S*[^\s)"':,])?"#,
    // A header whose value has several words.
    r#"(?i)((?:authorization|cookie)\\?["']?\s*[:=]\s*)(?:"(?:\\.|[^"\\])*"|.*)"#,
    r"(?i)(\bbearer\s+)[\w.~+/=-]+",
    // A setting, in a connection string, in JSON or in `Debug` output.
    concat!(
        r"(?i)((?:pass(?:word|wd|phrase)|pwd|secret|token|signature|credentials?",
        r#"|(?:api|access|account|private|secret)[-_ ]?key)\\?["']?\s*[:=]\s*)"#,
        r#"(?:(?:\w+\()*"(?:\\.|[^"\\])*"|\\".*?\\"|'(?:\\.|[^'\\])*'|\S+)"#,
    ),
];

pub(crate) fn redact(text: String) -> String {
    static PATTERNS: LazyLock<[Regex; SECRETS.len()]> =
        LazyLock::new(|| SECRETS.map(|pattern| Regex::new(pattern).expect("a valid pattern")));
    PATTERNS.iter().fold(text, |text, pattern| {
        pattern.replace_all(&text, "${1}[redacted]${2}").into()
    })
}
