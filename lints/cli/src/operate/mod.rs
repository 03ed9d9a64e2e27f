//! The commands for a job that is deployed. They read what it has stored, through the runtime's and
//! the connectors' own readers.

mod args;
mod letters;
mod mark;
mod place;
mod status;
mod summary;
mod text;

use std::io::Write;

use anyhow::{Result, anyhow};

pub(crate) use self::args::Command;
use self::place::Place;
use self::text::plain;
use crate::Outcome;

pub(crate) fn run(command: &Command, out: &mut impl Write) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Status(args) => status::run(&Place::of(&args.at)?, args.format, out).await,
            Command::Letters(args) => letters::run(&Place::of(&args.at)?, args, out).await,
            Command::Mark(args) => mark::run(&Place::of(&args.at)?, args, out).await,
            Command::Reset(args) => status::reset(&Place::of(&args.at)?, args.yes, out).await,
        }
    });
    // An error may quote a name that was stored.
    outcome.map_err(
        |error| match error.is::<std::io::Error>() && error.chain().count() == 1 {
            true => error,
            false => anyhow!("{}", plain(&format!("{error:#}"))),
        },
    )
}
