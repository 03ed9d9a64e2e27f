//! The attribute and derive macros of Steadline.
