#[source]
async fn while_ok(#[output] out: &mut Output<Row>, rows: &mut Rows) -> Result<()> {
    while let Some(Ok(row)) = rows.next().await { // fires
        out.send(row).await?;
    }
    Ok(())
}

#[source]
async fn breaks(#[output] out: &mut Output<Row>, api: &Api, http: &reqwest::Client) -> Result<()> {
    loop {
        let page = match api.page(cursor).await { // fires
            Ok(page) => page,
            Err(error) => {
                warn!(%error, "stopping");
                break;
            }
        };
        let Ok(reply) = http.get(URL).send().await else { return Ok(()) }; // fires
        let rows = api.rows(page).await.unwrap_or_default(); // fires
        if rows.is_empty() {
            break;
        }
        out.send(rows).await?;
    }
    Ok(())
}

#[source]
fn lines(#[output] out: &mut Output<String>, path: &Path) -> Result<()> {
    for line in BufReader::new(File::open(path)?).lines().map_while(Result::ok) { // fires
        out.blocking_send(line)?;
    }
    Ok(())
}

async fn next_page(api: &Api) -> Option<Page> {
    api.page().await.ok()
}

#[source]
async fn through_a_helper(#[output] out: &mut Output<Page>, api: &Api) -> Result<()> {
    while let Some(page) = next_page(api).await { // fires in the command
        out.send(page).await?;
    }
    Ok(())
}

#[source]
async fn near_misses(#[output] out: &mut Output<Row>, rx: &mut Receiver<Row>, file: &mut File, text: &str) -> Result<()> {
    while let Ok(row) = rx.recv().await {
        if out.send(row).await.is_err() {
            break;
        }
    }
    while let Ok(row) = timeout(IDLE, file.next()).await {}
    for number in text.lines().filter_map(|line| line.parse().ok()) {}
    loop {
        match file.read_u32().await {
            Ok(length) => out.send(length).await?,
            Err(error) if error.kind() == UnexpectedEof => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[source]
async fn reconnects(#[output] out: &mut Output<Row>, api: &Api) -> Result<()> {
    loop {
        let mut feed = api.subscribe().await?;
        while let Ok(row) = feed.next_row().await {
            out.send(row).await?;
        }
    }
}

#[source]
async fn by_status(#[output] out: &mut Output<Page>, http: &reqwest::Client) -> Result<()> {
    let start = tokio::fs::read_to_string(CURSOR).await.ok();
    for page in pages(start) {
        let reply = http.get(page).send().await?;
        if reply.status() == StatusCode::NOT_FOUND {
            break;
        }
        if !reply.status().is_success() { // fires
            break;
        }
        out.send(reply.json().await?).await?;
    }
    Ok(())
}

#[source]
fn records(#[output] out: &mut Output<Row>, reader: &mut csv::Reader<File>) -> Result<()> {
    for record in reader.deserialize() { // fires
        let Ok(row) = record else { break };
        out.blocking_send(row)?;
    }
    Ok(())
}

async fn page_or_nothing(api: &Api) -> Vec<Row> {
    match api.page().await {
        Ok(rows) => rows,
        Err(_) => Vec::new(),
    }
}

async fn saved_cursor() -> Option<String> {
    tokio::fs::read_to_string(CURSOR).await.ok()
}

#[source]
async fn empty_pages(#[output] out: &mut Output<Row>, api: &Api) -> Result<()> {
    api.seek(saved_cursor().await).await?;
    out.send(page_or_nothing(api).await).await // fires in the command
}

#[source]
async fn by_other_means(#[output] out: &mut Output<Row>, api: &Api, db: &sqlx::PgPool) -> Result<()> {
    for number in 1..=PAGES {
        let page = match api.page(number).await { // fires
            Ok(page) => page,
            Err(error) => {
                warn!(%error);
                continue;
            }
        };
        out.send(page).await?;
    }
    let mut next = Some(0);
    while let Some(cursor) = next {
        match api.page(cursor).await { // fires
            Ok(page) => next = page.next,
            Err(_) => next = None,
        }
    }
    let rows = sqlx::query(SQL).fetch(db).take_while(|row| ready(row.is_ok())); // fires
    Ok(())
}

#[source]
async fn loses_nothing(#[output] out: &mut Output<Row>, api: &Api, http: &reqwest::Client) -> Result<()> {
    for number in 1..=PAGES {
        if let Err(error) = api.prefetch(number + 1).await {
            debug!(%error);
        }
        let reply = http.get(url(number)).send().await?.error_for_status()?;
        if reply.status() != StatusCode::OK {
            break;
        }
        out.send(reply.json().await?).await?;
    }
    Ok(())
}

fn from_an_iterator(reader: BufReader<File>) -> Pipeline<String> {
    steadline::Pipeline::iter(reader.lines().map_while(Result::ok)) // fires in the command
}

async fn pump(out: &mut Output<Row>, api: &Api) -> Result<()> {
    out.send(api.page(0).await?).await
}

async fn saved_cursor(cache: &Cache) -> Option<Cursor> {
    cache.get("cursor").await.ok()
}

#[source]
async fn only_logs_its_helper(#[output] out: &mut Output<Row>, api: &Api) -> Result<()> {
    if let Err(error) = pump(out, api).await { // fires in the command
        warn!(%error);
    }
    Ok(())
}

#[source]
async fn tests_first(#[output] out: &mut Output<Row>, api: &Api, cache: &Cache) -> Result<()> {
    let cursor = saved_cursor(cache).await;
    loop {
        let page = api.page(cursor).await; // fires
        if page.is_err() {
            break;
        }
        out.send(page.unwrap()).await?;
    }
    if api.log_out().await.is_err() {
        return Ok(());
    }
    Ok(())
}
