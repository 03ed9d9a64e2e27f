//! Classifies and embeds documents through a model's API, within its quota and paying once.
//!
//! The API is a mock on loopback. It limits requests and tokens, garbles 2% of its answers, and with
//! `--credit` runs out of money. Kill the program at any moment, and run it again.
//!
//!     cargo run --example documents

mod model;
mod pipeline;
mod sample;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Flags {
    /// Where the documents, the results and the checkpoint are. Delete it to start again.
    #[arg(long, default_value = "target/documents")]
    folder: PathBuf,
    /// How many tokens the account can pay for.
    #[arg(long)]
    credit: Option<u64>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Flags { folder, credit } = Flags::parse();
    sample::write(&folder, 3000)?;
    let model = model::Model::default();
    model.set_credit(credit);
    let url = model.serve().await?;

    let result = pipeline::index(&folder, &url).await;
    println!("{}", model.summary());
    println!("{}\nthe results are in {}", result?, folder.display());
    Ok(())
}
