//! Compiles every Rust block of the manual.

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/http.md")]
mod http {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/once.md")]
mod once {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/batches.md")]
mod batches {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/sdks.md")]
mod sdks {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/edges.md")]
mod edges {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/postgres.md")]
mod postgres {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/mysql.md")]
mod mysql {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/sqlite.md")]
mod sqlite {}

#[cfg(all(doctest, feature = "kafka"))]
#[doc = include_str!("../../docs/connectors/kafka.md")]
mod kafka {}

#[cfg(all(doctest, feature = "documents"))]
#[doc = include_str!("../../docs/connectors/mongodb.md")]
mod mongodb {}

#[cfg(all(doctest, feature = "documents"))]
#[doc = include_str!("../../docs/connectors/cosmos.md")]
mod cosmos {}

#[cfg(all(doctest, feature = "sqs"))]
#[doc = include_str!("../../docs/connectors/sqs.md")]
mod sqs {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/overview.md")]
mod connectors {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/writing-a-connector.md")]
mod writing_a_connector {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/dead-letters.md")]
mod dead_letters {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/layers.md")]
mod layers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/verdicts.md")]
mod verdicts {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/compile-errors.md")]
mod compile_errors {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/nodes.md")]
mod nodes {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/options.md")]
mod options {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/graphs.md")]
mod graphs {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/operating.md")]
mod operating {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/resume.md")]
mod resume {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/monitoring.md")]
mod monitoring {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/rabbitmq.md")]
mod rabbitmq {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/service-bus.md")]
mod service_bus {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/scaling-out.md")]
mod scaling_out {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/files.md")]
mod files {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connectors/folders.md")]
mod folders {}

#[cfg(all(doctest, feature = "cloud-files"))]
#[doc = include_str!("../../docs/connectors/buckets.md")]
mod buckets {}

#[cfg(all(doctest, feature = "cloud-files"))]
#[doc = include_str!("../../docs/connectors/parquet.md")]
mod parquet {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/coming-from.md")]
mod coming_from {}

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/lints.md"))]
mod lints {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/recipes.md")]
mod recipes {}

#[cfg(all(doctest, feature = "cloud-files"))]
#[doc = include_str!("../../docs/guides/cloud-recipes.md")]
mod cloud_recipes {}
