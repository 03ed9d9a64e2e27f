//! The document stores, which `tests/services mongodb` and `tests/services cosmos` run.

mod cosmos;
mod mongodb;
mod rig;
