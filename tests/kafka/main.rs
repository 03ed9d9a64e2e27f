//! The Kafka connector. `tests/services kafka` runs these.
//!
//! Those under `mock` inject errors, so they need librdkafka's mock cluster. The others use it too,
//! unless `STEADLINE_KAFKA_BROKERS` names a real cluster.

mod cluster;
mod groups;
mod mock;
mod settings;
mod sink;
mod source;
mod worker;
