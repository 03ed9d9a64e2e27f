//! Sinks that send their items as JSON.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, Context, Failure, Node, Sink, SinkNode, Summary};

use super::send::Prepared;
use super::{Error, Request};

const NAME: &str = "http_sink";

/// Sends each item as the JSON body of a copy of `request`. For options, use a [`Writer`].
///
/// # Errors
///
/// If the request is not valid, is one that only reads, or has a body or an idempotency key.
pub fn sink<T: Serialize + Sync + 'static>(
    request: Request,
) -> Result<SinkNode<JsonSink<T>>, Error> {
    Writer::new(request).sink()
}

/// The options of an HTTP sink.
///
/// ```no_run
/// # use steadline_connectors::http::{Client, Writer};
/// # async fn run(client: Client) -> Result<(), Box<dyn std::error::Error>> {
/// let readings = Writer::new(client.post("https://example.com/readings")).idempotency_keys();
/// let sink = readings.sink::<u32>()?.concurrency(8);
/// steadline::Pipeline::iter([1_u32, 2, 3]).to(sink).run().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Writer {
    request: Request,
    keyed: bool,
}

impl Writer {
    /// Begins a sink that sends a copy of `request` for each write.
    pub fn new(request: Request) -> Self {
        let keyed = false;
        Self { request, keyed }
    }

    /// Sends each write's [key](Context::key), so that a POST whose answer was lost is repeated.
    ///
    /// The service must apply each key only once.
    pub fn idempotency_keys(mut self) -> Self {
        self.keyed = true;
        self
    }

    /// The node, which makes a request for each item.
    ///
    /// # Errors
    ///
    /// As for [`sink()`].
    pub fn sink<T: Serialize + Sync + 'static>(self) -> Result<SinkNode<JsonSink<T>>, Error> {
        Ok(Node::sink(NAME, self.body()?))
    }

    /// The node, which sends at most `size` items in each request, as a JSON array.
    ///
    /// # Errors
    ///
    /// As for [`sink()`].
    pub fn batch_sink<T: Serialize + Sync + 'static>(
        self,
        size: usize,
    ) -> Result<BatchSinkNode<JsonBatchSink<T>>, Error> {
        Ok(Node::batch_sink(NAME, size, JsonBatchSink(self.body()?)))
    }

    fn body<T>(self) -> Result<JsonSink<T>, Error> {
        let mut template = self.request.prepare()?;
        let problem = if template.request.method().is_safe() {
            "a sink needs a method that writes, such as POST or PUT"
        } else if template.body.is_some() {
            "a sink's request cannot have a body, since the items take its place"
        } else if template.has_key() {
            "one idempotency key for every item would lose all but the first; use `idempotency_keys`"
        } else {
            let json = HeaderValue::from_static("application/json");
            (template.request.headers_mut().entry(CONTENT_TYPE)).or_insert(json);
            return Ok(JsonSink {
                template: Arc::new(template),
                keyed: self.keyed,
                item: PhantomData,
            });
        };
        Err(Error::unusable(Summary::new(problem)))
    }
}

/// The body of a [`sink()`].
pub struct JsonSink<T> {
    template: Arc<Prepared>,
    keyed: bool,
    item: PhantomData<fn(&T)>,
}

/// The body of a [`Writer::batch_sink`].
#[derive(Debug)]
pub struct JsonBatchSink<T>(JsonSink<T>);

impl<T> JsonSink<T> {
    fn request(&self, body: &(impl Serialize + ?Sized), cx: &Context) -> Result<Prepared, Failure> {
        let unfit = |cause| Summary::new("an item could not be written as JSON").of(cause);
        let mut prepared = Prepared::clone(&self.template);
        prepared.body = Some(serde_json::to_vec(body).map_err(unfit)?.into());
        if self.keyed {
            let (name, key) = (&prepared.client.0.key_header, cx.key().to_string());
            prepared.request.headers_mut().insert(name, key.try_into()?);
        }
        Ok(prepared)
    }

    fn share(&self) -> Self {
        Self {
            template: self.template.clone(),
            ..*self
        }
    }
}

impl<T: Serialize + Sync + 'static> Sink for JsonSink<T> {
    type Item = T;

    async fn write(&mut self, item: &T, cx: &Context) -> Result<(), Failure> {
        self.request(item, cx)?.send().await?;
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(self.share())
    }
}

impl<T: Serialize + Sync + 'static> BatchSink for JsonBatchSink<T> {
    type Item = T;

    async fn write(&mut self, batch: &[T], cx: &Context) -> Result<(), Failure> {
        self.0.request(batch, cx)?.send().await?;
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(Self(self.0.share()))
    }
}

impl<T> fmt::Debug for JsonSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonSink").finish_non_exhaustive()
    }
}
