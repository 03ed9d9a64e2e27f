//! `map`, `filter`, `take`, `flatten` and `collect`.

use std::task::Context;

use tokio::sync::oneshot;

use super::{Ports, Step};
use crate::engine::Demand;
use crate::engine::chunk::Chunk;
use crate::engine::link::End;
use crate::settle::claims_of;

pub(crate) struct Map<F>(pub(crate) F);

impl<In, Out: Send + 'static, F: FnMut(In) -> Out + Send + 'static> Step<In> for Map<F> {
    type Out = Out;

    fn advance(&mut self, ports: &mut Ports<In, Out>, cx: &mut Context<'_>) -> usize {
        ports.each(u64::MAX, cx, |ports, item, ticket| {
            ports.pass(self.0(item), ticket)
        })
    }
}

pub(crate) struct Filter<F>(pub(crate) F);

impl<T: Send + 'static, F: FnMut(&T) -> bool + Send + 'static> Step<T> for Filter<F> {
    type Out = T;

    fn advance(&mut self, ports: &mut Ports<T, T>, cx: &mut Context<'_>) -> usize {
        ports.each(u64::MAX, cx, |ports, item, ticket| {
            if self.0(&item) {
                ports.pass(item, ticket);
            } else {
                ports.leave_out(ticket);
            }
        })
    }
}

pub(crate) struct Take {
    left: u64,
    demands: Vec<Demand>,
}

impl Take {
    pub(crate) fn new(left: u64, demands: Vec<Demand>) -> Self {
        Self { left, demands }
    }
}

impl<T: Send + 'static> Step<T> for Take {
    type Out = T;

    fn advance(&mut self, ports: &mut Ports<T, T>, cx: &mut Context<'_>) -> usize {
        let count = ports.each(self.left, cx, Ports::pass);
        self.left -= count as u64;
        if self.left == 0 {
            self.demands.iter().for_each(Demand::satisfy);
        }
        count
    }

    fn end(&self, input: Option<End>) -> Option<End> {
        if self.left == 0 {
            Some(End::Complete)
        } else {
            input
        }
    }
}

/// `flatten`.
pub(crate) struct Expand;

impl<In: IntoIterator<Item: Send + 'static>> Step<In> for Expand {
    type Out = In::Item;

    fn advance(&mut self, ports: &mut Ports<In, In::Item>, cx: &mut Context<'_>) -> usize {
        ports.each(u64::MAX, cx, |ports, parts, ticket| {
            let before = ports.outlet.buffered();
            if let Some(whole) = ticket {
                for (place, part) in (0_u64..).zip(parts) {
                    ports.outlet.push(part, Some(&whole.part(place)));
                    ports.held.extend(whole.claim.filter(|_| place > 0));
                }
            } else {
                ports.outlet.extend(parts.into_iter());
            }
            if ports.outlet.buffered() == before {
                ports.leave_out(ticket);
            } else {
                ports.passed += 1;
            }
        })
    }
}

/// `collect`. Its items are settled only with the whole input, since a failed run drops them.
pub(crate) struct Collect<T> {
    items: Chunk<T>,
    result: Option<oneshot::Sender<Vec<T>>>,
}

impl<T> Collect<T> {
    pub(crate) fn new(result: oneshot::Sender<Vec<T>>) -> Self {
        Self {
            items: Chunk::default(),
            result: Some(result),
        }
    }
}

impl<T: Send + 'static> Step<T> for Collect<T> {
    type Out = ();

    fn advance(&mut self, ports: &mut Ports<T, ()>, cx: &mut Context<'_>) -> usize {
        let count = ports.inlet.available(&ports.pace, cx);
        ports.inlet.move_to(&mut self.items, count);
        if ports.inlet.end() == Some(End::Complete)
            && let Some(result) = self.result.take()
        {
            let Chunk { items, tickets } = std::mem::take(&mut self.items);
            ports.passed = items.len();
            ports.released.extend(claims_of(&tickets));
            drop(result.send(items));
        }
        count
    }
}
