//! The one table of SQLSTATEs, for every driver and connector.

use super::Verdict;

impl Verdict {
    /// The verdict for an error that PostgreSQL reports with this five-character code.
    pub const fn of_sqlstate(code: &str) -> Self {
        match code.as_bytes() {
            // The server answered, so the transaction is gone: it lost a race or a deadlock,
            b"40000" | b"40001" | b"40P01"
            // ran short of disk, memory or connections,
            | b"53000" | b"53100" | b"53200" | b"53300" | b"53400"
            // found an object locked or in use,
            | b"55006" | b"55P03"
            // tried to write to a standby, as happens during a failover,
            | b"25006"
            // or met a server that is starting or has a fault of its own.
            | b"57P03" | b"58000" | b"58030" => Self::Refused,
            // These come as a statement or its connection is torn down, perhaps in mid-commit.
            [b'0', b'8', _, _, _]
            | b"25P03" | b"25P04" | b"40003"
            | b"57014" | b"57P01" | b"57P02" | b"57P05" => Self::Transient,
            // Somebody has to mend these first: a refused login, a database that is gone,
            [b'2', b'8', _, _, _] | b"3D000" | b"57P04"
            // a sequence or the transaction ids used up, a table that cannot take the statement,
            | b"2200H" | b"54000" | b"55000"
            // or damage to the server's files.
            | b"58P01" | b"XX001" | b"XX002" => Self::Fatal,
            _ => Self::Permanent,
        }
    }

    /// Two codes cover unrelated troubles, which only the message tells apart. A message in another
    /// language keeps the code's verdict, which stops the run and loses nothing.
    #[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
    pub(super) fn of_sql_error(code: &str, message: &str) -> Self {
        const VALUE_TOO_LARGE: [&str; 6] = [
            "array size exceeds",
            "index row",
            "jsonb",
            "number of array dimensions",
            "row is too big",
            "too long for tsvector",
        ];
        const NOT_READY: [&str; 2] = ["not currently accepting", "recovery is in progress"];
        // What is quoted is a name, and could say anything.
        let unquoted = || message.split('"').step_by(2);
        let says = |words: &&str| unquoted().any(|part| part.contains(words));
        match code {
            "54000" if VALUE_TOO_LARGE.iter().any(says) => Self::Permanent,
            "55000" if NOT_READY.iter().any(says) => Self::Refused,
            _ => Self::of_sqlstate(code),
        }
    }
}
