//! What the test suites share.

mod docs;
