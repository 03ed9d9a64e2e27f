//! An account with the container `shop/items`, behind a proxy.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use azure_core::http::{Request, Url};
use azure_data_cosmos_driver::in_memory_emulator::{
    ContainerConfig, InMemoryEmulatorHttpClient, VirtualAccountConfig, VirtualRegion,
};
use azure_data_cosmos_driver::models::PartitionKeyDefinition;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use steadline_connectors::conformance::{Http, Proxy};
use steadline_connectors::cosmos::{Container, Cosmos};
use tokio::net::TcpListener;

pub(crate) struct Account {
    pub(crate) proxy: Proxy,
    /// Before a second region, if it has one. That reads the first one's items.
    pub(crate) west: Proxy,
    pub(crate) service: Arc<Service>,
}

pub(crate) struct Service {
    pub(crate) emulator: InMemoryEmulatorHttpClient,
    pub(crate) url: Url,
    /// Unless it is 0, every request gets this status. The emulator itself checks no key.
    pub(crate) status: AtomicU16,
    pub(crate) sub_status: AtomicU16,
    /// The next upsert is answered with a timeout, and kept in `held`.
    pub(crate) holds_next: AtomicBool,
    pub(crate) held: Mutex<Option<hyper::Request<Bytes>>>,
}

impl Account {
    pub(crate) async fn new(partition_key: &[&'static str]) -> Self {
        Self::in_regions(partition_key, false).await
    }

    pub(crate) async fn in_regions(partition_key: &[&'static str], has_west: bool) -> Self {
        assert!(
            std::env::var_os("COSMOS_DISABLE_IMDS").is_some(),
            "the SDK would call Azure's metadata address; run `tests/services cosmos`"
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let http = Http {
            is_for_rows: |head| head.lines().next().unwrap().contains("/docs"),
            throttle: "429 Too Many Requests\r\nx-ms-substatus: 3200\r\nx-ms-retry-after-ms: 100",
        };
        let port = listener.local_addr().unwrap().port();
        let proxy = Proxy::new(port, http.clone()).await;
        let west = Proxy::new(port, http).await;
        let url = |it: &Proxy| format!("http://127.0.0.1:{}/", it.port()).parse().unwrap();
        let mut regions = vec![VirtualRegion::new("East US", url(&proxy))];
        regions.extend(has_west.then(|| VirtualRegion::new("West US", url(&west))));
        let url = url(&proxy);
        let emulator = InMemoryEmulatorHttpClient::new(VirtualAccountConfig::new(regions).unwrap());
        let key = PartitionKeyDefinition::new(partition_key.iter().map(|&it| it.into()).collect());
        let (store, config) = (emulator.store(), ContainerConfig::new());
        store.create_database("shop");
        let config = config.with_partition_count(4).build().unwrap();
        store.create_container_with_config("shop", "items", key, config);

        let service = Arc::new(Service {
            emulator,
            url,
            status: AtomicU16::new(0),
            sub_status: AtomicU16::new(0),
            holds_next: AtomicBool::new(false),
            held: Mutex::default(),
        });
        tokio::spawn(service.clone().serve(listener));
        Self {
            proxy,
            west,
            service,
        }
    }

    pub(crate) fn address(&self) -> String {
        format!("AccountEndpoint={};AccountKey=secret00;", self.service.url)
    }

    /// By way of the connector.
    pub(crate) fn items(&self) -> Container {
        self.container("items")
    }

    pub(crate) fn container(&self, name: &str) -> Container {
        (Cosmos::new(&self.address()).unwrap()).container("shop", name)
    }

    pub(crate) async fn ask(&self, request: hyper::http::request::Builder, body: String) -> Bytes {
        let reply = self
            .service
            .answer(request.body(body.into()).unwrap())
            .await;
        assert!(reply.status().is_success(), "{reply:?}");
        reply.into_body()
    }

    /// For a container whose partition key is `/id`, as is `delete`.
    pub(crate) async fn put(&self, item: Value) {
        let request = hyper::Request::post("/dbs/shop/colls/items/docs");
        let request = request.header(PARTITION_KEY, json!([item["id"]]).to_string());
        self.ask(request, item.to_string()).await;
    }

    pub(crate) async fn delete(&self, id: &str) {
        let request = hyper::Request::delete(format!("/dbs/shop/colls/items/docs/{id}"));
        let request = request.header(PARTITION_KEY, json!([id]).to_string());
        self.ask(request, String::new()).await;
    }

    pub(crate) async fn all(&self) -> Vec<Value> {
        let request = hyper::Request::get("/dbs/shop/colls/items/docs");
        let request = request.header("x-ms-max-item-count", "1000000");
        let page: Value = serde_json::from_slice(&self.ask(request, String::new()).await).unwrap();
        page["Documents"].as_array().unwrap().clone()
    }
}

const PARTITION_KEY: &str = "x-ms-documentdb-partitionkey";

impl Service {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let service = self.clone();
            tokio::spawn(async move {
                stream.set_nodelay(true).unwrap();
                let respond = async |request: hyper::Request<hyper::body::Incoming>| {
                    let (head, body) = request.into_parts();
                    let body = body.collect().await.unwrap_or_default().to_bytes();
                    let reply = service.answer(hyper::Request::from_parts(head, body)).await;
                    Ok::<_, Infallible>(reply.map(Full::new))
                };
                let stream = TokioIo::new(stream);
                (http1::Builder::new().serve_connection(stream, service_fn(respond))).await
            });
        }
    }

    pub(crate) async fn answer(&self, asked: hyper::Request<Bytes>) -> hyper::Response<Bytes> {
        let mut response = hyper::Response::builder();
        if let status @ 1.. = self.status.load(Ordering::SeqCst) {
            if let sub_status @ 1.. = self.sub_status.load(Ordering::SeqCst) {
                response = response.header("x-ms-substatus", sub_status);
            }
            return response.status(status).body(Bytes::new()).unwrap();
        }
        let is_upsert = asked.headers().contains_key("x-ms-documentdb-is-upsert");
        if is_upsert && self.holds_next.swap(false, Ordering::SeqCst) {
            *self.held.lock().unwrap() = Some(asked);
            return response.status(408).body(Bytes::new()).unwrap();
        }
        let url = self.url.join(&asked.uri().to_string()).unwrap();
        let mut request = Request::new(url, asked.method().as_str().parse().unwrap());
        for (name, value) in asked.headers() {
            request.insert_header(name.to_string(), value.to_str().unwrap().to_owned());
        }
        request.set_body(asked.into_body());
        let reply = Box::pin(self.emulator.execute_request(&request)).await;
        let reply = reply.unwrap().try_into_raw_response().await.unwrap();
        for (name, value) in reply.headers().iter() {
            response = response.header(name.as_str(), value.as_str());
        }
        let body = Bytes::copy_from_slice(reply.body());
        (response.status(u16::from(reply.status())).body(body)).unwrap()
    }
}
