//! One connection, with one channel on it.

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{ConfirmSelectOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, Event, ExchangeKind};
use steadline::Verdict;
use tokio::net::lookup_host;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::error::{ACCESS_REFUSED, Judged, PRECONDITION_FAILED, connecting};
use super::transport;
use crate::Error;

pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Server {
    pub(super) uri: AMQPUri,
    pub(super) tls: Option<TlsConnector>,
    pub(super) connect_timeout: Duration,
}

pub struct Link {
    pub(super) channel: Channel,
    /// A polite close would wait behind what is unanswered, and let it through long after it was
    /// given up on. So while this is set, dropping the link shuts its socket.
    pub(super) awaits_answers: bool,
    connection: Connection,
    socket: TcpStream,
    _watcher: JoinSet<()>,
}

impl Link {
    /// Tries each of the host's addresses.
    pub(super) async fn open(server: &Server) -> Result<Self, Error> {
        let authority = &server.uri.authority;
        let addresses = lookup_host((authority.host.as_str(), authority.port)).await;
        let mut last = Error::new(Verdict::Refused, "the broker's name has no address");
        for address in addresses.map_err(connecting)? {
            match Self::open_at(server, address).await {
                Err(error) if error.verdict() != Verdict::Fatal => last = error,
                opened => return opened,
            }
        }
        Err(last)
    }

    async fn open_at(server: &Server, address: SocketAddr) -> Result<Self, Error> {
        let open = async {
            let (uri, tls) = (&server.uri, server.tls.as_ref());
            let (connection, socket) = transport::connect(uri, address, tls).await?;
            let mut _watcher = JoinSet::new();
            _watcher.spawn(report_blocks(connection.events_listener()));
            Ok(Self {
                channel: connection.create_channel().await.judged()?,
                awaits_answers: false,
                connection,
                socket,
                _watcher,
            })
        };
        let limit = server.connect_timeout;
        timeout(limit, open).await.unwrap_or_else(|_| {
            let words = format!("no connection to the broker was ready within {limit:?}");
            Err(Error::new(Verdict::Refused, words))
        })
    }

    pub(super) fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }

    pub(super) async fn another_channel(&self) -> Result<Channel, Error> {
        self.connection.create_channel().await.judged()
    }

    /// Has the broker confirm what is published.
    pub(super) async fn confirming(self) -> Result<Self, Error> {
        let confirms = self.channel.confirm_select(ConfirmSelectOptions::default());
        confirms.await.judged().map(|()| self)
    }

    /// Fails if the queue is known to be missing.
    pub(super) async fn expect_queue(self, name: &ShortString) -> Result<Self, Error> {
        let found = self.find_queue(name).await;
        self.expect(found).await
    }

    /// Fails if the exchange is known to be missing.
    pub(super) async fn expect_exchange(self, name: &ShortString) -> Result<Self, Error> {
        let found = self.find_exchange(name).await;
        self.expect(found).await
    }

    /// Some brokers let a user consume and publish, but not ask. The first use then shows the answer.
    async fn expect(mut self, found: Result<(), Error>) -> Result<Self, Error> {
        match found {
            Err(error) if error.reply_code() == Some(ACCESS_REFUSED) => {
                self.channel = self.another_channel().await?;
            }
            found => found?,
        }
        Ok(self)
    }

    /// If the queue is missing, the broker closes the channel.
    pub(super) async fn find_queue(&self, name: &ShortString) -> Result<(), Error> {
        let passive = QueueDeclareOptions {
            passive: true,
            ..QueueDeclareOptions::default()
        };
        let found = (self.channel).queue_declare(name.clone(), passive, FieldTable::default());
        found.await.judged().map(drop)
    }

    /// Whether the user may publish straight to a queue. The message that asks is rolled back.
    pub(super) async fn may_publish(&self, queue: &ShortString) -> Result<bool, Error> {
        let channel = self.another_channel().await?;
        channel.tx_select().await.judged()?;
        let (options, properties) = Default::default();
        let sent = channel.basic_publish("".into(), queue.clone(), options, &[], properties);
        sent.await.judged()?;
        let undone = channel.tx_rollback().await.judged();
        match undone {
            // The refusal closes the channel, and can do so before the rollback is asked for.
            Err(_) if self.connection.status().connected() => Ok(false),
            undone => undone.map(|()| true),
        }
    }

    /// AMQP cannot ask for a queue's type, but the broker names it as it refuses a stream's argument.
    pub(super) async fn is_quorum(&self, queue: &ShortString) -> Result<bool, Error> {
        let (channel, mut arguments) = (self.another_channel().await?, FieldTable::default());
        arguments.insert(
            "x-stream-offset".into(),
            AMQPValue::LongString("next".into()),
        );
        let consumer =
            channel.basic_consume(queue.clone(), "".into(), Default::default(), arguments);
        match consumer.await.judged() {
            Err(error) if error.reply_code() == Some(PRECONDITION_FAILED) => {
                Ok(error.to_string().ends_with("rabbit_quorum_queue"))
            }
            consumer => consumer.map(|_| false),
        }
    }

    async fn find_exchange(&self, name: &ShortString) -> Result<(), Error> {
        let passive = ExchangeDeclareOptions {
            passive: true,
            ..ExchangeDeclareOptions::default()
        };
        let (any_kind, arguments) = (ExchangeKind::Direct, FieldTable::default());
        let found = (self.channel).exchange_declare(name.clone(), any_kind, passive, arguments);
        found.await.judged()
    }

    /// The broker takes back whatever has not been acknowledged, whether or not this gets through.
    pub(super) async fn close(mut self) {
        let close = async {
            // The channel goes first, since its answer shows that its acknowledgements were read.
            let _ = self.channel.close(REPLY_SUCCESS, "OK".into()).await;
            self.connection.close(REPLY_SUCCESS, "OK".into()).await
        };
        self.awaits_answers = true;
        if !self.is_blocked() && timeout(CLOSE_TIMEOUT, close).await.is_ok() {
            self.awaits_answers = false;
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.awaits_answers {
            let _ = self.socket.shutdown(Shutdown::Both);
        }
    }
}

async fn report_blocks(events: impl StreamExt<Item = Event>) {
    let mut events = pin!(events);
    while let Some(event) = events.next().await {
        if let Event::ConnectionBlocked(reason) = event {
            tracing::warn!(%reason, "RabbitMQ takes no more messages for now");
        }
    }
}
