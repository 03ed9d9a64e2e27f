//! The MySQL connector. `tests/services mysql` runs these against MySQL and then against MariaDB.

mod commit;
mod conformance;
mod connect;
mod scratch;
#[path = "../shared/mod.rs"]
mod shared;
mod tables;

shared::tests!(#[ignore = "needs MySQL"]);
