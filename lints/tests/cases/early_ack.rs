use lapin::Consumer;

#[source]
async fn after_sending(#[output] out: &mut Output<Row>, consumer: &mut Consumer) -> Result<()> {
    while let Some(delivery) = consumer.next().await {
        let delivery = delivery?;
        out.send(row(&delivery)).await?;
        delivery.ack(OPTIONS).await?; // fires
    }
    Ok(())
}

async fn forget(sqs: &aws_sdk_sqs::Client, message: &Message) -> Result<()> {
    sqs.delete_message().receipt_handle(message.handle()).send().await
}

#[source]
async fn before_sending(#[output] out: &mut Output<Row>, sqs: &aws_sdk_sqs::Client) -> Result<()> {
    for message in sqs.receive_message().send().await?.messages() {
        forget(sqs, message).await?; // fires in the command
        out.send(row(message)).await?;
    }
    Ok(())
}

#[source]
async fn tracked(#[output] out: &mut Output<Row>, consumer: &mut Consumer) -> Result<()> {
    let mut out = out.track(|ackers, _| async { join_all(ackers.iter().map(|it| it.ack(OPTIONS))).await });
    while let Some(delivery) = consumer.try_next().await? {
        out.send_anonymous(row(&delivery), delivery.acker).await?;
    }
    Ok(())
}

#[source]
async fn drops_pings(#[output] out: &mut Output<Delivery>, consumer: &mut Consumer) -> Result<()> {
    while let Some(delivery) = consumer.try_next().await? {
        if delivery.data.is_empty() {
            delivery.ack(OPTIONS).await?;
            continue;
        }
        out.send(delivery).await?;
    }
    Ok(())
}
