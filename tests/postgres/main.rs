//! The PostgreSQL connector against a real server, which `tests/services postgres` provides.

mod commit;
mod connect;
mod kill;
mod proxy;
mod resume;
mod server;
mod sink;
mod source;
mod storm;
