//! The imports and error types around a node, for a macro, which is given only the function.

use syn::Item;

/// The `use` items and unclassified error types of the module that has an attribute on this line of
/// `text`, counted from 1.
///
/// It goes by indentation. A macro's only lexer is the compiler's, which would report what it
/// disliked in the rest of the file a second time.
pub fn items_at(text: &str, line: usize) -> Vec<Item> {
    let lines: Vec<_> = text.lines().collect();
    let Some((before, after)) = lines.split_at_checked(line.saturating_sub(1)) else {
        return Vec::new();
    };
    // Anything else, such as an example in a comment, does not see the file's imports.
    let Some(attribute) = after.first().filter(|it| it.trim_start().starts_with("#[")) else {
        return Vec::new();
    };
    let (mut depth, mut module) = (indent(attribute), &lines[..]);
    for (number, line) in before.iter().enumerate().rev() {
        if line.trim().is_empty() || indent(line) >= depth {
            continue;
        }
        if item(line).starts_with("mod ") {
            let is_inside = |it: &&&str| it.trim().is_empty() || indent(it) > indent(line);
            let inside = &lines[number + 1..];
            module = &inside[..inside.iter().take_while(is_inside).count()];
            break;
        }
        depth = indent(line);
    }
    let may_be_classified = text.contains("Classify");
    let starts = (0..module.len()).filter(|&at| indent(module[at]) == depth);
    let items = starts.filter_map(|start| match item(module[start]).split_once(' ')? {
        ("use", _) => import(&module[start..]),
        ("enum" | "struct", rest) if rest.contains("Error") && !may_be_classified => {
            definition(&module[start..])
        }
        _ => None,
    });
    items.collect()
}

fn definition(lines: &[&str]) -> Option<Item> {
    let is_last = |line: &&str| indent(line) == indent(lines[0]) && line.ends_with(['}', ';']);
    syn::parse_str(&lines[..=lines.iter().position(is_last)?].join("\n")).ok()
}

fn import(lines: &[&str]) -> Option<Item> {
    let mut text = String::new();
    for line in lines {
        text.extend([line.split("//").next()?, " "]);
        if let Some((import, _)) = text.split_once(';') {
            let is_plain =
                |c: char| c.is_alphanumeric() || c.is_whitespace() || "_:,*{}()".contains(c);
            let is_balanced = |[open, close]: [char; 2]| {
                import.matches(open).count() == import.matches(close).count()
            };
            let lexes = import.chars().all(is_plain)
                && [['{', '}'], ['(', ')']].into_iter().all(is_balanced);
            return lexes.then(|| syn::parse_str(&format!("{import};")).ok())?;
        }
    }
    None
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The line without its indentation and visibility.
fn item(line: &str) -> &str {
    match line.trim_start().split_once(' ') {
        Some((first, rest)) if first == "pub" || first.starts_with("pub(") => rest,
        _ => line.trim_start(),
    }
}
