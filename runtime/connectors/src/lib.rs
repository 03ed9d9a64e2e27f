//! Sources, sinks and clients for Steadline pipelines. Each system has a feature of its own.

#![forbid(unsafe_code)]

#[cfg(feature = "http")]
pub mod http;
