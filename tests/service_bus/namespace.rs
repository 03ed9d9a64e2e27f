//! What the mock's connections share: entities, their locks, and the faults. It does no I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use fe2o3_amqp::types::messaging::{Body, Message, MessageId};
use fe2o3_amqp::types::primitives::Value;
use steadline_connectors::conformance::Fault;
use uuid::Uuid;

pub(crate) type Amqp = Message<Body<Value>>;

const MAX_DELIVERIES: u32 = 10;

#[derive(Default)]
pub(crate) struct Namespace {
    /// By path. A topic's own entry stays empty.
    pub(crate) entities: HashMap<String, Entity>,
    pub(crate) lock: Duration,
    /// How far its clock is behind the clients'.
    pub(crate) lag: Duration,
    /// For receives and sends.
    pub(crate) fault: Option<Fault>,
    pub(crate) faults_met: usize,
    /// How many of the next renewals are answered with "server busy".
    pub(crate) busy_renewals: usize,
    /// The conditions with which the next sends are rejected.
    pub(crate) rejections: Vec<&'static str>,
    pub(crate) connections: usize,
    pub(crate) sends: usize,
    /// The type and the audience of each token that was accepted.
    pub(crate) tokens: Vec<(String, String)>,
}

#[derive(Default)]
pub(crate) struct Entity {
    pub(crate) messages: BTreeMap<u64, Stored>,
    pub(crate) dead_letters: Vec<Stored>,
    /// How many messages it has handed out.
    pub(crate) deliveries: usize,
    locks: HashMap<Uuid, (u64, SystemTime)>,
    /// Duplicate detection is on, and never forgets.
    ids: HashSet<MessageId>,
    last: u64,
}

pub(crate) struct Stored {
    pub(crate) message: Amqp,
    pub(crate) returns: u32,
    pub(crate) renewals: u32,
    is_locked: bool,
}

impl Namespace {
    /// The fault that a receive or a send meets.
    pub(crate) fn meet(&mut self) -> Option<Fault> {
        self.faults_met += usize::from(self.fault.is_some());
        let lost_reply = self.fault.take_if(|it| *it == Fault::LostReply);
        lost_reply.or(self.fault)
    }

    pub(crate) fn entity(&mut self, path: &str) -> &mut Entity {
        let entity = self.entities.get_mut(path).expect("it exists");
        entity.expire(SystemTime::now());
        entity
    }

    pub(crate) fn store(&mut self, path: &str, message: Amqp) {
        let prefix = format!("{path}/Subscriptions/");
        let is_topic = self.entities.keys().any(|it| it.starts_with(&prefix));
        let id = (message.properties.as_ref()).and_then(|it| it.message_id.as_ref());
        for (name, entity) in &mut self.entities {
            let is_target = if is_topic {
                name.starts_with(&prefix)
            } else {
                name == path
            };
            if is_target && id.is_none_or(|id| entity.ids.insert(id.clone())) {
                entity.last += 1;
                let stored = Stored {
                    message: message.clone(),
                    returns: 0,
                    renewals: 0,
                    is_locked: false,
                };
                entity.messages.insert(entity.last, stored);
            }
        }
    }
}

impl Entity {
    /// Locks the first message that is free, and gives its token and its sequence number.
    pub(crate) fn lock_next(&mut self, until: SystemTime) -> Option<(Uuid, u64, &Stored)> {
        let (&number, stored) = self.messages.iter_mut().find(|(_, it)| !it.is_locked)?;
        let token = Uuid::new_v4();
        self.locks.insert(token, (number, until));
        self.deliveries += 1;
        stored.is_locked = true;
        Some((token, number, stored))
    }

    pub(crate) fn locked(&self) -> usize {
        self.locks.len()
    }

    pub(crate) fn renew(&mut self, token: Uuid, until: SystemTime) -> bool {
        let Some((number, end)) = self.locks.get_mut(&token) else {
            return false;
        };
        *end = until;
        self.messages.get_mut(number).unwrap().renewals += 1;
        true
    }

    pub(crate) fn complete(&mut self, token: Uuid) -> Option<Stored> {
        self.messages.remove(&self.locks.remove(&token)?.0)
    }

    pub(crate) fn release(&mut self, token: Uuid) {
        if let Some((number, _)) = self.locks.remove(&token) {
            self.messages.get_mut(&number).unwrap().is_locked = false;
        }
    }

    /// Ends the locks that last no longer than `time`. A lost connection ends none.
    pub(crate) fn expire(&mut self, time: SystemTime) {
        for (_, (number, _)) in self.locks.extract_if(|_, it| it.1 <= time) {
            let stored = self.messages.get_mut(&number).unwrap();
            (stored.is_locked, stored.returns) = (false, stored.returns + 1);
            if stored.returns == MAX_DELIVERIES {
                self.dead_letters.extend(self.messages.remove(&number));
            }
        }
    }
}
