//! Input that is not a regular file, where a read may wait for ever.

use std::fs::File;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use steadline::Failure;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;

/// Is rung before each read of a pipe, so that what has been parsed does not wait with it.
pub(super) type Bell = mpsc::Sender<()>;

pub(super) struct Pipe(pub(super) File, pub(super) Bell);

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.try_send(()) {
            // The run has ended, and what is left in the pipe is not its to take.
            Err(TrySendError::Closed(())) => Err(io::ErrorKind::BrokenPipe.into()),
            _ => self.0.read(buffer),
        }
    }
}

/// Starts `work` off the async threads. A pipe is kept off the blocking pool too, since the runtime
/// would wait for its read before it shut down.
pub(crate) fn start_reading<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    is_pipe: bool,
    work: F,
) -> io::Result<impl Future<Output = Result<T, Failure>> + use<T, F>> {
    let (sender, receiver) = oneshot::channel();
    let work = move || drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
    match is_pipe {
        true => drop(thread::Builder::new().spawn(work)?),
        false => drop(spawn_blocking(work)),
    }
    Ok(async { Ok(receiver.await?.unwrap_or_else(|panic| resume_unwind(panic))) })
}
