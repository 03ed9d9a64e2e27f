const ADD: &str = "insert into ledger (id) values ($1)";

#[transform]
async fn posts(order: &Order, http: &reqwest::Client) -> Result<Response> {
    http.post(URL).json(order).send().await // fires
}

#[transform(item_retry = off, node_restart = 3)]
async fn restarted(order: &Order, http: &Client) -> Result<Response> {
    http.request(Method::PATCH, URL).send().await // fires in the command
}

#[transform]
async fn inserts(order: &Order, db: &PgPool) -> Result<Done> {
    let sql = "INSERT
               INTO ledger (id) VALUES ($1)";
    sqlx::query(sql).bind(order.id).execute(db).await // fires
}

#[transform]
async fn from_a_constant(order: &Order, db: &tokio_postgres::Client) -> Result<u64> {
    db.execute(ADD, &[&order.id]).await // fires in the command
}

struct Billing {
    http: reqwest::Client,
    safe: steadline_connectors::http::Client,
}

impl Billing {
    #[transform]
    async fn through_a_helper(&self, order: &Order) -> Result<Response> {
        self.charge(order).await // fires in the command
    }

    async fn charge(&self, order: &Order) -> Result<Response> {
        self.http.post(URL).json(order).send().await
    }

    #[edge(idempotent = false)]
    async fn execute(&self, sql: &str) -> Result<Response> {
        self.http.post(URL).body(sql).send().await
    }

    #[transform]
    async fn near_misses(&self, order: &Order, http: &reqwest::Client, db: &Db) -> Result<()> {
        self.execute("INSERT INTO ledger VALUES (1)").await?;
        self.safe.post(URL).json(order).send().await?;
        http.put(URL).json(order).send().await?;
        http.post(URL).header("Idempotency-Key", order.key()).send().await?;
        let unsent = http.post(URL).build()?;
        sqlx::query("INSERT INTO ledger VALUES (1) ON CONFLICT DO NOTHING").execute(db).await?;
        db.commit(|tx| sqlx::query("INSERT INTO ledger VALUES (1)").execute(tx)).await?;
        println!("INSERT INTO ledger failed");
        Ok(())
    }
}

mod with_a_connector {
    use steadline_connectors::http::Client;

    #[transform]
    async fn posts(order: &Order, http: &Client) -> Result<Response> {
        http.post(URL).json(order).send().await
    }
}

#[transform(idempotent = true)]
async fn declared(query: &Query, http: &reqwest::Client) -> Result<Response> {
    http.post(SEARCH).json(query).send().await
}

#[transform(item_retry = 0)]
async fn never_retried(order: &Order, http: &reqwest::Client) -> Result<Response> {
    http.post(URL).json(order).send().await
}

#[sink]
async fn in_a_sink(order: &Order, http: &reqwest::Client) -> Result<()> {
    http.post(URL).json(order).send().await.map(drop)
}

#[transform]
async fn adds(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("UPDATE stock s SET left = s.left - $1 WHERE id = $2 AND left >= $1").execute(db).await // fires
}

#[transform]
async fn adds_on_conflict(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("INSERT INTO hits VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = hits.n + 1").execute(db).await // fires
}

#[transform]
async fn sets(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("UPDATE stock SET left = $1 WHERE id = $2").execute(db).await
}

#[transform]
async fn compares_versions(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("UPDATE stock SET left = left - 1, version = version + 1 WHERE version = $1").execute(db).await
}

#[transform]
async fn changes_state(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("UPDATE jobs SET runs = runs + 1, state = 'done' WHERE state = 'new'").execute(db).await
}

#[transform]
async fn replaces(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("DELETE FROM lines WHERE id = $1").execute(db).await?;
    sqlx::query("INSERT INTO lines VALUES ($1)").execute(db).await
}

#[transform]
async fn claims_first(id: Id, db: &sqlx::PgPool) -> Result<()> {
    let claim = sqlx::query("INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING").execute(db).await?;
    if claim.rows_affected() == 0 {
        return Ok(());
    }
    sqlx::query("UPDATE stock SET left = left - 1").execute(db).await
}

#[transform]
async fn counts(id: Id, pool: &deadpool_redis::Pool) -> Result<()> {
    let mut redis = pool.get().await?;
    redis.incr(id, 1).await // fires
}

#[transform]
async fn pushes(id: Id, pool: &deadpool_redis::Pool) -> Result<()> {
    redis::cmd("LPUSH").arg(id).query_async(&mut pool.get().await?).await // fires
}

#[transform]
async fn caches(id: Id, pool: &deadpool_redis::Pool) -> Result<()> {
    pool.get().await?.set_ex(id, 1, 60).await
}

#[transform]
async fn publishes(id: Id, sns: &aws_sdk_sns::Client, rows: &mongodb::Collection<Row>, conn: &mut AsyncPgConnection) -> Result<()> {
    sns.publish().message(id).send().await // fires
}

#[transform]
async fn deduplicates(id: Id, sns: &aws_sdk_sns::Client, rows: &mongodb::Collection<Row>, conn: &mut AsyncPgConnection) -> Result<()> {
    sns.publish().message(id).message_deduplication_id(id).send().await
}

#[transform]
async fn increments_a_field(id: Id, sns: &aws_sdk_sns::Client, rows: &mongodb::Collection<Row>, conn: &mut AsyncPgConnection) -> Result<()> {
    rows.update_one(doc! { "_id": id }, doc! { "$inc": { "n": 1 } }).await // fires
}

#[transform]
async fn sets_a_field(id: Id, sns: &aws_sdk_sns::Client, rows: &mongodb::Collection<Row>, conn: &mut AsyncPgConnection) -> Result<()> {
    rows.update_one(doc! { "_id": id }, doc! { "$set": { "n": 1 } }).await
}

#[transform]
async fn diesel_inserts(id: Id, sns: &aws_sdk_sns::Client, rows: &mongodb::Collection<Row>, conn: &mut AsyncPgConnection) -> Result<()> {
    diesel::insert_into(rows::table).values(id).execute(conn).await // fires
}

#[transform]
async fn diesel_upserts(id: Id, sns: &aws_sdk_sns::Client, rows: &mongodb::Collection<Row>, conn: &mut AsyncPgConnection) -> Result<()> {
    diesel::insert_into(rows::table).values(id).on_conflict_do_nothing().execute(conn).await
}

#[transform]
async fn builds_in_steps(id: Id, http: &reqwest::Client, #[context] cx: &Context) -> Result<()> {
    let request = http.post(URL); // fires
    request.json(id).send().await
}

#[transform]
async fn keys_in_steps(id: Id, http: &reqwest::Client, #[context] cx: &Context) -> Result<()> {
    let mut request = http.post(URL);
    request = request.header("X-Dedupe", id);
    request.send().await
}

#[transform]
async fn keys_the_body(id: Id, http: &reqwest::Client, #[context] cx: &Context) -> Result<()> {
    http.post(URL).json(&json!({ "reference": cx.key() })).send().await
}

#[transform]
async fn asks(id: Id, http: &reqwest::Client, #[context] cx: &Context) -> Result<()> {
    http.post(format!("{BASE}/v1/embeddings")).json(id).send().await
}

#[transform]
async fn mutates(id: Id, http: &reqwest::Client, #[context] cx: &Context) -> Result<()> {
    http.post(GRAPHQL).json(&json!({ "query": "mutation { close }" })).send().await // fires
}

#[edge(idempotent = true)]
async fn vouches_in_vain(id: Id, redis: &mut redis::aio::ConnectionManager) -> Result<()> {
    redis.hincr(id, "sum", 1).await // fires
}

async fn patiently<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..3 {
        if let Ok(value) = call().await {
            return Ok(value);
        }
    }
    call().await
}

#[sink]
async fn under_other_retries(id: Id, http: &reqwest::Client, reads: &ReadPolicy) -> Result<()> {
    (|| async { http.post(URL).send().await }).retry(backoff()).await?; // fires
    (|| http.post(URL).send()).retry(backoff()).when(|error| error.is_connect()).await?;
    (|| http.put(URL).send()).retry(backoff()).await?;
    patiently(|| http.post(URL).send()).await?; // fires in the command
    reads.call(|| http.post(URL).send()).await // fires
}

trait Ledger {
    async fn add(&self, order: &Order) -> Result<Response>;
}

impl Ledger for Billing {
    async fn add(&self, order: &Order) -> Result<Response> {
        self.charge(order).await
    }
}

#[cfg(test)]
impl Ledger for Fake {
    async fn add(&self, order: &Order) -> Result<Response> {}
}

#[transform]
async fn through_a_trait<L>(order: &Order, ledger: &Arc<L>) -> Result<Response>
where
    L: Send + Ledger,
{
    ledger.add(order).await // fires in the command
}

#[transform]
async fn adds_to_null(id: Id, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("UPDATE users SET at = now(), points = COALESCE(points, 0) + $1").execute(db).await // fires
}

#[transform]
async fn expects_the_duplicate(id: Id, db: &sqlx::PgPool) -> Result<()> {
    match sqlx::query("INSERT INTO seen VALUES ($1)").execute(db).await {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(()),
        other => other,
    }
}

#[edge(idempotent = true)]
async fn pays(id: Id, http: &reqwest::Client) -> Result<()> {
    http.post("https://bank/v1/refunds").send().await // fires
}

fn never_sent(error: &reqwest::Error) -> bool {
    error.is_connect()
}

#[sink]
async fn by_a_named_test(id: Id, http: &reqwest::Client) -> Result<()> {
    (|| http.post(URL).send()).retry(backoff()).when(never_sent).await
}

impl Billing {
    const LOG: &str = "-- one row for each try
        WITH new AS (SELECT 1) INSERT INTO log SELECT * FROM new";

    fn start(&self, method: Method, path: &str) -> reqwest::RequestBuilder {}

    async fn ask(&self, path: &str) -> Result<Response> {
        self.http.post(path).send().await
    }

    #[transform]
    async fn logs(&self, id: Id, db: &sqlx::PgPool) -> Result<()> {
        sqlx::query(Self::LOG).execute(db).await // fires in the command
    }

    #[transform]
    async fn finishes_a_request(&self, id: Id) -> Result<Response> {
        self.start(Method::POST, "/orders").send().await // fires in the command
    }

    #[transform]
    async fn only_asks(&self, id: Id) -> Result<Response> {
        self.ask("/v2/search").await
    }
}

static SHARED: LazyLock<reqwest::Client> = LazyLock::new(reqwest::Client::new);

#[transform]
async fn fetch_through_a_static(bill: &Bill) -> Result<()> {
    SHARED.post("https://bank/charges").json(bill).send().await // fires in the command
}

#[transform]
async fn on_a_marked_connection(bill: &Bill, client: &redis::Client) -> Result<()> {
    let mut connection = client.get_multiplexed_async_connection().await.transient()?;
    connection.rpop("vouchers", None).await // fires
}

async fn is_news(db: &mut sqlx::PgConnection, id: Id) -> Result<bool> {
    let claim = sqlx::query("INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING").bind(id);
    Ok(claim.execute(db).await?.rows_affected() == 1)
}

async fn add_one(db: &mut sqlx::PgConnection) -> Result<()> {
    sqlx::query("UPDATE totals SET count = count + 1").execute(db).await
}

#[transform]
async fn claims_in_a_helper(id: Id, db: &mut sqlx::PgConnection) -> Result<()> {
    if is_news(db, id).await? {
        add_one(db).await?;
    }
    Ok(())
}

#[transform]
async fn more_that_can_be_repeated(bill: &Bill, db: &sqlx::PgPool, http: &reqwest::Client, redis: &mut redis::aio::ConnectionManager) -> Result<()> {
    sqlx::query("UPDATE bills SET cents = (SELECT sum(lines.cents * lines.count) FROM lines)").execute(db).await?;
    http.post("https://maps/v1/places:searchText").json(bill).send().await?;
    redis::pipe().atomic().del(bill.id).rpush(bill.id, bill.lines).query_async(redis).await
}

#[transform]
async fn expects_a_conflict(bill: &Bill, http: &reqwest::Client) -> Result<bool> {
    Ok(http.post("https://shop/orders").json(bill).send().await?.status() != StatusCode::CONFLICT)
}

const DEBIT: &str = concat!("UPDATE accounts ", "SET cents = cents - $1");

#[transform]
async fn in_pieces(bill: &Bill, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query(AssertSqlSafe(DEBIT)).execute(db).await // fires in the command
}

#[transform]
async fn toggles(bill: &Bill, db: &sqlx::PgPool) -> Result<()> {
    sqlx::query("UPDATE bills SET flags = flags | 4, note = jsonb_set(note, '{a-b}', note->'c')").execute(db).await?;
    sqlx::query("UPDATE bills SET open = NOT open").execute(db).await // fires
}

#[transform]
async fn marks_what_it_applies(bill: &Bill, db: &mut sqlx::PgConnection) -> Result<()> {
    if !sqlx::query_scalar("SELECT paid FROM bills FOR UPDATE").fetch_one(db).await? {
        sqlx::query("UPDATE accounts SET cents = cents - $1").execute(db).await?;
        sqlx::query("UPDATE bills SET paid = true").execute(db).await?;
    }
    Ok(())
}

#[sink]
async fn under_our_own_retries(bill: &Bill, reads: &steadline::ReadPolicy, db: &steadline_connectors::postgres::Postgres, http: &reqwest::Client) -> Result<()> {
    reads.call(|| add_one(connection)).await?; // fires in the command
    db.commit(async |tx| tx.execute("UPDATE totals SET count = count + 1", &[]).await).await?;
    db.commit(async |_| http.post(URL).send().await).await // fires
}
