//! Keeps a position from being used with another query than the one that gave it.

use steadline::{Failure, Setup};
use twox_hash::XxHash3_64;

use super::Error;

/// Refuses a resume unless `query` is what the checkpoint was made with. Only a digest is saved.
pub(crate) fn require_same_query(setup: &Setup, system: &str, query: &[u8]) -> Result<(), Failure> {
    let Some(resume) = setup.resume() else {
        return Ok(());
    };
    let key = format!("{system} source {}", setup.node());
    let now = XxHash3_64::oneshot(query);
    if resume.saved::<u64>(&key)?.is_some_and(|then| then != now) {
        let problem = "the source's query has changed since the checkpoint was made; \
            put it back, or delete the checkpoint to start again";
        return Err(Error::setting(problem).into());
    }
    resume.on_save(key, move |_| Ok(now));
    Ok(())
}
