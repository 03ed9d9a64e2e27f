//! A cluster with a topic and a group of its own for one test, and a bare client's view of them.

use std::env;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use steadline_connectors::kafka::{Builder, Group, Kafka, Resilience, Topic};

const REAL: &str = "STEADLINE_KAFKA_BROKERS";
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) type Mock = MockCluster<'static, DefaultProducerContext>;

pub(crate) struct Cluster {
    mock: Option<Mock>,
    pub(crate) brokers: String,
    /// The topic's name, and the group's.
    pub(crate) name: String,
    partitions: i32,
}

/// What `STEADLINE_KAFKA_BROKERS` names.
pub(crate) fn real_brokers() -> Option<String> {
    env::var(REAL).ok().filter(|it| !it.is_empty())
}

impl Cluster {
    pub(crate) fn any(partitions: i32) -> Self {
        match real_brokers() {
            Some(brokers) => Self::with(None, brokers, partitions),
            None => Self::mock(1, partitions),
        }
    }

    pub(crate) fn mock(brokers: i32, partitions: i32) -> Self {
        assert!(
            real_brokers().is_none(),
            "this test cannot use the cluster that {REAL} names"
        );
        let mock = MockCluster::new(brokers).unwrap();
        let brokers = mock.bootstrap_servers();
        Self::with(Some(mock), brokers, partitions)
    }

    fn with(mock: Option<Mock>, brokers: String, partitions: i32) -> Self {
        let mut cluster = Self {
            mock,
            brokers,
            name: String::new(),
            partitions,
        };
        cluster.name = cluster.create_topic();
        cluster
    }

    /// Makes a topic with as many partitions as the first.
    pub(crate) fn create_topic(&self) -> String {
        let name = format!("steadline-test-{:016x}", fastrand::u64(..));
        if let Some(mock) = &self.mock {
            mock.create_topic(&name, self.partitions, 1).unwrap();
            return name;
        }
        let admin: AdminClient<_> = self.config().create().unwrap();
        let topic = NewTopic::new(&name, self.partitions, TopicReplication::Fixed(-1));
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE / 2));
        let created = futures::executor::block_on(admin.create_topics([&topic], &options));
        created.unwrap().remove(0).unwrap();
        name
    }

    pub(crate) fn faults(&self) -> &Mock {
        self.mock.as_ref().unwrap()
    }

    pub(crate) fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    /// Settings under which a group notices changes as soon as a broker allows.
    pub(crate) fn builder(&self) -> Builder {
        Kafka::builder(&self.brokers)
            .set("session.timeout.ms", "6000")
            .set("heartbeat.interval.ms", "200")
    }

    pub(crate) fn topic(&self) -> Topic {
        self.topic_with(|it| it)
    }

    pub(crate) fn topic_with(&self, change: impl FnOnce(Builder) -> Builder) -> Topic {
        change(self.builder()).build().unwrap().topic(&self.name)
    }

    pub(crate) fn group(&self) -> Group {
        self.group_with(|it| it)
    }

    pub(crate) fn group_with(&self, change: impl FnOnce(Builder) -> Builder) -> Group {
        self.topic_with(change).group(&self.name)
    }

    /// Writes each number to the partition that is its remainder.
    pub(crate) fn put(&self, numbers: impl IntoIterator<Item = u64>) {
        let partition = |number| (number % self.partitions as u64) as i32;
        self.put_bodies((numbers.into_iter()).map(|it| (partition(it), it.to_string().into())));
    }

    pub(crate) fn put_bodies(&self, bodies: impl IntoIterator<Item = (i32, Vec<u8>)>) {
        let mut config = self.config();
        config
            .set("enable.idempotence", "true")
            .set("compression.type", "zstd");
        if env::var_os("STEADLINE_KAFKA_UNBATCHED").is_some() {
            config.set("batch.num.messages", "1");
        }
        let producer: BaseProducer = config.create().unwrap();
        for (partition, body) in bodies {
            let record = BaseRecord::<(), _>::to(&self.name).partition(partition);
            producer.send(record.payload(&body)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    fn partitions_of(&self, topic: &str, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, self.partitions - 1);
        list.set_all_offsets(offset).unwrap();
        list
    }

    /// A consumer that does not join the group.
    fn observer(&self) -> BaseConsumer {
        let mut config = self.config();
        config
            .set("group.id", &self.name)
            .set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").create().unwrap()
    }

    /// The group's offset for each partition, or 0 where it has none.
    pub(crate) fn committed(&self) -> Vec<i64> {
        let all = self.partitions_of(&self.name, Offset::Invalid);
        let offsets = self.observer().committed_offsets(all, PATIENCE).unwrap();
        let offsets = offsets.elements().into_iter();
        offsets
            .map(|it| it.offset().to_raw().unwrap().max(0))
            .collect()
    }

    pub(crate) fn commit(&self, offset: i64) {
        let all = self.partitions_of(&self.name, Offset::Offset(offset));
        self.observer().commit(&all, CommitMode::Sync).unwrap();
    }

    /// Leaves the group as it is once partitions have been added to a topic that had only one.
    pub(crate) fn commit_first_partition(&self, offset: i64) {
        let mut first = TopicPartitionList::new();
        (first.add_partition_offset(&self.name, 0, Offset::Offset(offset))).unwrap();
        self.observer().commit(&first, CommitMode::Sync).unwrap();
    }

    /// All that a topic holds, in order within each partition.
    pub(crate) fn records(&self, topic: &str) -> Vec<OwnedMessage> {
        let observer = self.observer();
        observer
            .assign(&self.partitions_of(topic, Offset::Beginning))
            .unwrap();
        let (mut records, mut unread) = (Vec::new(), self.partitions);
        while unread > 0 {
            match observer
                .poll(PATIENCE)
                .expect("the topic was not read to its end")
            {
                Ok(record) => records.push(record.detach()),
                Err(KafkaError::PartitionEOF(_)) => unread -= 1,
                Err(error) => panic!("{error}"),
            }
        }
        records
    }

    pub(crate) fn numbers(&self) -> Vec<u64> {
        self.records(&self.name).iter().map(number).collect()
    }
}

pub(crate) fn open_once(builder: Builder, wait: Duration) -> Builder {
    let once = Resilience::default().opens(|preset| preset.retries(0));
    builder.connect_timeout(wait).resilience(once)
}

pub(crate) fn number(record: &OwnedMessage) -> u64 {
    serde_json::from_slice(record.payload().unwrap()).unwrap()
}

pub(crate) fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers
}

#[track_caller]
pub(crate) fn until(mut is_so: impl FnMut() -> bool) -> impl Future<Output = ()> {
    let caller = std::panic::Location::caller();
    async move {
        let waiting = async {
            while !is_so() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let waited = tokio::time::timeout(PATIENCE, waiting).await;
        waited.unwrap_or_else(|_| panic!("what {caller} waits for never came about"));
    }
}

/// Long enough for a source to commit twice, if it had anything to commit.
pub(crate) async fn let_commits_pass() {
    tokio::time::sleep(Duration::from_millis(2500)).await;
}
