//! The Cosmos DB connector against the emulator in its SDK, served over HTTP on loopback.

mod conformance;
mod connect;
mod emulator;
mod sink;
mod source;
