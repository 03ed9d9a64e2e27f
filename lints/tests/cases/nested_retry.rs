#[transform]
async fn libraries(id: Id, api: &Api) -> Result<Page> {
    (|| api.get(id)).retry(backoff()).await?; // fires
    fetch.retry(&ExponentialBuilder::default()).await?; // fires
    Retry::spawn(strategy, || api.get(id)).await?; // fires
    backoff::future::retry(policy, || api.get(id)).await?; // fires
    tryhard::retry_fn(|| api.get(id)).retries(2).await?; // fires
    let layer = RetryTransientMiddleware::new_with_policy(policy); // fires
    patiently(api, id).await // fires in the command
}

async fn patiently(api: &Api, id: Id) -> Result<Page> {
    (|| api.get(id)).retry(backoff()).await
}

#[edge(idempotent = true)]
async fn loops(id: Id, api: &Api) -> Result<Page> {
    for _ in 0..3 { // fires
        if let Ok(page) = api.get(id).await {
            return Ok(page);
        }
    }
    while api.get(id).await.is_err() { // fires
        sleep(PAUSE).await;
    }
    let mut attempts = 0;
    loop { // fires
        let result = api.get(id).await;
        match result {
            Ok(page) => break Ok(page),
            Err(error) if attempts == 3 => return Err(error),
            Err(_) => attempts += 1,
        }
    }
}

#[transform]
async fn near_misses(id: Id, api: &Api) -> Result<Page> {
    loops(id, api).await?;
    api.job(id).retry(Priority::High).await?;
    (|| api.get(id)).retry(ExponentialBuilder::new().with_max_times(0)).await?;
    for mirror in MIRRORS {
        match mirror.get(id).await {
            Ok(page) => return Ok(page),
            Err(_) => sleep(PAUSE).await,
        }
    }
    for port in 8000..8010 {
        if let Ok(page) = api.get(port).await {
            return Ok(page);
        }
    }
    loop {
        match api.status(id).await {
            Ok(Done(page)) => return Ok(page),
            Ok(Running) => sleep(PAUSE).await,
            Err(error) => return Err(error),
        }
    }
    loop {
        match counter.compare_exchange(1, 2) {
            Ok(_) => break,
            Err(_) => sleep(PAUSE).await,
        }
    }
}

#[transform(item_retry = off)]
async fn one_layer(id: Id, api: &Api) -> Result<Page> {
    patiently(api, id).await
}

#[sink]
async fn no_item_retry(id: Id, api: &Api) -> Result<()> {
    (|| api.put(id)).retry(backoff()).await
}

mod passed_in {
    use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};

    fn patient() -> ClientWithMiddleware {
        let retries = reqwest_retry::RetryTransientMiddleware::new_with_policy(policy());
        ClientBuilder::new(plain()).with(retries).build()
    }

    #[transform]
    async fn page(id: Id, http: &ClientWithMiddleware) -> Result<Response> {
        http.get(id).send().await
    }

    #[transform]
    async fn traced(id: Id, http: &ClientWithMiddleware) -> Result<Response> {
        http.get(id).send().await
    }

    fn main() {
        let http = patient();
        run(page(http)); // fires in the command
        run(traced(ClientBuilder::new(plain()).with(Tracing).build()));
    }
}

#[sink]
async fn around_an_edge(id: Id, api: &Api) -> Result<()> {
    (|| loops(id, api)).retry(backoff()).await // fires in the command
}

#[transform]
async fn by_status(id: Id, http: &reqwest::Client) -> Result<Response> {
    for attempt in 0..3 { // fires
        let reply = http.get(id).send().await?;
        if reply.status().is_server_error() {
            continue;
        }
        return Ok(reply);
    }
}

#[transform]
async fn leaves_when_done(id: Id, http: &reqwest::Client) -> Result<Page> {
    loop { // fires
        let reply = http.get(id).send().await;
        if reply.is_ok() || attempts == 3 {
            break;
        }
        sleep(WAIT).await;
    }
    loop { // fires
        match http.get(id).send().await {
            Err(error) if error.is_timeout() => sleep(WAIT).await,
            other => return other,
        }
    }
}

#[sink]
async fn around_our_client(id: Id, http: &steadline_connectors::http::Client) -> Result<()> {
    (|| http.put(id).send()).retry(ExponentialBuilder::default()).await // fires
}

#[transform]
async fn until_the_status_is_good(id: Id, http: &reqwest::Client) -> Result<Page> {
    for _ in 0..4 { // fires
        let reply = http.get(id).send().await?;
        if reply.status().is_success() {
            return reply.json().await;
        }
    }
}

#[transform]
async fn polls(id: Id, http: &reqwest::Client) -> Result<Page> {
    for _ in 0..4 {
        let reply = http.get(id).send().await?.error_for_status()?;
        if reply.status() == StatusCode::OK {
            return reply.json().await;
        }
    }
}
