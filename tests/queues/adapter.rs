use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use steadline::Failure;
use steadline_connectors::broker::Message;
use steadline_connectors::queue::{Delivery, Entry, Error, Inbox, Outbox};

pub struct Jobs { pub client: reqwest::Client, pub url: String, pub lease: Duration }

impl Jobs {
    async fn post<T: DeserializeOwned>(&self, verb: &str, body: impl Serialize) -> Result<T, Failure> {
        let request = self.client.post(format!("{}/{verb}", self.url)).json(&body);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }
}

impl Inbox for Jobs {
    type Connection = ();
    type Receipt = u64;

    async fn connect(&self) -> Result<(), Error> { Ok(()) }
    async fn receive(&self, _: &(), room: usize) -> Result<Vec<Delivery<u64>>, Error> {
        let jobs: Vec<(u64, Message, u32)> = self.post("receive", (room, self.lease)).await?;
        let leased = |(receipt, job, n)| Delivery::new(receipt, job).with_lease(self.lease).with_returns(n);
        Ok(jobs.into_iter().map(leased).collect())
    }
    async fn acknowledge(&self, _: &(), receipts: &[u64]) -> Result<(), Error> {
        Ok(self.post("delete", receipts).await?)
    }
    async fn release(&self, _: &(), receipts: &[u64], delay: Duration) -> Result<(), Error> {
        Ok(self.post("release", (receipts, delay)).await?)
    }
    async fn extend(&self, _: &(), receipts: &[u64]) -> Result<Vec<Option<Duration>>, Error> {
        Ok(self.post("extend", (receipts, self.lease)).await?)
    }
}

impl Outbox for Jobs {
    type Connection = ();
    type Prepared = Message;

    async fn connect(&self) -> Result<(), Error> { Ok(()) }
    fn prepare(&self, message: Message) -> Result<Message, Error> { Ok(message) }
    async fn send(&self, _: &mut (), entries: &mut [Entry<Message>]) -> Result<(), Error> {
        Ok(self.post("send", Vec::from_iter(entries.iter().map(|it| &it.message))).await?)
    }
}
