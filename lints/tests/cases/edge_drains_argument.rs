impl Writer {
    #[edge(idempotent = true)]
    async fn drains(&mut self, rows: &mut Vec<Row>, next: &mut Option<Row>) -> Result<()> {
        let batch: Vec<_> = rows.drain(..).collect(); // fires
        let pending = std::mem::take(&mut self.pending); // fires
        self.db.put(merge(batch, pending)).await?;
        while let Some(row) = self.queue.pop_front() { // fires
            self.db.put(row).await?;
        }
        self.db.put(next.take()).await // fires
    }

    #[edge(idempotent = true)]
    async fn near_misses(&mut self, rows: &mut Vec<Row>, mut own: Vec<Row>) -> Result<()> {
        own.pop();
        rows.iter().take(5);
        self.queue.pop().await?;
        let mut connection = self.connection.take();
        connection.put(rows).await?;
        self.connection = connection;
        rows.drain(..);
        self.lease.take().release().await?;
        Ok(())
    }

    #[edge(idempotent = true, retries = 0)]
    async fn never_retried(&mut self) -> Result<()> {
        self.db.put(self.rows.drain(..)).await
    }

    #[sink]
    async fn not_an_edge(&mut self, row: Row) -> Result<()> {
        self.db.put(self.rows.drain(..), row).await
    }
}

fn take_all(rows: &mut Vec<Row>) -> Vec<Row> {
    std::mem::take(rows)
}

#[edge(idempotent = true)]
async fn through_a_helper(db: &Db, rows: &mut Vec<Row>) -> Result<()> {
    db.put(take_all(rows)).await // fires in the command
}
