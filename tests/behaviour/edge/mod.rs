//! Calls that repeat themselves, alone and inside nodes.

mod attribute;
mod guards;
mod nested;
mod reads;
mod writes;

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{Jitter, Marked, ReadPolicy, Verdict, WritePolicy};
use tokio::time::{Instant, sleep};

const READS: ReadPolicy = ReadPolicy::new().jitter(Jitter::None);
const WRITES: WritePolicy = WritePolicy::new().jitter(Jitter::None);

const SECRET: &str = "hunter2";

#[derive(Debug, Clone, Copy)]
enum Reply {
    Fine,
    Fails(ErrorKind),
    Says(Verdict),
    Hangs,
}

const REFUSED: Reply = Reply::Fails(ErrorKind::ConnectionRefused);
const RESET: Reply = Reply::Fails(ErrorKind::ConnectionReset);
const INVALID: Reply = Reply::Fails(ErrorKind::InvalidData);

fn throttled(seconds: u64) -> Reply {
    Reply::Says(Verdict::Throttled(Some(secs(seconds))))
}

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Gives its replies in order, and then the last one for ever.
#[derive(Clone)]
struct Service {
    replies: Arc<[Reply]>,
    started: Instant,
    calls: Arc<Mutex<Vec<u128>>>,
}

impl Service {
    fn new(replies: &[Reply]) -> Self {
        Self {
            replies: replies.into(),
            started: Instant::now(),
            calls: Arc::default(),
        }
    }

    async fn ask(&self) -> io::Result<usize> {
        let call = self.calls();
        (self.calls.lock().unwrap()).push(self.started.elapsed().as_millis());
        match self.replies[call.min(self.replies.len() - 1)] {
            Reply::Fine => Ok(call),
            Reply::Fails(kind) => Err(io::Error::new(kind, SECRET)),
            Reply::Says(verdict) => Err(Marked::new(io::Error::other(SECRET), verdict).into()),
            Reply::Hangs => {
                sleep(secs(86_400)).await;
                Ok(call)
            }
        }
    }

    fn calls(&self) -> usize {
        self.calls.lock().unwrap().len()
    }

    /// When each call came, in milliseconds.
    fn times(&self) -> Vec<u128> {
        self.calls.lock().unwrap().clone()
    }
}
