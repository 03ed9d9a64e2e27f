//! The PostgreSQL connector against a real server, which `tests/services postgres` provides.

mod columns;
mod commit;
mod conformance;
mod connect;
mod failover;
mod kill;
mod letters;
mod migrations;
mod only_new;
#[path = "../http/payments.rs"]
mod payments;
mod pooler;
mod proxy;
mod references;
mod resume;
mod server;
mod sink;
mod source;
mod store;
mod storm;
mod tls;
mod trouble;
