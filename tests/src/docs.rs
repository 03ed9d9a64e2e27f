//! Compiles every Rust block of the manual.

#[cfg(doctest)]
#[doc = include_str!("../../docs/http.md")]
mod http {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/once.md")]
mod once {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/batches.md")]
mod batches {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/sdks.md")]
mod sdks {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/edges.md")]
mod edges {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/postgres.md")]
mod postgres {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/mysql.md")]
mod mysql {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/sqlite.md")]
mod sqlite {}

#[cfg(all(doctest, feature = "kafka"))]
#[doc = include_str!("../../docs/kafka.md")]
mod kafka {}

#[cfg(all(doctest, feature = "documents"))]
#[doc = include_str!("../../docs/mongodb.md")]
mod mongodb {}

#[cfg(all(doctest, feature = "documents"))]
#[doc = include_str!("../../docs/cosmos.md")]
mod cosmos {}

#[cfg(all(doctest, feature = "sqs"))]
#[doc = include_str!("../../docs/sqs.md")]
mod sqs {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors.md")]
mod connectors {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/layers.md")]
mod layers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/verdicts.md")]
mod verdicts {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guarantees.md")]
mod guarantees {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/compile-errors.md")]
mod compile_errors {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/nodes.md")]
mod nodes {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/options.md")]
mod options {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/graphs.md")]
mod graphs {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/operating.md")]
mod operating {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/resume.md")]
mod resume {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/monitoring.md")]
mod monitoring {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/rabbitmq.md")]
mod rabbitmq {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/service-bus.md")]
mod service_bus {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/scaling-out.md")]
mod scaling_out {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
mod files {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/folders.md")]
mod folders {}

#[cfg(all(doctest, feature = "cloud-files"))]
#[doc = include_str!("../../docs/buckets.md")]
mod buckets {}

#[cfg(all(doctest, feature = "cloud-files"))]
#[doc = include_str!("../../docs/parquet.md")]
mod parquet {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/coming-from.md")]
mod coming_from {}

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/lints.md"))]
mod lints {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
mod recipes {}
