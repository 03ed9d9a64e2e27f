//! Data pipelines that survive failure.
