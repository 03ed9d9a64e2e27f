//! An airport directory on loopback, as unreliable as a real service on a bad day.
//!
//! `GET /?from=ABE&to=ATL` gives both airports' positions, or 404 if either is unknown.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use steadline::Pipeline;
use steadline_connectors::csv;
use tokio::net::TcpListener;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub(crate) struct Position {
    latitude: f64,
    longitude: f64,
}

impl Position {
    /// The great-circle distance, by the haversine formula.
    pub(crate) fn km_to(self, other: Self) -> f64 {
        const EARTH_RADIUS_KM: f64 = 6371.0;
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let angle = haversine(other.latitude - self.latitude)
            + narrowing * haversine(other.longitude - self.longitude);
        2.0 * EARTH_RADIUS_KM * angle.min(1.0).sqrt().asin()
    }
}

/// Starts the directory, and returns its URL.
pub(crate) async fn serve(airports: &Path) -> anyhow::Result<String> {
    let directory = Arc::new(Directory {
        positions: load(airports).await?,
        failures: Mutex::default(),
    });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let directory = directory.clone();
            tokio::spawn(async move {
                let answer = service_fn(|request| directory.answer(request.uri().clone()));
                let connection =
                    http1::Builder::new().serve_connection(TokioIo::new(socket), answer);
                connection.await
            });
        }
    });
    Ok(url)
}

async fn load(airports: &Path) -> anyhow::Result<HashMap<String, Position>> {
    #[derive(Deserialize)]
    struct Airport {
        iata: String,
        latitude: f64,
        longitude: f64,
    }

    let rows = Pipeline::new(csv::source::<Airport>(airports));
    let (mut positions, file) = (HashMap::new(), airports.display());
    for Airport {
        iata,
        latitude,
        longitude,
    } in rows.collect().await?
    {
        let on_earth = latitude.abs() <= 90.0 && longitude.abs() <= 180.0;
        ensure!(on_earth, "{file}: the position of {iata} is out of range");
        let position = Position {
            latitude,
            longitude,
        };
        let first = *positions.entry(iata.clone()).or_insert(position);
        ensure!(first == position, "{file}: {iata} has two positions");
    }
    Ok(positions)
}

struct Directory {
    positions: HashMap<String, Position>,
    /// How often each query has been failed.
    failures: Mutex<HashMap<String, u8>>,
}

enum Fault {
    Status(StatusCode),
    HangUp,
}

impl Directory {
    async fn answer(&self, uri: Uri) -> io::Result<Response<String>> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let query = uri.query().unwrap_or_default();
        let codes = form_urlencoded::parse(query.as_bytes());
        let ends: Option<Vec<_>> = codes.map(|(_, code)| self.positions.get(&*code)).collect();
        let (status, body) = match (self.fault(query), ends) {
            (Some(Fault::HangUp), _) => return Err(io::ErrorKind::ConnectionAborted.into()),
            (Some(Fault::Status(status)), _) => (status, String::new()),
            (None, None) => (StatusCode::NOT_FOUND, "unknown airport".to_owned()),
            (None, Some(ends)) => (StatusCode::OK, serde_json::to_string(&ends)?),
        };
        let response = Response::builder().status(status).body(body);
        response.map_err(io::Error::other)
    }

    /// Fails the same requests in every run, and no route more than twice.
    fn fault(&self, query: &str) -> Option<Fault> {
        let mut failures = self
            .failures
            .lock()
            .expect("nothing panics while it is locked");
        let so_far = failures.get(query).copied().unwrap_or(0);
        let roll = BuildHasherDefault::<DefaultHasher>::new().hash_one((query, so_far)) % 1000;
        let fault = match roll {
            _ if so_far == 2 => return None,
            0..20 => Fault::Status(StatusCode::SERVICE_UNAVAILABLE),
            20..30 => Fault::HangUp,
            30..33 => Fault::Status(StatusCode::TOO_MANY_REQUESTS),
            _ => return None,
        };
        failures.insert(query.to_owned(), so_far + 1);
        Some(fault)
    }
}
