//! Tokens, which tell a later attempt whether an earlier one committed.
//!
//! Each attempt begins by writing the same token. That write waits for a commit that is still in
//! flight, which a `SELECT` would not see.
//!
//! A token is a writer's next number. A writer has one row and makes one commit at a time, so the
//! table has a row for each commit in progress at the busiest moment, not for each commit.

use std::mem;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use steadline::Failure;

use crate::kit::lock;

/// Whether the token of a commit sent at this time could since have been deleted. A row lasts two
/// days from its last use.
pub(super) fn may_be_pruned(sent: SystemTime) -> bool {
    (sent.elapsed()).is_ok_and(|age| age > Duration::from_secs(24 * 60 * 60))
}

pub(crate) struct Token {
    /// 32 hexadecimal digits.
    pub(crate) writer: String,
    pub(crate) number: i64,
}

#[derive(Default)]
pub(crate) struct Tokens {
    unused: Mutex<Vec<Token>>,
    /// Writers whose rows may be deleted.
    retired: Mutex<Vec<String>>,
}

impl Tokens {
    /// A token that no commit has used. Before there is a new writer, `tidy` is given the retired.
    pub(crate) async fn take<F: Future<Output = Result<(), Failure>>>(
        &self,
        tidy: impl FnOnce(Vec<String>) -> F,
    ) -> Result<Token, Failure> {
        if let Some(token) = lock(&self.unused).pop() {
            return Ok(token);
        }
        let retired = mem::take(&mut *lock(&self.retired));
        tidy(retired).await?;
        let mut writer = [0; 16];
        getrandom::fill(&mut writer)?;
        Ok(Token {
            writer: format!("{:032x}", u128::from_ne_bytes(writer)),
            number: 1,
        })
    }

    pub(super) fn put_back(&self, mut token: Token) {
        token.number += 1;
        lock(&self.unused).push(token);
    }

    /// For a token that no commit in doubt depends on.
    pub(crate) fn retire(&self, token: Token) {
        lock(&self.retired).push(token.writer);
    }
}
