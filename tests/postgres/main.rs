//! The PostgreSQL connector against a real server, which `tests/services postgres` provides.

mod columns;
mod commit;
mod connect;
mod failover;
mod kill;
mod migrations;
mod only_new;
mod pooler;
mod proxy;
mod references;
mod resume;
mod server;
mod sink;
mod source;
mod storm;
mod tls;
mod trouble;
