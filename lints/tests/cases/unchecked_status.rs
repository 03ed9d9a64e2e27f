use reqwest::{Client, Response};

#[sink]
async fn ignores(row: &Row, http: &Client) -> Result<()> {
    http.put(URL).json(row).send().await.context("put")?; // fires
    let reply = http.put(URL).json(row).send().await?; // fires
    debug!("stored: {}", reply.status());
    let page = reqwest::get(URL).await?.text().await?; // fires
    let page: Page = http.get(URL).send().await?.json().await?; // fires
    match http.delete(URL).send().await { // fires
        Ok(_) => {}
        Err(error) => return Err(error.into()),
    }
    raw(http).await?; // fires in the command
    forgets(http).await?; // fires in the command
    let request = http.put(URL);
    request.send().await.map(|_| ()) // fires
}

async fn raw(http: &Client) -> Result<Response> {
    Ok(http.put(URL).send().await?)
}

async fn checked(http: &Client) -> Result<Response> {
    raw(http).await?.error_for_status()
}

async fn forgets(http: &Client) -> Result<()> {
    http.put(URL).send().await?;
    Ok(())
}

#[sink]
async fn near_misses(row: &Row, http: &Client, ours: &steadline_connectors::http::Client) -> Result<()> {
    http.put(URL).send().await?.error_for_status()?;
    let reply = http.put(URL).send().await?;
    let status = reply.status();
    ensure!(status.is_success(), reply.text().await?);
    match http.put(URL).send().await?.status() {
        StatusCode::OK => {}
        _ => return Err(Refused),
    }
    expect_success(http.put(URL).send().await?)?;
    let answer: Answer = http.put(URL).send().await?.json().await?;
    ensure!(answer.ok);
    let _ = http.post(METRICS).send().await;
    checked(http).await?;
    raw(http).await?.error_for_status_ref()?;
    ours.put(URL).send().await?;
    ureq::put(URL).send(row)?;
    Ok(())
}

#[transform]
async fn tests_one_status(id: Id, http: &reqwest::Client) -> Result<Option<String>> {
    let reply = http.get(id).send().await?; // fires
    if reply.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    Ok(Some(reply.text().await?))
}

#[sink]
async fn other_clients(row: &Row, search: &elasticsearch::Elasticsearch) -> Result<()> {
    search.index(PARTS).body(row).send().await?; // fires
    search.index(PARTS).body(row).send().await?.error_for_status_code()?;
    tokio::process::Command::new("rsync").status().await?; // fires
    let output = tokio::process::Command::new("convert").output().await?; // fires
    keep(output.stdout);
    let output = tokio::process::Command::new("convert").output().await?;
    ensure!(output.status.success());
    Ok(())
}

#[sink]
async fn in_closures(rows: &[Row], http: &reqwest::Client, reads: &ReadPolicy) -> Result<()> {
    reads.call(|| http.put(URL).send()).await?; // fires
    reads.call(|| http.put(URL).send()).await?.error_for_status()?;
    try_join_all(rows.iter().map(|row| http.put(URL).json(row).send())).await?; // fires
    Ok(())
}
