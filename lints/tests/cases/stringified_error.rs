enum Plain {
    Http(String),
}

#[derive(Classify)]
enum Judged {
    #[classify(transient)]
    Http(String),
}

#[transform]
async fn flattens(id: Id, api: &Api) -> Result<Page> {
    api.get(id).await.map_err(|e| anyhow!("no page: {e}"))?; // fires
    api.get(id).await.map_err(|e| eyre::eyre!("no page: {:?}", e))?; // fires
    api.get(id).await.map_err(|e| anyhow::Error::msg(e.to_string()))?; // fires
    api.get(id).await.map_err(|e| Plain::Http(e.to_string()))?; // fires in the command
    match api.get(id).await {
        Ok(page) => Ok(page),
        Err(error) => {
            warn!(%error);
            bail!("no page: {error}") // fires
        }
    }
}

#[sink(on_item_failure = skip)]
fn drains_the_input(row: &str) -> Result<()> {
    std::fs::write(PATH, row).map_err(|e| format!("{e}").into()) // fires
}

#[transform]
async fn near_misses(id: Id, api: &Api, tx: &Sender<Id>) -> Result<Page> {
    api.get(id).await.map_err(|e| anyhow!(e))?;
    api.get(id).await.map_err(|e| anyhow!("{e}")).transient()?;
    api.get(id).await.map_err(|e| anyhow!("{e}")).exhausted()?;
    api.get(id).await.map_err(|e| anyhow!("{e}")).mark(verdict)?;
    api.get(id).await.map_err(|e| Judged::Http(e.to_string()))?;
    api.get(id).await.map_err(|e| Failure { text: e.to_string(), source: e })?;
    api.get(id).await.map_err(|e| { warn!("{}", e.to_string()); e })?;
    let for_the_report = api.get(id).await.map_err(|e| e.to_string());
    id.parse::<u32>().map_err(|e| anyhow!("bad id: {e}"))?;
    tx.send(id).await.map_err(|e| anyhow!("{e}"))?;
    match api.get(id).await {
        Ok(page) => Ok(page),
        Err(error) if error.is_timeout() => Err(error.into()),
        Err(error) => bail!("no page: {error}"),
    }
}

#[transform(classifier = by_text)]
async fn has_a_classifier(id: Id, api: &Api) -> Result<Page, String> {
    api.get(id).await.map_err(|e| e.to_string())
}

#[sink]
async fn fails_on_any_error(id: Id, api: &Api) -> Result<()> {
    api.put(id).await.map_err(|e| anyhow!("{e}"))
}

#[transform]
async fn replaces(id: Id, http: &reqwest::Client) -> Result<Page> {
    http.get(id).send().await.map_err(|_| anyhow!("no page"))?; // fires
    http.get(id).send().await.ok().context("no page")?; // fires
    let Ok(reply) = http.get(id).send().await else { bail!("no page") }; // fires
    if !reply.status().is_success() {
        bail!("the server said {}", reply.status()); // fires
    }
    text_only(http).await // fires in the command
}

async fn text_only(http: &reqwest::Client) -> Result<Page> {
    http.get(URL).send().await.map_err(|e| anyhow!("{e}"))
}

#[transform]
async fn judges(id: Id, http: &reqwest::Client) -> Result<Page> {
    text_only(http).await.transient()?;
    let reply = http.get(id).send().await.map_err(|_| Judged::Http(id))?;
    if reply.status() == StatusCode::NOT_FOUND {
        bail!("no such page");
    }
    if !reply.status().is_success() {
        return Err(anyhow!("no page")).mark(Verdict::of_http_status(reply.status()));
    }
    reply.json().await.map_err(|e| anyhow!("not a page: {e}"))
}

impl From<reqwest::Error> for Plain {
    fn from(error: reqwest::Error) -> Self {
        Self::Http(error.to_string()) // fires in the command
    }
}

#[transform]
async fn converts(id: Id) -> Result<Page, Plain> {}

fn describe(error: sqlx::Error) -> anyhow::Error {
    anyhow!("the query failed: {error}")
}

#[transform]
async fn other_forms(id: Id, db: &sqlx::PgPool) -> Result<Row> {
    sqlx::query(SQL).execute(db).await.map_err(describe)?; // fires in the command
    match sqlx::query(SQL).fetch_one(db).await {
        Ok(row) => Ok(row),
        Err(sqlx::Error::RowNotFound) => bail!("no row"),
        Err(error) => bail!("no row: {error}"), // fires
    }
}

#[transform]
async fn more_forms(id: Id, db: &sqlx::PgPool) -> Result<Row> {
    sqlx::query(SQL).execute(db).await.map_err(anyhow::Error::msg)?; // fires
    timeout(WAIT, sqlx::query(SQL).execute(db)).await.map_err(|_| anyhow!("too slow"))?; // fires
    sqlx::query(SQL).execute(db).await.map_err(|e| io::Error::other(e.to_string()))?;
    if let Err(error) = sqlx::query(SQL).execute(db).await {
        bail!("no row: {error}"); // fires
    }
}

enum Aliased {
    Network,
}

type Fallible<T> = Result<T, Aliased>;

impl From<sqlx::Error> for Aliased {
    fn from(_: sqlx::Error) -> Self {
        Self::Network // fires in the command
    }
}

#[transform]
async fn converts_under_an_alias(id: Id) -> Fallible<Page> {}

#[transform]
async fn names_a_throttle(id: Id, http: &reqwest::Client) -> Result<Page> {
    let reply = http.get(id).send().await?;
    match reply.status().as_u16() {
        429 => bail!("slow down"), // fires
        _ => reply.error_for_status()?.json().await,
    }
}

#[transform]
async fn names_an_outage(id: Id, http: &reqwest::Client) -> Result<Page> {
    let reply = http.get(id).send().await?;
    let status = reply.status();
    if status == StatusCode::NOT_FOUND {
        bail!("no such page");
    } else if matches!(status.as_u16(), 500..=599) {
        bail!("the server is down"); // fires
    }
    reply.error_for_status()?.json().await
}

#[transform]
async fn only_lasting_statuses(id: Id, http: &reqwest::Client) -> Result<Page> {
    let reply = http.get(id).send().await?;
    if reply.status().is_server_error() || reply.status() == 429 {
        reply.error_for_status_ref()?;
    }
    ensure!(reply.status().is_success(), "refused");
}

#[transform]
async fn checked_by_our_client(id: Id, http: &steadline_connectors::http::Client) -> Result<Page> {
    ensure!(http.get(id).send().await?.status() == 200, "no content");
}

impl Plain {
    fn new(text: impl Display) -> Self {
        Self::Http(text.to_string())
    }
}

#[transform]
async fn by_its_own_constructor(id: Id, db: &sqlx::PgPool) -> Result<Row> {
    sqlx::query(SQL).execute(db).await.map_err(Plain::new)?; // fires in the command
    sqlx::query(SQL).execute(db).await.map_err(|_| "no row")?; // fires
    sqlx::query(SQL).execute(db).await.or_else(|error| bail!("{error}"))?; // fires
    timeout(WAIT, solving).await.map_err(|_| anyhow!("too hard"))
}
