//! The option grammar and lint rules of Steadline.
