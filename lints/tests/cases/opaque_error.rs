use std::io;

#[derive(Error)]
enum Direct {
    #[error("bad row")]
    Parse(ParseError),
    #[error(transparent)] // fires in the command
    Io(#[from] io::Error),
}

#[transform]
async fn first(id: Id) -> Result<Row, Direct> {}

#[transform]
async fn reported_once(id: Id) -> Result<Row, Direct> {}

mod api {
    pub type Result<T, E = Outer> = std::result::Result<T, E>;

    #[derive(Error)]
    pub enum Outer {
        #[error("the request failed")]
        Request(#[from] Inner),
    }

    #[derive(Error)]
    #[error(transparent)] // fires in the command
    pub struct Inner(reqwest::Error);
}

#[edge(idempotent = true)]
async fn behind_an_alias(id: Id) -> api::Result<Row> {}

#[derive(Error)]
enum Visible {
    #[error("the disk failed")]
    Io(#[source] io::Error),
    #[error(transparent)]
    Json(serde_json::Error),
}

#[derive(Error, Classify)]
enum Derived {
    #[error(transparent)]
    Io(io::Error),
}

#[derive(Error)]
#[error(transparent)]
struct ByHand(io::Error);

impl steadline::Classify for ByHand {}

#[derive(Error)]
#[error(transparent)]
struct Unjudged(io::Error);

#[transform]
async fn visible(id: Id) -> Result<Row, Visible> {}

#[transform]
async fn derived(id: Id) -> Result<Row, Derived> {}

#[transform]
async fn by_hand(id: Id) -> Result<Row, ByHand> {}

#[transform(classifier = classify)]
async fn has_a_classifier(id: Id) -> Result<Row, Unjudged> {}

#[transform(item_retry = off)]
async fn never_retried(id: Id) -> Result<Row, Unjudged> {}

#[derive(Error)]
enum Unmarked {
    #[error("the query failed: {0}")]
    Query(sqlx::Error), // fires in the command
}

struct Handwritten(io::Error); // fires in the command

impl std::error::Error for Handwritten {}

#[transform]
async fn unmarked(id: Id) -> Result<Row, Unmarked> {}

#[transform]
async fn handwritten(id: Id) -> Result<Row, Handwritten> {}
