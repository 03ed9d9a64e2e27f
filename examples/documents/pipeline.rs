use std::path::Path;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use steadline::{Context, Mark, Pipeline, Quota, Report, transform};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::{http, jsonl};

use crate::model::{Answer, REQUESTS, TOKENS};

#[derive(Serialize, Deserialize)]
pub(crate) struct Document {
    pub(crate) id: u32,
    pub(crate) text: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Indexed {
    pub(crate) id: u32,
    pub(crate) topic: String,
    pub(crate) vectors: Vec<Vec<f32>>,
}

pub(crate) async fn index(folder: &Path, url: &str) -> anyhow::Result<Report> {
    let api = Api(http::Client::new()?, url.to_owned());
    let quota = Quota::new().calls(REQUESTS).units(TOKENS);
    let rejected = DeadLetterFile::new(folder.join("rejected.jsonl"));
    let embed = embed(api.clone())
        .quota(&quota)
        .dead_letters(rejected.sink());

    Ok(
        Pipeline::new(jsonl::source::<Document>(folder.join("documents.jsonl")))
            .then(classify(api).quota(&quota).dead_letters(rejected.sink()))
            .each_part(|paragraphs| paragraphs.then(embed))
            .map(|((id, topic), vectors)| Indexed { id, topic, vectors })
            .to(jsonl::sink(folder.join("index.jsonl")))
            .checkpoint(folder.join("checkpoint"))
            .await?,
    )
}

/// Gives a document's id and topic, and its paragraphs.
#[transform(concurrency = 16, cost = |it| tokens(&it.text), remember, on_item_failure = dead_letter)]
async fn classify(
    document: &Document,
    api: &Api,
    #[context] cx: &Context,
) -> anyhow::Result<((u32, String), Vec<String>)> {
    let [topic] = api.ask("classify", &[&document.text], cx).await?;
    Ok((
        (document.id, topic),
        document.text.lines().map(str::to_owned).collect(),
    ))
}

#[transform(batch = 64, concurrency = 4, cost = |it| tokens(it), remember, on_item_failure = dead_letter)]
async fn embed(
    paragraphs: &[String],
    api: &Api,
    #[context] cx: &Context,
) -> anyhow::Result<Vec<Vec<f32>>> {
    api.ask("embed", paragraphs, cx).await
}

/// An estimate, on the high side.
fn tokens(text: &str) -> u64 {
    text.len() as u64 / 4
}

#[derive(Clone)]
struct Api(http::Client, String);

impl Api {
    async fn ask<T: DeserializeOwned>(
        &self,
        task: &str,
        texts: &[impl Serialize],
        cx: &Context,
    ) -> anyhow::Result<T> {
        let request = self
            .0
            .post(format!("{}/{task}", self.1))
            .json(texts)
            .idempotent();
        let Answer { tokens, content } = request.send().await?.json()?;
        cx.spent(tokens);
        Ok(serde_json::from_str(&content).unusable()?)
    }
}
