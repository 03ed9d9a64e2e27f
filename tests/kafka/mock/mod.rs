//! Tests that inject errors, and so run only against librdkafka's mock cluster.

mod proxy;
mod reading;
mod security;
mod writing;
