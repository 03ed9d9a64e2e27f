#[sink]
async fn unread(row: &Row, db: &Db) -> Result<()> { // fires
    db.row.flush().await
}

#[sink]
fn only_counts(_: Row, count: &mut u64) {
    *count += 1;
}

#[sink]
fn stub(_row: Row) {}

#[sink]
fn only_in_text(row: Row) { // fires
    println!("row");
}

#[source]
async fn silent(#[output] out: &mut Output<Row>, db: &Db) -> Result<()> { // fires
    db.scan().await
}

#[sink]
fn captured(row: Row) {
    println!("{row:?}");
}

#[sink]
fn captured_in_a_nested_macro(row: Row) {
    log!(target => format!("{row}"));
}

#[sink]
fn in_opaque_tokens(row: Row) {
    tracing::info!(%row, "stored");
}

#[sink]
fn in_a_local_macro(r#type: Row) {
    macro_rules! store { () => { keep(r#type) } }
    store!();
}

#[sink]
fn partly((key, _): (Key, Value), db: &Db) {
    db.put(Entry { key });
}

#[sink]
fn ticks((): (), count: &mut u64) {
    *count += 1;
}

#[sink]
fn unwritten(row: Row) {
    todo!()
}

#[sink]
fn refuses(_row: Row) -> Result<()> {
    Err(Full)
}

#[source]
async fn hands_over(#[output] out: &mut Output<Row>) -> Result<()> {
    read_all(out).await
}

#[transform]
fn counts(_: Row) -> u8 {
    1
}

#[derive(thiserror::Error)]
struct Failure {
    #[source]
    cause: io::Error,
}

#[sink]
async fn on_a_timer(_now: Instant, db: &Db) -> Result<()> {
    db.vacuum().await
}
