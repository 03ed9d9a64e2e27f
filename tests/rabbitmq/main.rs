//! The RabbitMQ connector against a real broker, which `tests/services rabbitmq` provides.

mod answers;
mod conformance;
mod connect;
#[expect(dead_code, reason = "the HTTP tests use the rest")]
#[path = "../http/server.rs"]
mod http_server;
mod messages;
mod once;
mod outages;
#[path = "../http/payments.rs"]
mod payments;
mod properties;
mod proxy;
mod redelivery;
mod rig;
mod server;
mod sink;
mod source;
mod workers;
