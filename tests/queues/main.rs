//! The kit for queues, and its conformance suite, on queues that these tests play themselves.

#[rustfmt::skip]
#[expect(unreachable_pub, reason = "it is the manual's text")]
mod adapter;
mod conformance;
mod leases;
mod model;
mod poison;
mod rig;
mod sending;
