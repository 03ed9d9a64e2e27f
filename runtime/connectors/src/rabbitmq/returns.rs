//! Which messages of a round the broker sent back. It does no I/O.
//!
//! A return does not name its message. It comes before that message's confirm, and returns come in
//! the order of publishing, but confirms come in any order. lapin queues the returns and hands one to
//! each confirm, whoever's that is. So they are matched by content, once the round is over.

use std::collections::HashMap;

use steadline::Identity;

/// What a message looks like, in full and then ever more roughly, as a broker may add to its headers.
pub(super) type Likeness = [Option<Identity>; 3];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Returned {
    No,
    Perhaps,
    Yes,
}

/// The messages that look alike.
struct Group {
    first: usize,
    sent: usize,
    returned: usize,
}

/// Takes each message that was sent, with the return that came on its confirm.
///
/// Unless every confirm was read, lapin may still hold returns, which it does not give up.
pub(super) fn assign(round: &[(Likeness, Option<Likeness>)], is_complete: bool) -> Vec<Returned> {
    let keys = |likeness: &Likeness| (*likeness).into_iter().enumerate();
    let mut groups = HashMap::new();
    for (first, (message, _)) in round.iter().enumerate() {
        for key in keys(message) {
            let (sent, returned) = (0, 0);
            let new = Group {
                first,
                sent,
                returned,
            };
            groups.entry(key).or_insert(new).sent += 1;
        }
    }

    let mut verdicts = vec![Returned::No; round.len()];
    for (place, (_, carried)) in round.iter().enumerate() {
        let closest = (carried.iter().flat_map(keys)).find(|key| groups.contains_key(key));
        if let Some(group) = closest.and_then(|key| groups.get_mut(&key)) {
            group.returned += 1;
            // Its own return may have been next in lapin's queue.
            if !is_complete && group.first < place {
                verdicts[place] = Returned::Perhaps;
            }
        }
    }

    for (verdict, (message, _)) in verdicts.iter_mut().zip(round) {
        let by_group = keys(message).map(|key| match &groups[&key] {
            Group { returned: 0, .. } => Returned::No,
            group if group.returned < group.sent => Returned::Perhaps,
            _ => Returned::Yes,
        });
        *verdict = by_group.fold(*verdict, Ord::max);
    }
    verdicts
}
