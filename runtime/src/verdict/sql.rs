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
            // found an object locked, in use or not ready,
            | b"55000" | b"55006" | b"55P03"
            // or met a server that is starting or has a fault of its own.
            | b"57P03" | b"58000" | b"58030" => Self::Refused,
            // These come as a statement or its connection is torn down, perhaps in mid-commit.
            [b'0', b'8', _, _, _]
            | b"25P03" | b"25P04" | b"40003"
            | b"57014" | b"57P01" | b"57P02" | b"57P05" => Self::Transient,
            _ => Self::Permanent,
        }
    }
}
