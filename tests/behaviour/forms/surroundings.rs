//! A node among other attributes, and among names that could be taken for the expansion's.

use steadline::transform;
use tracing::{Span, instrument};

fn span_name() -> &'static str {
    Span::current().metadata().map_or("none", |it| it.name())
}

#[instrument]
#[transform]
async fn above(item: &u32) -> &'static str {
    span_name()
}

#[transform]
#[tracing::instrument]
async fn below(item: &u32) -> &'static str {
    span_name()
}

#[derive(Debug)]
struct Shop;

impl Shop {
    #[instrument(skip(self))]
    #[transform]
    async fn above(&self, item: &u32) -> &'static str {
        span_name()
    }

    #[transform]
    #[instrument]
    async fn below(&self, item: &u32) -> &'static str {
        span_name()
    }

    #[transform]
    #[cfg_attr(test, instrument(fields(name = item)))]
    fn with_fields(&self, item: &u32) -> &'static str {
        span_name()
    }

    #[transform]
    #[instrument(level = "warn", name = "chosen")]
    fn named(&self, item: &u32) -> &'static str {
        span_name()
    }
}

#[tokio::test(start_paused = true)]
async fn instrument_names_its_span_after_the_function() {
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    assert_eq!(above().call(1).await.unwrap(), "above");
    assert_eq!(below().call(1).await.unwrap(), "below");
    assert_eq!(Shop.above().call(1).await.unwrap(), "above");
    assert_eq!(Shop.below().call(1).await.unwrap(), "below");
    assert_eq!(Shop.with_fields().call(1).await.unwrap(), "with_fields");
    assert_eq!(Shop.named().call(1).await.unwrap(), "chosen");
}

#[transform]
#[cfg(any())]
fn chosen(item: &Missing) {}

/// Documented above,
#[cfg_attr(test, transform(name = "conditional"))]
/// and below.
#[cfg(test)]
#[expect(unused_variables)]
#[inline]
fn chosen(item: &u32, #[context] cx: &steadline::Context) -> String {
    cx.node().to_owned()
}

#[transform]
#[expect(dead_code, non_snake_case)]
fn Unused(item: &u32) -> u32 {
    *item
}

#[transform]
#[deprecated = "try another"]
fn old(item: &u32) -> u32 {
    *item
}

impl Shop {
    #[transform]
    #[expect(unused_variables, clippy::unused_self)]
    fn lenient(&self, item: &u32) {}

    #[transform]
    #[expect(dead_code)]
    fn unused(&self, item: &u32) -> String {
        format!("{self:?} {item}")
    }
}

#[tokio::test(start_paused = true)]
async fn conditions_and_lint_levels_work_as_on_a_plain_function() {
    assert_eq!(chosen().call(1).await.unwrap(), "conditional");
    Shop.lenient().call(1).await.unwrap();
    #[expect(deprecated)]
    let node = old();
    assert_eq!(node.call(1).await.unwrap(), 1);
}

#[no_implicit_prelude]
#[expect(dead_code, unused_macros, non_camel_case_types)]
mod shadowed {
    pub(super) mod facade {
        pub(crate) use ::steadline as pipelines;
    }

    mod core {}
    mod std {}
    mod steadline {}
    struct Result;
    struct Option;
    struct Box;
    struct Ok;
    struct Err;
    struct Some;
    struct None;
    struct Send;
    struct Sync;
    struct u32;
    struct u64;
    macro_rules! panic {
        () => {};
    }

    const RETRIES: u8 = 1;

    #[derive(facade::pipelines::Classify, ::core::fmt::Debug, ::thiserror::Error)]
    #[classify(crate = facade::pipelines, refused)]
    #[error("busy")]
    pub(super) struct Busy;

    #[facade::pipelines::transform(
        crate = facade::pipelines,
        item_retry(retries = RETRIES, backoff = linear("1s")),
        timeout = "1s",
        concurrency = 1 + 1,
    )]
    pub(super) async fn state(
        item: u8,
        state: &u8,
        options: u8,
    ) -> ::core::result::Result<u8, Busy> {
        ::core::option::Option::ok_or(item.checked_sub(state + options), Busy)
    }
}

#[tokio::test(start_paused = true)]
async fn the_crate_may_be_re_exported_and_the_prelude_shadowed() {
    assert_eq!(shadowed::state(1, 2).call(7).await.unwrap(), 4);
    let error = shadowed::state(1, 2).call(0).await.unwrap_err();
    assert_eq!(error.attempts(), 2);
}

#[transform]
async fn doubled(item: &u32) -> std::io::Result<u32> {
    async fn any<T: Default>() -> T {
        T::default()
    }
    async fn never() -> ! {
        std::future::pending().await
    }
    #[transform]
    async fn hangs(_: &u32) -> std::io::Result<u32> {
        never().await
    }
    _ = hangs();
    for _ in 0..any::<u8>().await {}
    async { Ok(item * 2) }.await
}

#[tokio::test(start_paused = true)]
async fn a_body_may_end_in_an_await_whose_type_is_inferred() {
    assert_eq!(doubled().call(2).await.unwrap(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_closure_may_have_the_name_of_a_node() {
    let doubled = |item: u32| item * 2;
    assert_eq!(doubled(2), 4);
}
