//! The SQS connector against moto, which `tests/services sqs` provides.

mod answers;
mod conformance;
mod copies;
mod messages;
mod order;
mod server;
