//! `Job::serve`. `tests/services chromium prometheus` runs the tests that need those programs.

mod browser;
mod endpoints;
mod measures;
mod page;
mod prometheus;
mod support;
