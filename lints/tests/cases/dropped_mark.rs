#[edge(idempotent = true)]
async fn get(id: Id) -> Result<Page, Fault> {}

impl From<steadline::EdgeError<Fault>> for Fault {
    fn from(error: steadline::EdgeError<Fault>) -> Self {
        error.into_inner().unwrap_or(Fault::Slow) // fires in the command
    }
}

#[transform]
async fn unwraps(id: Id) -> Result<Page, Fault> {
    get(id).await.map_err(|error| error.into_inner().unwrap())?; // fires in the command
    match get(id).await {
        Ok(page) => Ok(page.into_inner()),
        Err(error) => Err(error.into_inner().unwrap()), // fires in the command
    }
}

#[transform]
async fn keeps_the_verdict(id: Id) -> Result<Page> {
    get(id).await.map_err(|error| {
        let verdict = error.verdict();
        Marked::new(error.into_inner().unwrap(), verdict)
    })
}

#[sink]
async fn never_retried(id: Id) -> Result<(), Fault> {
    get(id).await.map_err(|error| error.into_inner().unwrap())
}
