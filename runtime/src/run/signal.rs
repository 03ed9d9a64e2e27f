//! The signals with which a process is asked to end.

use std::future::pending;
use std::io;

/// Completes on Ctrl-C or, on Unix, on the SIGTERM that a service manager or a container runtime sends.
///
/// ```no_run
/// # async fn work(job: steadline::Job) -> Result<(), steadline::RunError> {
/// let grace = std::time::Duration::from_secs(20);
/// let report = job.run_until(steadline::stop_signal(), grace).await?;
/// # Ok(())
/// # }
/// ```
///
/// Once it has been polled, these signals no longer end the process by themselves.
///
/// # Panics
///
/// If tokio's runtime was built without its I/O driver.
pub async fn stop_signal() {
    if let Err(error) = either().await {
        tracing::warn!(%error, "cannot listen for signals, so one will end the process at once");
        pending().await
    }
}

#[cfg(unix)]
async fn either() -> io::Result<()> {
    use std::task::Poll;

    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    std::future::poll_fn(|cx| match terminate.poll_recv(cx) {
        Poll::Pending => interrupt.poll_recv(cx),
        ready => ready,
    })
    .await;
    Ok(())
}

#[cfg(not(unix))]
use tokio::signal::ctrl_c as either;
