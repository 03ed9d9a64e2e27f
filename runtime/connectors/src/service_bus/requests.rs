//! Requests and their replies, on a pair of links to `$cbs` or to an entity's `$management`.

use std::time::Duration;

use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{
    ApplicationProperties, Body, Message, MessageId, Outcome, Properties, Rejected,
};
use fe2o3_amqp::types::primitives::{Array, OrderedMap, SimpleValue, Value};
use fe2o3_amqp::{Receiver, Sender};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use uuid::Uuid;

use super::error::{self, Judged};
use super::{Error, wire};

pub(super) struct Requests {
    sender: Sender,
    receiver: Receiver,
    reply_to: String,
    /// The id of the next request.
    next: u64,
}

struct Reply {
    status: u16,
    condition: Option<String>,
    description: Option<String>,
    body: Body<Value>,
}

impl Requests {
    pub(super) async fn attach(session: &mut SessionHandle<()>, node: &str) -> Result<Self, Error> {
        let reply_to = wire::link_name();
        let sender = Sender::attach(session, wire::link_name(), node).await;
        let sender = sender.or_refused()?;
        let receiver = Receiver::builder().name(&reply_to).auto_accept(true);
        let receiver = receiver.source(node).target(&reply_to).attach(session);
        Ok(Self {
            sender,
            receiver: receiver.await.or_refused()?,
            reply_to,
            next: 0,
        })
    }

    pub(super) async fn put_token(
        &mut self,
        kind: &str,
        token: &str,
        audiences: &[String],
    ) -> Result<(), Error> {
        for audience in audiences {
            let about = [
                ("operation", "put-token"),
                ("type", kind),
                ("name", audience),
            ];
            for reply in self.ask(&about, vec![token.into()]).await? {
                if !matches!(reply.status, 200 | 202) {
                    return Err(error::at_opening(
                        reply.condition(),
                        reply.description.as_deref(),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Gives each lock's new lease, or `None` if it is lost.
    ///
    /// Each has a request of its own, since one lost lock would fail a request for several.
    pub(super) async fn renew_locks(
        &mut self,
        link: &str,
        tokens: &[Uuid],
    ) -> Result<Vec<Option<Duration>>, Error> {
        let about = [
            ("operation", "com.microsoft:renew-lock"),
            ("associated-link-name", link),
        ];
        let body = |token: &Uuid| {
            let tokens = Value::Array(Array(vec![Value::Uuid(token.into_bytes().into())]));
            Value::Map(OrderedMap::from_iter([("lock-tokens".into(), tokens)]))
        };
        let replies = self.ask(&about, tokens.iter().map(body).collect()).await?;
        let lease = |reply: Reply| match (reply.status, reply.expiration()) {
            (200, Some(until)) => Ok(wire::lease(until)),
            (404 | 410, _) => Ok(None),
            _ => Err(error::of_renewal(reply.condition())),
        };
        replies.into_iter().map(lease).collect()
    }

    /// Sends a request for each of `bodies`, and only then waits for the replies.
    async fn ask(
        &mut self,
        about: &[(&str, &str)],
        bodies: Vec<Value>,
    ) -> Result<Vec<Reply>, Error> {
        let (first, mut replies, mut outcomes) = (self.next, Vec::new(), FuturesUnordered::new());
        self.next += bodies.len() as u64;
        for (id, body) in (first..).zip(bodies) {
            let properties = Properties::builder().message_id(id.to_string());
            let about = about.iter().map(|&(name, it)| (name.into(), it.into()));
            let request = Message::builder()
                .properties(properties.reply_to(&self.reply_to).build())
                .application_properties(ApplicationProperties(about.collect()))
                .value(body);
            let sending = self.sender.send_batchable(request.build()).await;
            let (place, outcome) = (replies.len(), sending.or_lost()?);
            outcomes.push(async move { (place, outcome.await) });
            replies.push(None);
        }
        while replies.iter().any(Option::is_none) {
            tokio::select! {
                Some((place, outcome)) = outcomes.next() => {
                    if let Outcome::Rejected(it) = outcome.or_lost()? {
                        replies[place] = Some(Reply::of_rejection(it));
                    }
                }
                reply = self.receiver.recv::<Body<Value>>() => {
                    let reply = reply.or_lost()?.into_message();
                    // One that has no place answers a call that was cut off.
                    let place = answered(&reply).and_then(|id| id.checked_sub(first));
                    if let Some(place) = place.and_then(|it| replies.get_mut(it as usize)) {
                        *place = Some(Reply::new(reply));
                    }
                }
            }
        }
        Ok(replies.into_iter().flatten().collect())
    }
}

/// The id of the request that `reply` is for.
fn answered(reply: &Message<Body<Value>>) -> Option<u64> {
    match reply.properties.as_ref()?.correlation_id.as_ref()? {
        MessageId::String(id) => id.parse().ok(),
        _ => None,
    }
}

impl Reply {
    fn of_rejection(Rejected { error }: Rejected) -> Self {
        Self {
            status: 500,
            condition: error.as_ref().map(error::condition),
            description: error.and_then(|it| it.description),
            body: Body::Empty,
        }
    }

    /// `$cbs` and `$management` spell their fields differently.
    fn new(message: Message<Body<Value>>) -> Self {
        let fields = message.application_properties.unwrap_or_default();
        let field = |names: [&str; 2]| {
            let value: &SimpleValue = names.iter().find_map(|name| fields.get(*name))?;
            String::from_utf8(wire::bytes(value.clone().into())).ok()
        };
        let status = field(["status-code", "statusCode"]).and_then(|it| it.parse().ok());
        Self {
            status: status.unwrap_or(500),
            condition: field(["error-condition", "errorCondition"]).filter(|it| !it.is_empty()),
            description: field(["status-description", "statusDescription"]),
            body: message.body,
        }
    }

    fn condition(&self) -> &str {
        self.condition.as_deref().unwrap_or(match self.status {
            401 | 403 => error::UNAUTHORIZED,
            404 => "amqp:not-found",
            429 | 503 => error::BUSY,
            _ => "amqp:internal-error",
        })
    }

    fn expiration(&self) -> Option<&Value> {
        let Value::Map(body) = self.body.try_as_value().ok()? else {
            return None;
        };
        match body.get(&Value::from("expirations"))? {
            Value::Array(Array(times)) | Value::List(times) => times.first(),
            _ => None,
        }
    }
}
