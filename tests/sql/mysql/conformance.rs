//! The suite that every connector passes.

use steadline::{Job, Pipeline};
use steadline_connectors::conformance::{
    Action, Backend, Fault, Protocol, Proxy, Readable, Row, Writable, suite,
};
use steadline_connectors::mysql::MySql;

use crate::scratch::{Scratch, options};
use crate::shared::{self, ROWS};

suite!(#[ignore = "needs MySQL"] sink for Table<true>);
suite!(#[ignore = "needs MySQL"] source for Table<false>);

struct Table<const IS_WRITTEN: bool> {
    scratch: Scratch,
    proxy: Proxy,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Begin,
    Execute,
    Commit,
}

impl Step {
    /// A command is the first packet of an exchange, and its first byte says which it is.
    fn of(packet: &[u8]) -> Option<Self> {
        match packet[3..] {
            [0, 3, ..] if packet.ends_with(b"TRANSACTION") || packet.ends_with(b"READ ONLY") => {
                Some(Self::Begin)
            }
            [0, 3, ..] if packet.windows(7).any(|it| it == b"COMMIT;") => Some(Self::Commit),
            [0, 0x17, ..] => Some(Self::Execute),
            _ => None,
        }
    }
}

#[derive(Clone)]
struct Wire {
    step: Step,
    refusal: (Step, u16),
    /// A refusal waits for a transaction, since the pool also runs a statement to test a connection.
    has_begun: bool,
}

/// Its faults lose the reply to `step`, or refuse another step with an error number.
pub(crate) async fn proxy(step: Step, refusal: (Step, u16)) -> Proxy {
    let wire = Wire {
        step,
        refusal,
        has_begun: false,
    };
    Proxy::new(options().tcp_port(), wire).await
}

impl Protocol for Wire {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        Some(4 + (u32::from_le_bytes(*bytes.first_chunk()?) & 0xff_ffff) as usize)
    }

    fn meet(&mut self, request: &[u8], fault: Fault) -> Action {
        let error = |code: u16| {
            Action::Answer([b"\x0b\0\0\x01\xff", &code.to_le_bytes()[..], b"#HY000no"].concat())
        };
        let step = Step::of(request);
        self.has_begun |= step == Some(Step::Begin);
        match (fault, step) {
            (Fault::LostReply, Some(step)) if step == self.step => Action::LoseReply,
            // The user's limit on queries.
            (Fault::Throttle, Some(Step::Begin)) => error(1226),
            (Fault::Refusal, Some(step)) if step == self.refusal.0 && self.has_begun => {
                self.has_begun = false;
                error(self.refusal.1)
            }
            _ => Action::Pass,
        }
    }
}

fn connect(address: &str, retries: Option<u32>) -> MySql {
    MySql::builder(address)
        .resilience(shared::resilience(retries))
        .build()
        .unwrap()
}

impl<const IS_WRITTEN: bool> Backend for Table<IS_WRITTEN> {
    async fn create() -> Self {
        let step = if IS_WRITTEN {
            Step::Commit
        } else {
            Step::Execute
        };
        Self {
            scratch: Scratch::new(ROWS).await,
            proxy: proxy(step, (Step::Begin, 1037)).await,
        }
    }

    fn address(&self) -> String {
        self.scratch.url_at(self.proxy.port())
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl Writable for Table<true> {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        shared::write_rows(&connect(address, retries), rows)
    }

    async fn stored(&self) -> Vec<Row> {
        shared::stored_rows(&self.scratch).await
    }
}

impl Readable for Table<false> {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        shared::read_rows(&connect(address, retries))
    }

    async fn fill(&self, rows: &[Row]) {
        shared::fill_rows(&self.scratch, rows).await;
    }
}
