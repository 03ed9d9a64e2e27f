//! A stand-in for Service Bus on loopback, written from its protocol's documentation and its clients.
//!
//! It has what RabbitMQ lacks: tokens, locks that run out, `$management`, duplicate detection and throttling.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use fe2o3_amqp::frames::amqp::{Frame, FrameBody};
use fe2o3_amqp::frames::sasl;
use fe2o3_amqp::transport::Transport;
use fe2o3_amqp::types::definitions::{self, ErrorCondition, Role};
use fe2o3_amqp::types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp::types::messaging::*;
use fe2o3_amqp::types::performatives::*;
use fe2o3_amqp::types::primitives::{Array, SimpleValue, Timestamp, Value};
use fe2o3_amqp::types::sasl::{SaslCode, SaslMechanisms, SaslOutcome};
use futures::{SinkExt, StreamExt};
use steadline_connectors::conformance::{Fault, Proxy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::namespace::{Amqp, Entity, Namespace};
use crate::rig::{Frames, amqp, field, map};

pub(crate) const QUEUE: &str = "orders";
pub(crate) const KEY: &str = "c2VjcmV0+/=";
pub(crate) const SIGNATURE: &str = "SharedAccessSignature sr=orders&sig=c2lnbmVk%3D&se=1&skn=tests";
pub(crate) const BUSY: &str = "com.microsoft:server-busy";
/// A message with this body is delivered as bytes that are not AMQP.
pub(crate) const GARBLED: &str = "garbled";

const UNAUTHORIZED: &str = "amqp:unauthorized-access";
const MAX_FRAME: usize = 65_536;
const MAX_MESSAGE: u64 = 256 * 1024;
const WINDOW: u32 = 1 << 30;

pub(crate) struct Mock {
    namespace: Arc<Mutex<Namespace>>,
    pub(crate) proxy: Proxy,
    _server: JoinSet<()>,
}

impl Mock {
    /// It has the queue [`QUEUE`], and the topic `events` with the subscriptions `one` and `two`.
    pub(crate) async fn new(lock: Duration) -> Self {
        let paths = [
            QUEUE,
            "events",
            "events/Subscriptions/one",
            "events/Subscriptions/two",
        ];
        let namespace = Arc::new(Mutex::new(Namespace {
            entities: paths.map(|it| (it.to_owned(), Entity::default())).into(),
            lock,
            ..Namespace::default()
        }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (mut server, shared) = (JoinSet::new(), namespace.clone());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, shared.clone()));
            }
        });
        Self {
            namespace,
            proxy: Proxy::new(port, Frames).await,
            _server: server,
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, Namespace> {
        self.namespace.lock().unwrap()
    }

    /// Adds a message for each number to the queue, with no id.
    pub(crate) fn fill(&self, numbers: impl IntoIterator<Item = u64>) {
        let mut state = self.state();
        for number in numbers {
            state.store(QUEUE, amqp(Body::Value(AmqpValue(number.into()))));
        }
    }

    /// A connection string that has no way to sign in.
    pub(crate) fn endpoint(&self) -> String {
        let port = self.proxy.port();
        format!("Endpoint=sb://127.0.0.1:{port};UseDevelopmentEmulator=true")
    }

    pub(crate) fn address(&self) -> String {
        let endpoint = self.endpoint();
        format!("{endpoint};SharedAccessKeyName=tests;SharedAccessKey={KEY}")
    }
}

/// What the mock takes for an Entra token.
pub(crate) fn token(expiry: SystemTime) -> String {
    format!("until {}", timestamp(expiry).milliseconds())
}

fn timestamp(time: SystemTime) -> Timestamp {
    (time.duration_since(UNIX_EPOCH).unwrap().as_millis() as i64).into()
}

fn error(condition: &str) -> Option<definitions::Error> {
    let condition = ErrorCondition::Custom(condition.into());
    Some(definitions::Error::new(condition, None, None))
}

async fn echo_header(stream: &mut TcpStream) -> std::io::Result<()> {
    let mut header = [0; 8];
    stream.read_exact(&mut header).await?;
    stream.write_all(&header).await
}

/// Says whether the client has the key. If not, it has no rights until it shows a token.
async fn sign_in(stream: &mut TcpStream) -> anyhow::Result<bool> {
    echo_header(stream).await?;
    let mut frames = Transport::<_, sasl::Frame>::bind(stream, 512, None);
    let sasl_server_mechanisms = Array(vec!["PLAIN".into(), "ANONYMOUS".into()]);
    let mechanisms = SaslMechanisms {
        sasl_server_mechanisms,
    };
    frames.send(sasl::Frame::Mechanisms(mechanisms)).await?;
    let Some(Ok(sasl::Frame::Init(init))) = frames.next().await else {
        bail!("no login");
    };
    let response = init.initial_response.unwrap_or_default();
    let has_key = **response == *format!("\0tests\0{KEY}").as_bytes();
    let is_good = has_key || init.mechanism.as_str() == "ANONYMOUS";
    let outcome = SaslOutcome {
        code: if is_good {
            SaslCode::Ok
        } else {
            SaslCode::Auth
        },
        additional_data: None,
    };
    frames.send(sasl::Frame::Outcome(outcome)).await?;
    is_good.then_some(has_key).context("a wrong key")
}

async fn serve(mut stream: TcpStream, namespace: Arc<Mutex<Namespace>>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    namespace.lock().unwrap().connections += 1;
    let mut client = Client {
        has_key: sign_in(&mut stream).await?,
        ..Client::default()
    };
    echo_header(&mut stream).await?;
    let mut frames = Transport::<_, Frame>::bind(stream, MAX_FRAME, None);
    let mut ticks = tokio::time::interval(Duration::from_millis(10));
    while !client.is_over {
        tokio::select! {
            frame = frames.next() => {
                let frame = frame.context("it has gone")??.body;
                client.handle(frame, &mut namespace.lock().unwrap());
            }
            _ = ticks.tick() => client.deliver(&mut namespace.lock().unwrap()),
        }
        for frame in std::mem::take(&mut client.out) {
            frames.feed(Frame::new(0_u16, frame)).await?;
        }
        frames.flush().await?;
    }
    Ok(())
}

/// One connection, which has one session.
#[derive(Default)]
struct Client {
    has_key: bool,
    /// When the token for each path runs out.
    rights: HashMap<String, Timestamp>,
    links: HashMap<u32, Link>,
    /// The path and the lock of each delivery that is not settled.
    unsettled: HashMap<u32, (String, Uuid)>,
    /// The first frame of a transfer that has more, with its bytes so far.
    partial: Option<(Transfer, Vec<u8>)>,
    sent: u32,
    out: Vec<FrameBody>,
    is_over: bool,
}

struct Link {
    name: String,
    path: String,
    /// The client's end of it, if the client receives.
    target: Option<String>,
    sent: u32,
    credit: u32,
}

impl Client {
    fn handle(&mut self, frame: FrameBody, namespace: &mut Namespace) {
        match frame {
            FrameBody::Open(open) => self.out.push(FrameBody::Open(Open {
                idle_time_out: None,
                ..open
            })),
            FrameBody::Begin(begin) => self.out.push(FrameBody::Begin(Begin {
                remote_channel: Some(0),
                next_outgoing_id: 0,
                incoming_window: WINDOW,
                ..begin
            })),
            FrameBody::Attach(attach) => self.attach(attach, namespace),
            FrameBody::Flow(flow) => self.flow(flow, namespace),
            FrameBody::Transfer {
                performative,
                payload,
            } => {
                let more = performative.more;
                let (_, bytes) = self.partial.get_or_insert((performative, Vec::new()));
                bytes.extend(payload);
                if let Some((transfer, bytes)) = self.partial.take_if(|_| !more) {
                    let Deserializable(message) = serde_amqp::from_slice(&bytes).unwrap();
                    self.take(&transfer, message, namespace);
                }
            }
            FrameBody::Disposition(disposition) => self.settle(disposition, namespace),
            FrameBody::Detach(detach) => self.detach(detach.handle.0, None),
            FrameBody::End(_) => self.out.push(FrameBody::End(End { error: None })),
            FrameBody::Close(_) => {
                self.out.push(FrameBody::Close(Close { error: None }));
                self.is_over = true;
            }
            FrameBody::Empty => {}
        }
    }

    fn may_use(&self, path: &str) -> bool {
        let is_valid = |until: &Timestamp| *until > timestamp(SystemTime::now());
        self.has_key || path == "$cbs" || self.rights.get(path).is_some_and(is_valid)
    }

    fn attach(&mut self, mut attach: Attach, namespace: &Namespace) {
        let source = attach.source.as_ref().and_then(|it| it.address.clone());
        let target = attach
            .target
            .clone()
            .and_then(|it| Target::try_from(*it).ok()?.address);
        let (handle, receives) = (attach.handle.0, attach.role == Role::Receiver);
        let (path, target) = match receives {
            true => (source.unwrap(), Some(target.unwrap_or_default())),
            false => (target.unwrap(), None),
        };
        let exists = path == "$cbs"
            || namespace
                .entities
                .contains_key(path.trim_end_matches("/$management"));
        // A token that has run out ends the link just afterwards.
        let refusal = match self.may_use(&path) || self.rights.contains_key(&path) {
            true => (!exists).then_some("amqp:not-found"),
            false => Some(UNAUTHORIZED),
        };
        if refusal.is_some() {
            (attach.source, attach.target) = (None, None);
        }
        let (name, sent, credit) = (attach.name.clone(), 0, 0);
        self.links.insert(
            handle,
            Link {
                name,
                path,
                target,
                sent,
                credit,
            },
        );
        self.out.push(FrameBody::Attach(Attach {
            role: if receives {
                Role::Sender
            } else {
                Role::Receiver
            },
            initial_delivery_count: receives.then_some(0),
            max_message_size: Some(MAX_MESSAGE),
            ..attach
        }));
        if refusal.is_some() {
            self.detach(handle, refusal);
        } else if !receives {
            self.out.push(FrameBody::Flow(Flow {
                next_incoming_id: None,
                incoming_window: WINDOW,
                next_outgoing_id: self.sent,
                outgoing_window: WINDOW,
                handle: Some(handle.into()),
                delivery_count: Some(0),
                link_credit: Some(WINDOW),
                available: None,
                drain: false,
                echo: false,
                properties: None,
            }));
        }
    }

    fn detach(&mut self, handle: u32, condition: Option<&str>) {
        if self.links.remove(&handle).is_some() {
            self.out.push(FrameBody::Detach(Detach {
                handle: handle.into(),
                closed: true,
                error: condition.and_then(error),
            }));
        }
    }

    /// Giving credit is what asks for messages.
    fn flow(&mut self, flow: Flow, namespace: &mut Namespace) {
        let Some((handle, credit)) = flow.handle.map(|it| it.0).zip(flow.link_credit) else {
            return;
        };
        let Some(link) = self.links.get_mut(&handle).filter(|it| it.target.is_some()) else {
            return;
        };
        link.credit = (flow.delivery_count.unwrap_or(0) + credit).saturating_sub(link.sent);
        if credit == 0 || !namespace.entities.contains_key(&link.path) {
            return;
        }
        match namespace.meet() {
            None => self.deliver(namespace),
            Some(Fault::LostReply) => {
                self.deliver(namespace);
                (self.out, self.is_over) = (Vec::new(), true);
            }
            Some(Fault::Throttle) => self.detach(handle, Some(BUSY)),
            Some(_) => self.detach(handle, Some("amqp:internal-error")),
        }
    }

    fn deliver(&mut self, namespace: &mut Namespace) {
        let (until, lag) = (SystemTime::now() + namespace.lock, namespace.lag);
        for handle in Vec::from_iter(self.links.keys().copied()) {
            let (path, credit) = (self.links[&handle].path.clone(), self.links[&handle].credit);
            if !self.may_use(&path) {
                self.detach(handle, Some(UNAUTHORIZED));
                continue;
            } else if !namespace.entities.contains_key(&path) {
                continue;
            }
            let entity = namespace.entity(&path);
            for _ in 0..credit {
                let Some((token, number, stored)) = entity.lock_next(until) else {
                    break;
                };
                let annotations = MessageAnnotations::builder()
                    .insert("x-opt-locked-until", timestamp(until - lag))
                    .insert("x-opt-sequence-number", number as i64)
                    .insert("x-opt-enqueued-time", timestamp(UNIX_EPOCH));
                let mut message = stored.message.clone();
                message.message_annotations = Some(annotations.build());
                message.header.get_or_insert_default().delivery_count = stored.returns;
                self.unsettled.insert(self.sent, (path.clone(), token));
                self.send(handle, token, message);
            }
        }
    }

    fn send(&mut self, handle: u32, tag: Uuid, message: Amqp) {
        let link = self.links.get_mut(&handle).unwrap();
        (link.sent, link.credit) = (link.sent + 1, link.credit.saturating_sub(1));
        let performative = Transfer {
            handle: handle.into(),
            delivery_id: Some(self.sent),
            delivery_tag: Some(tag.to_bytes_le().to_vec().into()),
            message_format: Some(0),
            settled: Some(!self.unsettled.contains_key(&self.sent)),
            more: false,
            rcv_settle_mode: None,
            state: None,
            resume: false,
            aborted: false,
            batchable: false,
        };
        let payload = match message.body == Body::Value(AmqpValue(GARBLED.into())) {
            true => GARBLED.into(),
            false => serde_amqp::to_vec(&Serializable(message)).unwrap().into(),
        };
        self.sent += 1;
        self.out.push(FrameBody::Transfer {
            performative,
            payload,
        });
    }

    fn settle(&mut self, disposition: Disposition, namespace: &mut Namespace) {
        for id in disposition.first..=disposition.last.unwrap_or(disposition.first) {
            let Some((path, token)) = self.unsettled.remove(&id) else {
                continue;
            };
            let entity = namespace.entity(&path);
            match &disposition.state {
                Some(DeliveryState::Accepted(_)) => drop(entity.complete(token)),
                Some(DeliveryState::Rejected(it))
                    if it.error == error("com.microsoft:dead-letter") =>
                {
                    let letter = entity.complete(token);
                    entity.dead_letters.extend(letter);
                }
                _ => entity.release(token),
            }
        }
    }

    fn take(&mut self, transfer: &Transfer, message: Amqp, namespace: &mut Namespace) {
        let Some(path) = self.links.get(&transfer.handle.0).map(|it| it.path.clone()) else {
            return;
        };
        let mut rejection = None;
        if namespace.entities.contains_key(&path) {
            namespace.sends += 1;
            let fault = namespace.meet();
            rejection = match fault {
                Some(Fault::Throttle) => Some(BUSY),
                Some(Fault::Refusal) => Some("amqp:internal-error"),
                _ => namespace.rejections.pop(),
            };
            if rejection.is_none() {
                namespace.store(&path, message);
            }
            if fault == Some(Fault::LostReply) {
                return self.is_over = true;
            }
        } else {
            self.answer(&path, message, namespace);
        }
        self.out.push(FrameBody::Disposition(Disposition {
            role: Role::Receiver,
            first: transfer.delivery_id.unwrap(),
            last: None,
            settled: true,
            state: Some(match rejection {
                Some(condition) => Rejected {
                    error: error(condition),
                }
                .into(),
                None => Accepted {}.into(),
            }),
            batchable: false,
        }));
    }

    fn answer(&mut self, node: &str, request: Amqp, namespace: &mut Namespace) {
        let (properties, fields) = (
            request.properties.unwrap(),
            request.application_properties.unwrap(),
        );
        let field = |name: &str| match fields.get(name) {
            Some(SimpleValue::String(text)) => text.clone(),
            other => panic!("a request's `{name}` is {other:?}"),
        };
        let body = request.body.try_into_value().unwrap();
        let reply = ApplicationProperties::builder();
        let (reply, body) = match &*field("operation") {
            "put-token" => {
                let status = self.put_token(field("type"), field("name"), body, namespace);
                (reply.insert("status-code", status), Value::Null)
            }
            "com.microsoft:renew-lock" => {
                let (link, path) = (
                    field("associated-link-name"),
                    node.trim_end_matches("/$management"),
                );
                assert!(
                    self.links
                        .values()
                        .any(|it| it.name == link && it.path == path)
                );
                match renew(path, body, namespace) {
                    Ok(body) => (reply.insert("statusCode", 200), body),
                    Err((status, condition)) => {
                        let reply = reply.insert("statusCode", status);
                        (reply.insert("errorCondition", condition), Value::Null)
                    }
                }
            }
            "com.microsoft:peek-message" => {
                let entity = namespace.entity(node.trim_end_matches("/$management"));
                (reply.insert("statusCode", 200), peek(entity, &body))
            }
            other => panic!("the mock has no operation {other}"),
        };
        let reply = Amqp {
            properties: Some(Properties {
                correlation_id: properties.message_id,
                ..Properties::default()
            }),
            application_properties: Some(reply.build()),
            ..amqp(Body::Value(AmqpValue(body)))
        };
        let back =
            (self.links.iter()).find(|(_, it)| it.target == properties.reply_to && it.path == node);
        self.send(*back.unwrap().0, Uuid::new_v4(), reply);
    }

    fn put_token(
        &mut self,
        kind: String,
        audience: String,
        token: Value,
        namespace: &mut Namespace,
    ) -> i32 {
        let Value::String(token) = token else {
            return 400;
        };
        let until = match &*kind {
            "jwt" => token.strip_prefix("until ").and_then(|it| it.parse().ok()),
            "servicebus.windows.net:sastoken" => (token == SIGNATURE).then_some(i64::MAX),
            _ => None,
        };
        let Some((until, path)) = until.zip(audience.strip_prefix("amqps://127.0.0.1/")) else {
            return 401;
        };
        self.rights.insert(path.to_owned(), until.into());
        namespace.tokens.push((kind, path.to_owned()));
        202
    }
}

fn peek(entity: &Entity, request: &Value) -> Value {
    let Some(&Value::Long(first)) = field(request, "from-sequence-number") else {
        panic!("a peek says where to begin");
    };
    let messages = entity
        .messages
        .range(first as u64..)
        .take(100)
        .map(|(&number, it)| {
            let annotations =
                MessageAnnotations::builder().insert("x-opt-sequence-number", number as i64);
            let message_annotations = Some(annotations.build());
            let message = Serializable(Amqp {
                message_annotations,
                ..it.message.clone()
            });
            map([(
                "message",
                Value::Binary(serde_amqp::to_vec(&message).unwrap().into()),
            )])
        });
    map([("messages", Value::List(messages.collect()))])
}

fn renew(path: &str, body: Value, namespace: &mut Namespace) -> Result<Value, (i32, &'static str)> {
    if let Some(left) = namespace.busy_renewals.checked_sub(1) {
        namespace.busy_renewals = left;
        return Err((503, BUSY));
    }
    let Some(Value::Array(tokens)) = field(&body, "lock-tokens") else {
        panic!("a renewal has an array of tokens");
    };
    let (until, mut times) = (SystemTime::now() + namespace.lock, Vec::new());
    for token in tokens.iter() {
        let Value::Uuid(token) = token else {
            panic!("a token is a UUID");
        };
        let token = Uuid::from_bytes(*token.as_inner());
        if !namespace.entity(path).renew(token, until) {
            return Err((410, "com.microsoft:message-lock-lost"));
        }
        times.push(Value::Timestamp(timestamp(until - namespace.lag)));
    }
    Ok(map([("expirations", Value::Array(Array(times)))]))
}
