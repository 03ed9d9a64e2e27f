#[transform]
fn numbered(row: &Row, mut next: u64) -> u64 { // fires
    next += 1;
    next
}

#[sink]
fn gathers(row: Row, mut rows: Vec<Row>) { // fires
    rows.push(row);
}

#[sink]
fn keeps(row: Row, rows: &mut Vec<Row>) {
    rows.push(row);
}

#[transform]
fn changes_its_item(mut text: String, suffix: String) -> String {
    text.push_str(&suffix);
    text
}

#[transform]
async fn a_handle(id: Id, mut client: RowsClient) -> Result<Row> {
    client.get(id).await
}

#[source]
async fn runs_once(#[output] out: &mut Output<u32>, mut page: u32) -> Result<()> {
    page += 1;
    out.send(page).await
}
