//! Keeps two sinks of one program off one path.
//!
//! A lock does that between programs, but only for a file that exists, and a sink makes its file
//! only once the run has started.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use super::{Problem, Target};
use crate::kit::lock;

static HELD: Mutex<Vec<Weak<Reservation>>> = Mutex::new(Vec::new());

/// Holds its files until it is dropped.
pub(super) struct Reservation {
    files: [PathBuf; 2],
    target: Target,
}

impl Reservation {
    /// The sinks of one target share their files.
    pub(super) fn new(files: [PathBuf; 2], target: Target) -> Result<Arc<Self>, Problem> {
        let mut held = lock(&HELD);
        held.retain(|it| it.strong_count() > 0);
        let collides = |other: Arc<Self>| {
            !other.target.is(&target) && other.files.iter().any(|it| files.contains(it))
        };
        if held.iter().filter_map(Weak::upgrade).any(collides) {
            return Err(Problem::InUse);
        }
        let reservation = Arc::new(Self { files, target });
        held.push(Arc::downgrade(&reservation));
        Ok(reservation)
    }
}
