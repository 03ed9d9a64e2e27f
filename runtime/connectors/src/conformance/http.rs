//! The protocol of most cloud services.

use super::{Action, Fault, Protocol};

/// HTTP/1.1 for a [`Proxy`](super::Proxy). A request's body must have a `Content-Length`.
#[derive(Debug, Clone)]
pub struct Http {
    /// Whether faults are for the request with this head, which is its first line and its headers.
    pub is_for_rows: fn(&str) -> bool,
    /// The status of a throttle, and any headers after it, such as `"429 Slow\r\nRetry-After: 1"`.
    pub throttle: &'static str,
}

fn head(bytes: &[u8]) -> Option<&str> {
    let end = bytes.windows(4).position(|it| it == b"\r\n\r\n")?;
    Some(str::from_utf8(&bytes[..end + 4]).expect("a request's head is text"))
}

impl Protocol for Http {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        let head = head(bytes)?;
        let mut headers = head.lines().filter_map(|line| line.split_once(':'));
        let body = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        Some(head.len() + body.map_or(0, |(_, it)| it.trim().parse().expect("a length")))
    }

    fn meet(&mut self, request: &[u8], fault: Fault) -> Action {
        let status = match fault {
            _ if !head(request).is_some_and(self.is_for_rows) => return Action::Pass,
            Fault::LostReply => return Action::LoseReply,
            Fault::Throttle => self.throttle,
            Fault::Outage | Fault::Refusal => "503 Service Unavailable",
        };
        Action::Answer(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").into())
    }
}
