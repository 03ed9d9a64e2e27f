//! Credentials that expire, and their renewal, which all requests share.

use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use steadline::Failure;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Error;
use crate::kit::lock;

/// Longer than a request with the preset's four attempts can take.
const LONGEST_RENEWAL: Duration = Duration::from_secs(150);

/// What the hook of [`Builder::credentials`](super::Builder::credentials) gives: a header, and
/// perhaps how long it lasts. Its `Debug` shows neither.
#[must_use]
pub struct Credentials {
    name: HeaderName,
    value: String,
    lifetime: Option<Duration>,
}

impl Credentials {
    /// `token`, in the `Authorization` header.
    pub fn bearer(token: impl fmt::Display) -> Self {
        Self::header(AUTHORIZATION, format_args!("Bearer {token}"))
    }

    /// Any other header.
    pub fn header(name: HeaderName, value: impl fmt::Display) -> Self {
        Self {
            name,
            value: value.to_string(),
            lifetime: None,
        }
    }

    /// Has them renewed once nine tenths of `lifetime` have passed, without waiting for a 401.
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.lifetime = Some(lifetime);
        self
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// Credentials that are in use.
pub(super) struct Grant {
    name: HeaderName,
    value: HeaderValue,
    renew_at: Option<Instant>,
    accepted: AtomicBool,
    refused: AtomicBool,
}

impl Grant {
    fn new(credentials: Credentials) -> Result<Self, Failure> {
        let invalid = |_| Error::setting("the credentials hold a character that a header cannot");
        // A token that was read from a file ends in a line break.
        let mut value = HeaderValue::from_str(credentials.value.trim_end()).map_err(invalid)?;
        value.set_sensitive(true);
        let renew_at = |lifetime: Duration| Instant::now().checked_add(lifetime - lifetime / 10);
        Ok(Self {
            name: credentials.name,
            value,
            renew_at: credentials.lifetime.and_then(renew_at),
            accepted: AtomicBool::new(false),
            refused: AtomicBool::new(false),
        })
    }

    pub(super) fn add_to(&self, headers: &mut HeaderMap) {
        (headers.entry(&self.name)).or_insert_with(|| self.value.clone());
    }

    /// Notes whether a server took them.
    pub(super) fn note(&self, accepted: bool) {
        let flag = if accepted {
            &self.accepted
        } else {
            &self.refused
        };
        flag.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_worked(&self) -> bool {
        self.accepted.load(Ordering::Relaxed)
    }

    fn is_stale(&self) -> bool {
        self.refused.load(Ordering::Relaxed) || self.renew_at.is_some_and(|at| at <= Instant::now())
    }
}

type Hook =
    dyn Fn() -> Pin<Box<dyn Future<Output = Result<Credentials, Failure>> + Send>> + Send + Sync;

/// One call of the hook: `None` while it runs.
type Renewal = watch::Receiver<Option<Result<Arc<Grant>, Failure>>>;

pub(super) struct Renewer {
    hook: Arc<Hook>,
    latest: Mutex<Option<Renewal>>,
}

impl Renewer {
    pub(super) fn new<F>(hook: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, Failure>> + Send + 'static,
    {
        Self {
            hook: Arc::new(move || Box::pin(hook())),
            latest: Mutex::default(),
        }
    }

    /// The credentials to send now. All who wait for one renewal get its result.
    pub(super) async fn grant(&self) -> Result<Arc<Grant>, Failure> {
        let mut renewal = {
            let mut latest = lock(&self.latest);
            latest.take_if(|renewal| is_spent(renewal));
            latest.get_or_insert_with(|| self.renew()).clone()
        };
        let result = renewal.wait_for(Option::is_some).await.ok();
        let result = result.and_then(|result| result.clone());
        result.unwrap_or_else(|| Err(Error::setting("the hook panicked").into()))
    }

    /// The hook has a task of its own. So it is not abandoned with the request that needed it, which
    /// could lose a refresh token, and its POST is not counted as a write of that request's node.
    fn renew(&self) -> Renewal {
        let (result, renewal) = watch::channel(None);
        let hook = self.hook.clone();
        tokio::spawn(async move {
            let grant = async { Grant::new(timeout(LONGEST_RENEWAL, hook()).await??) };
            result.send_replace(Some(grant.await.map(Arc::new)));
        });
        renewal
    }
}

fn is_spent(renewal: &Renewal) -> bool {
    let has_ended = renewal.has_changed().is_err();
    match &*renewal.borrow() {
        Some(Ok(grant)) => grant.is_stale(),
        Some(Err(_)) => true,
        None => has_ended,
    }
}
