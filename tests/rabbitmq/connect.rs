//! Settings, TLS, authentication, and what errors and events give away.

use std::error::Error as _;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, iter};

use lapin::uri::AMQPScheme;
use steadline::{Pipeline, RunError, Verdict};
use steadline_connectors::broker::{Encoder, Message};
use steadline_connectors::rabbitmq::{Builder, Error, RabbitMq, Resilience};
use tokio::net::TcpListener;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::{self, Broker, control, id, unique_name, until};

async fn send(builder: Builder, queue: &str) -> Result<(), RunError> {
    let sink = builder.build().unwrap().queue(queue).sink::<u64>();
    sink.call(vec![1]).await
}

fn few_opens() -> Resilience {
    Resilience::default().opens(|preset| preset.retries(3))
}

#[test]
fn a_setting_that_cannot_work_is_refused_by_name() {
    let [plain, tls] = ["amqp", "amqps"].map(|it| move || RabbitMq::builder(&format!("{it}://h")));
    let no_time = Resilience::default().sink(|preset| preset.timeout(Duration::ZERO));
    for (builder, words) in [
        (RabbitMq::builder("http://u:hunter2@h"), "URL is not valid"),
        (RabbitMq::builder("amqp://u:hunter2/@h"), "percent-encoded"),
        (
            RabbitMq::builder("amqp://h?connection_timeout=5"),
            "`connect_timeout`",
        ),
        (plain().root_certificates("x"), "amqps://"),
        (plain().connect_timeout(Duration::ZERO), "`connect_timeout`"),
        (plain().resilience(no_time), "timeout"),
        (tls().root_certificates("hunter2"), "`root_certificates`"),
        (
            tls().client_certificate("x", "hunter2"),
            "`client_certificate`",
        ),
    ] {
        let error = builder.build().unwrap_err();
        assert_says(&error, words);
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn a_bad_name_or_prefetch_fails_the_run_before_it_connects() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mq = RabbitMq::new(&format!("amqp://{}", listener.local_addr().unwrap())).unwrap();
    for (queue, words) in [
        (mq.queue("q").prefetch(0), "`prefetch`"),
        (mq.queue("q").max_deliveries(19), "`max_deliveries`"),
        (mq.queue("").prefetch(1), "1 to 255 bytes"),
        (mq.queue(&"q".repeat(256)).prefetch(1), "1 to 255 bytes"),
    ] {
        let error = Pipeline::new(queue.source::<u64>())
            .collect()
            .await
            .unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        assert_says(&error, words);
    }
    let sink = mq.exchange("x").routing_key("\0").sink::<u64>();
    assert_says(&sink.call(vec![1]).await.unwrap_err(), "routing key");
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn each_attempt_at_a_server_that_never_answers_ends_at_the_connect_timeout() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("amqp://{}", listener.local_addr().unwrap());
    let hasty = RabbitMq::builder(&url).connect_timeout(Duration::from_millis(50));
    let hasty = hasty.resilience(few_opens());
    let error = hasty.build().unwrap().declare_queue("q").await.unwrap_err();

    assert_eq!((error.verdict(), error.attempts()), (Verdict::Exhausted, 4));
    assert_says(&error, "within 50ms");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn what_a_repeat_cannot_change_is_tried_once() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let missing = unique_name();
    let errors = [
        send(proxy.builder(None), &missing).await,
        proxy.mq().exchange(&missing).sink().call(vec![1_u64]).await,
        (Store::new().consume(proxy.mq().queue(&missing)).end().await).map(drop),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert_eq!(
            error.downcast_ref::<Error>().unwrap().reply_code(),
            Some(404)
        );
        assert_says(&error, &missing);
    }
    assert_eq!(proxy.connections(), 3);

    let [mut password, mut vhost] = [server::uri(), server::uri()];
    password.authority.userinfo.password.push('x');
    vhost.vhost = missing;
    for (uri, code) in [(password, 403), (vhost, 530)] {
        let mq = RabbitMq::new(&uri.to_string()).unwrap();
        let error = mq.declare_queue("q").await.unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), (Verdict::Fatal, 1));
        assert_eq!(error.reply_code(), Some(code));
        assert_eq!(error.code(), Some(&*code.to_string()));
    }
    drop(broker);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn declaring_creates_a_queue_and_leaves_one_that_exists_alone() {
    let broker = Broker::shared().await;
    let mq = RabbitMq::new(&(server::variable("AMQP_URL") + "/")).unwrap();
    for queue in [unique_name(), broker.short_queue(5).await] {
        mq.declare_queue(&queue).await.unwrap();
        assert_eq!(broker.counts(&queue).await, (0, 0));
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn tls_checks_the_authority_and_the_name_and_shows_the_clients_certificate() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let file = |name| fs::read(server::home().join(name)).unwrap();
    let to = |host: &str| {
        let mut uri = server::uri();
        (uri.scheme, uri.authority.host) = (AMQPScheme::AMQPS, host.to_owned());
        uri.authority.port += 1;
        RabbitMq::builder(&uri.to_string())
    };
    let trusting = |host| to(host).root_certificates(file("ca.crt"));
    let known = |it: Builder| it.client_certificate(file("server.crt"), file("server.key"));

    let (mq, store) = (known(trusting("localhost")).build().unwrap(), Store::new());
    let sink = mq.queue(&queue).sink::<u64>();
    Pipeline::iter(0..5000).to(sink).run().await.unwrap();
    let run = store.consume(mq.queue(&queue));
    store.until_written(5000).await;
    run.stop().await.unwrap();

    for (builder, words) in [
        (known(to("localhost")), "invalid peer certificate"),
        (known(trusting("127.0.0.1")), "not valid for name"),
    ] {
        let error = send(builder, &queue).await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        assert_says(&error, words);
    }
    send(trusting("localhost").resilience(few_opens()), &queue)
        .await
        .unwrap_err();
    assert_eq!(broker.ready(&queue).await, 0);
}

/// What has been logged, while a test is listening.
static LOG: Mutex<Option<Vec<u8>>> = Mutex::new(None);

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock()
            .unwrap()
            .iter_mut()
            .for_each(|it| it.extend(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn no_password_and_no_part_of_a_message_is_in_any_event_or_error() {
    let (broker, proxy) = (Broker::alone().await, Proxy::new().await);
    // For the whole process, since the client logs from a thread of its own.
    let listening = dynamic_filter_fn(|_, _| LOG.lock().unwrap().is_some());
    let events = tracing_subscriber::fmt::layer().with_writer(|| Log);
    (tracing_subscriber::registry().with(events.with_filter(listening))).init();
    *LOG.lock().unwrap() = Some(Vec::new());

    let mq = proxy.builder(None).resilience(few_opens()).build().unwrap();
    let queue = broker.queue().await;
    let exchange = broker.exchange(&[&queue]).await;
    let private = |key: &str| Message::new("hunter2").with_id("hunter2").with_key(key);
    let publish = |message: Message| {
        let sink = mq.exchange(&exchange).sink_with(Encoder::message());
        sink.call(vec![message.with_header("hunter2", "hunter2")])
    };
    let mut wrong = server::uri();
    wrong.authority.userinfo.password = "hunter2".into();
    broker
        .publish(&queue, [("\"hunter2\"", id("hunter2"))])
        .await;

    let mut errors = vec![
        send(RabbitMq::builder(&wrong.to_string()), &queue).await,
        Store::new().consume(mq.queue(&queue)).end().await.map(drop),
        publish(private("hunter2")).await,
        publish(private(&"hunter2".repeat(50))).await,
    ];
    proxy.script().confirm_only = Some(0);
    errors.push(publish(private("good")).await);
    proxy.set_down(true);
    errors.push(publish(private("good")).await);

    let sink = mq.queue(&queue).sink::<u64>();
    let mut said = format!(
        "{mq:?} {:?} {:?} {sink:?}",
        proxy.builder(None),
        mq.queue(&queue)
    );
    for error in errors.into_iter().map(Result::unwrap_err) {
        said += &format!("{error} {error:?} {}", error.report());
        for cause in iter::successors(error.source(), |&it| it.source()) {
            said += &format!("{cause} {cause:?}");
        }
    }
    let logged = String::from_utf8(LOG.lock().unwrap().take().unwrap()).unwrap();
    assert!(logged.contains("rabbitmq open") && logged.contains("lapin"));
    for secret in ["hunter2", &server::uri().authority.userinfo.password] {
        let mut lines = said.lines().chain(logged.lines());
        assert_eq!(lines.find(|line| line.contains(secret)), None);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_broker_that_is_away_at_the_start_is_waited_for() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::new());
    proxy.set_down(true);
    let reading = to.consume(proxy.mq().queue(&queue));
    let writing = Running::start(Pipeline::iter([7]).to(proxy.mq().queue(&queue).sink::<u64>()));
    until(async || proxy.connections() > 10 || writing.task.is_finished()).await;
    proxy.set_down(false);

    writing.end().await.unwrap();
    to.until_written(1).await;
    reading.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_limit_on_connections_is_waited_out() {
    let (broker, proxy) = (Broker::alone().await, Proxy::new().await);
    let queue = broker.queue().await;
    control(&["set_vhost_limits", r#"{"max-connections": 0}"#]).await;
    let run = Running::start(Pipeline::iter([7]).to(proxy.mq().queue(&queue).sink::<u64>()));
    until(async || proxy.connections() > 1 || run.task.is_finished()).await;
    control(&["clear_vhost_limits"]).await;

    run.end().await.unwrap();
    assert_eq!(broker.numbers(&queue).await, [7]);
}
