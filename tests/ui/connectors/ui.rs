//! As `../ui.rs`, for mistakes with a connector.

#[rustversion::attr(
    not(stable(1.95)),
    ignore = "the compiler's wording was recorded on Rust 1.95"
)]
#[test]
fn mistakes_are_reported_as_recorded() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
