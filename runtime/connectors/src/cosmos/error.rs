//! What Cosmos DB's errors mean. Their own text can quote an item, so it is never shown.

use azure_data_cosmos::CosmosError;
use steadline::{Failure, Verdict};

use crate::{Error, documents};

/// The SDK numbers its own errors from here.
const FIRST_OF_THE_SDK: u16 = 20_000;

fn described(verdict: Verdict, advice: &str, error: CosmosError) -> Error {
    let status = error.status();
    let words = format!("Cosmos DB: {status}{advice}");
    documents::described(verdict, words, error).with_code(u16::from(status).to_string())
}

/// For a failure that is no item's fault.
pub(super) fn judge(error: CosmosError) -> Error {
    let status = error.status();
    let (verdict, advice) = match (u16::from(status), status.sub_status().map_or(0, u16::from)) {
        (429, _) => (Verdict::Exhausted, "; the SDK's retries have run out"),
        (401, _) => (Verdict::Fatal, "; check the account key or the credential"),
        (403, _) => (
            Verdict::Fatal,
            "; check the role, the firewall and the storage quota",
        ),
        (404, _) => (Verdict::Fatal, "; the container is gone"),
        // A certificate that is not accepted comes as one of the SDK's own 503s.
        (503, FIRST_OF_THE_SDK..) if Failure::new(error.clone()).verdict() == Verdict::Fatal => {
            (Verdict::Fatal, "; the certificate was not accepted")
        }
        (500, FIRST_OF_THE_SDK..) => (Verdict::Fatal, ""),
        (408 | 410 | 449 | 500 | 502..=504, _) => (Verdict::Transient, ""),
        _ => (Verdict::Fatal, ""),
    };
    described(verdict, advice, error)
}

pub(super) fn judge_query(error: CosmosError) -> Error {
    match error.status().is_bad_request() {
        true => described(
            Verdict::Fatal,
            "; the query cannot be run or resumed",
            error,
        ),
        false => judge(error),
    }
}

pub(super) fn judge_write(error: CosmosError) -> Error {
    let sub_status = error.status().sub_status().map_or(0, u16::from);
    let advice = match u16::from(error.status()) {
        // Another partition key than the one at the start, or another container of the same name.
        400 if matches!(sub_status, 1001 | 1024) => {
            return described(Verdict::Fatal, "; the container has been replaced", error);
        }
        400 if error.is_from_wire() => "; the item is not valid",
        409 => "; another item has its value of a unique key",
        412 => {
            return described(
                Verdict::Refused,
                "; another writer keeps changing the item",
                error,
            );
        }
        413 => "; the item is too large",
        _ => return judge(error),
    };
    described(Verdict::Permanent, advice, error)
}
