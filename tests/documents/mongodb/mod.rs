//! The MongoDB connector against a real replica set of two servers.

mod conformance;
mod connect;
mod faults;
mod server;
mod sink;
mod source;
