//! How a service divides a list into pages.

use std::fmt;
use std::sync::Arc;

use reqwest::Url;
use steadline::Failure;

use super::parameter::Parameter;
use super::send::Prepared;
use super::{Error, Request, Response};

/// How a service divides a list into pages.
///
/// A `pointer` is a JSON pointer into the page, such as `/data`. A `parameter` is the name of a
/// query parameter or, if it begins with `/`, a JSON pointer into the request's body.
///
/// ```
/// # use steadline_connectors::http::Paging;
/// let in_the_query = Paging::cursor("after", "/meta/next").records("/data").id("/id");
/// let in_the_body = Paging::cursor("/variables/after", "/data/orders/pageInfo/endCursor")
///     .records("/data/orders/nodes")
///     .has_more("/data/orders/pageInfo/hasNextPage");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Paging {
    pub(super) scheme: Scheme,
    pub(super) records: String,
    pub(super) id: String,
    pub(super) has_more: Option<String>,
    pub(super) scroll: bool,
    pub(super) unchanging: bool,
    pub(super) omitted_on_last_page: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Scheme {
    Link,
    Url {
        pointer: String,
    },
    Cursor {
        parameter: Parameter,
        pointer: String,
    },
    AfterLast {
        parameter: Parameter,
        pointer: String,
    },
    Offset {
        parameter: Parameter,
    },
    Numbered {
        parameter: Parameter,
        first: u64,
    },
    Custom(Custom),
}

type Follow = dyn Fn(&Response) -> Result<Option<Request>, Failure> + Send + Sync;

#[derive(Clone)]
pub(super) struct Custom(pub(super) Arc<Follow>);

impl Paging {
    fn new(scheme: Scheme) -> Self {
        Self {
            scheme,
            records: String::new(),
            id: String::new(),
            has_more: None,
            scroll: false,
            unchanging: false,
            omitted_on_last_page: false,
        }
    }

    /// Follows the `Link` header's `next`, until there is none.
    pub fn link() -> Self {
        Self::new(Scheme::Link)
    }

    /// Follows the URL at `pointer`, until that is absent, null or empty.
    pub fn next_url(pointer: impl Into<String>) -> Self {
        let pointer = pointer.into();
        Self::new(Scheme::Url { pointer })
    }

    /// Sends the value at `pointer` as `parameter`, until that is absent, null or empty.
    pub fn cursor(parameter: impl Into<String>, pointer: impl Into<String>) -> Self {
        let (parameter, pointer) = (Parameter(parameter.into()), pointer.into());
        Self::new(Scheme::Cursor { parameter, pointer })
    }

    /// Sends a part of the page's last record as `parameter`, until a page is empty. `pointer` is
    /// within that record, such as `/id`.
    pub fn after_last(parameter: impl Into<String>, pointer: impl Into<String>) -> Self {
        let (parameter, pointer) = (Parameter(parameter.into()), pointer.into());
        Self::new(Scheme::AfterLast { parameter, pointer })
    }

    /// Adds the records so far to `parameter`, until a page is empty. It starts at the request's
    /// own value, or at 0.
    pub fn offset(parameter: impl Into<String>) -> Self {
        let parameter = Parameter(parameter.into());
        Self::new(Scheme::Offset { parameter })
    }

    /// Counts pages in `parameter`, until one is empty. It starts at the request's own value, or at
    /// `first`, which is 1 for most services and 0 for some.
    pub fn numbered(parameter: impl Into<String>, first: u64) -> Self {
        let parameter = Parameter(parameter.into());
        Self::new(Scheme::Numbered { parameter, first })
    }

    /// Gives each page to `next`, and sends the request that it returns, until it returns `None`.
    /// That request is taken to be safe to repeat.
    ///
    /// A request is not kept in a checkpoint, so a resumed job reads from the first page to find
    /// its place.
    ///
    /// ```
    /// # use steadline_connectors::http::{Client, Paging};
    /// # fn paging(client: Client) -> Paging {
    /// Paging::custom(move |page| {
    ///     let token = page.headers().get("x-continuation");
    ///     Ok(token.map(|it| client.get(page.url().clone()).header("x-continuation", it)))
    /// })
    /// # }
    /// ```
    pub fn custom(
        next: impl Fn(&Response) -> Result<Option<Request>, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Scheme::Custom(Custom(Arc::new(next))))
    }

    /// Where the array of records is; the whole page unless set.
    pub fn records(mut self, pointer: impl Into<String>) -> Self {
        self.records = pointer.into();
        self
    }

    /// The part of a record that no other record of the list shares. A resumed job knows the record
    /// by it, and its idempotency key is made from it. Unless set, both use the whole record.
    pub fn id(mut self, pointer: impl Into<String>) -> Self {
        self.id = pointer.into();
        self
    }

    /// Where each page has a flag that is `true` if another follows. It then decides where the list
    /// ends, and neither an empty page nor a missing cursor does.
    pub fn has_more(mut self, pointer: impl Into<String>) -> Self {
        self.has_more = Some(pointer.into());
        self
    }

    /// Says that the service keeps the reader's place, so that the same request brings a new page
    /// each time. The list ends at an empty page.
    ///
    /// Such a page cannot be asked for again. After a lost reply or a resume, the source starts a
    /// new scroll and passes over the records that it has already sent.
    pub fn scroll(mut self) -> Self {
        self.scroll = true;
        self
    }

    /// Says that no record is added to the list or removed from it while it is read.
    ///
    /// [`offset`](Self::offset) and [`numbered`](Self::numbered) then ask for each page once. They
    /// otherwise ask twice, to notice records that have moved from one page to another.
    pub fn unchanging(mut self) -> Self {
        self.unchanging = true;
        self
    }

    /// Says that the service leaves its cursor, next URL or `has_more` flag out of the last page,
    /// and does not send it as null, empty or `false`.
    ///
    /// A misspelt pointer looks the same. So without this the run fails if a page has no flag, or if
    /// the first page has no cursor though something else in it could lead to a second.
    pub fn omitted_on_last_page(mut self) -> Self {
        self.omitted_on_last_page = true;
        self
    }

    pub(super) fn check(&self, first: &Prepared) -> Result<(), Error> {
        let next = match &self.scheme {
            Scheme::Link | Scheme::Custom(_) => "",
            Scheme::Url { pointer }
            | Scheme::Cursor { pointer, .. }
            | Scheme::AfterLast { pointer, .. } => pointer,
            Scheme::Offset { parameter } if names_a_page(&parameter.0) => {
                let problem = "an offset counts records, and would skip most numbered pages; use `Paging::numbered`";
                return Err(Error::setting(problem));
            }
            Scheme::Offset { parameter } | Scheme::Numbered { parameter, .. } => {
                parameter.number(first).map(|_| "")?
            }
        };
        if let Some(parameter) = self.parameter() {
            parameter.set(&mut first.clone(), "0")?;
        }
        let has_more = self.has_more.as_deref().unwrap_or_default();
        let is_wrong = |pointer: &&str| !pointer.is_empty() && !pointer.starts_with('/');
        match [next, &self.records, &self.id, has_more]
            .into_iter()
            .find(is_wrong)
        {
            Some(wrong) => Err(Error::setting(format!(
                "`{wrong}` is not a JSON pointer; write `/{}`",
                wrong.replace('.', "/")
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn parameter(&self) -> Option<&Parameter> {
        match &self.scheme {
            Scheme::Cursor { parameter, .. }
            | Scheme::AfterLast { parameter, .. }
            | Scheme::Offset { parameter }
            | Scheme::Numbered { parameter, .. } => Some(parameter),
            Scheme::Link | Scheme::Url { .. } | Scheme::Custom(_) => None,
        }
    }

    /// The request for the page that `marker` names, or for the first.
    pub(super) fn request(
        &self,
        first: &Prepared,
        marker: Option<&str>,
    ) -> Result<Prepared, Error> {
        let mut prepared = first.clone();
        match (marker, self.parameter()) {
            (Some(value), Some(parameter)) => parameter.set(&mut prepared, value)?,
            (Some(next), None) => {
                let url = prepared.request.url_mut();
                let next = Url::parse(next)
                    .ok()
                    .filter(|it| it.origin() == url.origin());
                let foreign =
                    "the next page is at another origin, where the request's headers are not sent";
                *url = next.ok_or_else(|| Error::setting(foreign))?;
            }
            (None, _) => {
                if let Scheme::Numbered { parameter, first } = &self.scheme
                    && parameter.number(&prepared)?.is_none()
                {
                    parameter.set(&mut prepared, &first.to_string())?;
                }
            }
        }
        Ok(prepared)
    }
}

fn names_a_page(parameter: &str) -> bool {
    let name = parameter.rsplit('/').next().unwrap_or_default();
    let letters = name
        .replace(|it: char| !it.is_alphabetic(), "")
        .to_lowercase();
    matches!(
        letters.strip_prefix("page"),
        Some("" | "index" | "no" | "num" | "number")
    )
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
