//! What a statement does, read from its text.

use crate::body::Site;

const CALLS: &[&str] = &[
    "query",
    "query_as",
    "query_scalar",
    "query_one",
    "query_opt",
    "query_row",
    "raw_sql",
    "sql_query",
    "execute",
    "execute_batch",
    "batch_execute",
    "simple_query",
    "prepare",
    "prepare_cached",
    "exec_drop",
    "exec_batch",
    "query_drop",
    "from_sql_and_values",
    "update_expression",
];

/// A statement, as words in upper case and single marks.
pub(crate) struct Sql(Vec<String>);

impl Sql {
    /// The statement that `site` runs or prepares.
    pub(crate) fn of(site: Site<'_>) -> Option<Self> {
        let is_builder =
            || site.name() == "new" && site.ty().is_some_and(|it| it.ends_with("QueryBuilder"));
        if !site.calls(CALLS) && !is_builder() {
            return None;
        }
        site.arguments()
            .take(2)
            .find_map(Site::text)
            .map(|text| Self::new(&text))
    }

    pub(crate) fn new(text: &str) -> Self {
        let is_word = |c: char| c.is_alphanumeric() || "_$:#".contains(c);
        let mut tokens = Vec::new();
        let lines = text.lines().filter_map(|line| line.split("--").next());
        let text = lines.collect::<Vec<_>>().join(" ").to_uppercase();
        // What is in quotes is a value, whatever marks it holds.
        let text = text
            .split('\'')
            .step_by(2)
            .collect::<Vec<_>>()
            .join(" TEXT ");
        let text = text
            .replace(['"', '`'], "")
            .replace("||", " CONCAT ")
            .replace("->", " FIELD ");
        for piece in text.split_inclusive(|c| !is_word(c)) {
            let word = piece.trim_end_matches(|c| !is_word(c));
            let mark = piece[word.len()..].trim();
            if mark == "." {
                // A column is the same with or without its table, unless that is the new row.
                tokens.extend((word == "EXCLUDED").then(|| word.to_owned()));
            } else {
                tokens.extend(
                    [word, mark]
                        .into_iter()
                        .filter(|it| !it.is_empty())
                        .map(str::to_owned),
                );
            }
        }
        Self(tokens)
    }

    pub(crate) fn has(&self, words: &[&str]) -> bool {
        self.0.windows(words.len()).any(|window| window == words)
    }

    pub(crate) fn starts_with(&self, word: &str) -> bool {
        self.0.first().is_some_and(|first| first == word)
    }

    pub(crate) fn modifies(&self) -> bool {
        let verbs = ["INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"];
        verbs.iter().any(|verb| self.starts_with(verb))
    }

    /// The first table that it names.
    pub(crate) fn table(&self) -> Option<&str> {
        let names_table = |it: &&[String]| ["FROM", "INTO", "UPDATE"].contains(&it[0].as_str());
        Some(&self.0.windows(2).find(names_table)?[1])
    }

    pub(crate) fn handles_conflicts(&self) -> bool {
        let guards = [
            ["ON", "CONFLICT"],
            ["ON", "DUPLICATE"],
            ["NOT", "EXISTS"],
            ["OR", "IGNORE"],
        ];
        guards.iter().any(|guard| self.has(guard))
    }

    /// For an upsert with one column as its target, which of its parameters that column is given.
    pub(crate) fn conflict_target(&self) -> Option<usize> {
        let target = self
            .0
            .windows(4)
            .find(|it| it[..2] == ["CONFLICT", "("] && it[3] == ")")?;
        let mut lists = self.0.split(|it| it == "(" || it == ")").skip(1).step_by(2);
        let (columns, values) = (lists.next()?, lists.next()?);
        let place = columns.iter().position(|it| *it == target[2])?;
        let mut values = values.split(|it| it == ",");
        let earlier = values
            .by_ref()
            .take(place / 2)
            .filter(|it| *it == ["?"])
            .count();
        match values.next()? {
            [mark] if mark == "?" => Some(earlier),
            value => value
                .last()?
                .trim_start_matches('$')
                .parse::<usize>()
                .ok()?
                .checked_sub(1),
        }
    }

    pub(crate) fn is_plain_insert(&self) -> bool {
        (self.starts_with("INSERT") || self.starts_with("WITH"))
            && self.has(&["INSERT", "INTO"])
            && !self.handles_conflicts()
    }

    /// Whether it sets a column from its old value, with no condition that a repeat would fail.
    pub(crate) fn increments(&self) -> bool {
        // DynamoDB's update expressions have a verb for it.
        if self.starts_with("ADD") {
            return true;
        }
        let Some(set) = self.0.iter().rposition(|it| it == "SET" || it == "UPDATE") else {
            return false;
        };
        let mut clauses = self.0[set + 1..].splitn(2, |it| it == "WHERE");
        let (changes, condition) = (
            clauses.next().unwrap_or_default(),
            clauses.next().unwrap_or_default(),
        );
        let mut depth = 0;
        let is_end = |token: &String| {
            depth += i32::from(token == "(") - i32::from(token == ")");
            depth == 0 && matches!(token.as_str(), "," | "RETURNING" | "FROM")
        };
        let changes: Vec<_> = changes
            .split(is_end)
            .filter(|it| it.len() > 2 && it[1] == "=")
            .collect();
        let mut assigned = changes.iter().map(|it| &it[0]);
        let adds = |column: &String| {
            const OPERATORS: &[&str] = &["+", "-", "*", "CONCAT", "ARRAY_APPEND", "LIST_APPEND"];
            let mut own = changes.iter().filter(|it| it[0] == *column);
            own.any(|change| {
                // A subquery's column of the same name is another table's.
                let change = change.split(|it| it == "SELECT").next().unwrap_or_default();
                let reads_old = change[1..]
                    .windows(2)
                    .any(|it| it[1] == *column && it[0] != "EXCLUDED");
                // On a JSON object `||` merges, which can be repeated.
                let is_merge = change
                    .iter()
                    .any(|it| it.ends_with("JSONB") || it == "EXCLUDED")
                    && change.iter().any(|it| it == "CONCAT");
                let operates = change.get(2).is_some_and(|it| it == "NOT")
                    || change.iter().any(|it| OPERATORS.contains(&it.as_str()));
                reads_old && !is_merge && operates
            })
        };
        // `balance >= $1` lets a repeat through, where `version = $2` does not.
        let stops_repeat = |column: &String| {
            let tests = condition.windows(2).filter(|it| it[0] == *column);
            tests.into_iter().any(|it| !adds(column) || it[1] == "=")
        };
        let is_claimed = self.has(&["DO", "NOTHING"]) || condition.iter().any(|it| it == "NOT");
        assigned.clone().any(adds) && !assigned.any(stops_repeat) && !is_claimed
    }
}
