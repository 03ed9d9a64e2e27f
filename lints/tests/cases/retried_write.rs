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
