#[derive(Error)]
enum Bare {
    Busy,
    Status(u16),
}

#[derive(Error, Classify)]
enum Judged {
    #[classify(transient)]
    Grpc(tonic::Status),
}

#[transform(circuit_breaker)]
async fn grpc(id: Id, client: &Client) -> Result<Row, tonic::Status> {} // fires in the command

#[edge(idempotent = true)]
async fn kafka(row: &Row, producer: &rdkafka::producer::FutureProducer) -> Result<()> {
    producer.send(record(row), WAIT).await.map_err(|(error, _)| error)?; // fires in the command
    Ok(())
}

#[transform(item_retry = 5)]
async fn own(id: Id, api: &Api) -> Result<Row, Bare> { // fires in the command
    api.get(id).await
}

#[transform(item_retry = 5)]
async fn derived(id: Id, api: &Api) -> Result<Row, Judged> {
    api.get(id).await
}

#[transform(item_retry = 5, classifier = by_code)]
async fn has_a_classifier(id: Id, client: &Client) -> Result<Row, tonic::Status> {}

#[edge(idempotent = true)]
async fn marked(row: &Row, producer: &rdkafka::producer::FutureProducer) -> Result<()> {
    producer.send(record(row), WAIT).await.transient()
}

#[transform]
async fn asks_for_nothing(id: Id, client: &Client) -> Result<Row, tonic::Status> {}

#[transform(item_retry = 5)]
async fn generated(id: Id, mut rows: RowsClient<tonic::transport::Channel>) -> anyhow::Result<Row> {
    Ok(rows.get(id).await?.into_inner()) // fires in the command
}

#[derive(Error)]
enum Mixed {
    RateLimited,
    NoSuchRow,
    Http(#[from] reqwest::Error),
}

#[transform(item_retry = 5)]
async fn says_that_it_will_pass(id: Id, api: &Api) -> Result<Row, Mixed> {
    let reply = api.get(id).await?;
    let row = reply.row.ok_or(Mixed::NoSuchRow)?;
    if reply.is_limited {
        return Err(Mixed::RateLimited); // fires in the command
    }
    Ok(row)
}
