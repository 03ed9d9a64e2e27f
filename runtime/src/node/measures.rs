//! The options that read something from each item: its key, its size and its cost.

use std::sync::Arc;

use super::bounds::TakesItems;
use super::{Body, IsKey, Node, OwnsItsData, kind};
use crate::call::{Measure, Measures};
use crate::flow::{MAX_BYTES, Scale};
use crate::options::Settings;
use crate::resilience::Quota;

/// A batch is full at this share of what its quota allows in a period, so that calls go evenly.
const BATCHES_IN_A_PERIOD: u64 = 25;

#[diagnostic::on_unimplemented(
    message = "`order_by`, `bytes` and `cost` are allowed only on a transform or a sink",
    label = "not a transform or a sink"
)]
pub trait Measured<Argument: ?Sized> {
    /// One item, also where the function takes many.
    type Item: ?Sized + 'static;
}

#[diagnostic::on_unimplemented(
    message = "a size or a cost is a whole number, and not `{Self}`",
    note = "give an integer, such as a `usize`; count money in its smallest unit"
)]
pub trait Amount {
    #[doc(hidden)]
    fn get(self) -> u64;
}

#[diagnostic::do_not_recommend]
impl<N: TryInto<u64>> Amount for N {
    #[inline]
    fn get(self) -> u64 {
        self.try_into().unwrap_or_default()
    }
}

macro_rules! measured {
    ($($single:ident, $batch:ident;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: ?Sized + 'static> Measured<T> for kind::$single {
            type Item = T;
        }

        #[diagnostic::do_not_recommend]
        impl<T: 'static> Measured<[T]> for kind::$batch {
            type Item = T;
        }

        #[diagnostic::do_not_recommend]
        impl<T: 'static> Measured<Vec<T>> for kind::$batch {
            type Item = T;
        }
    )*};
}

measured! {
    Transform, BatchTransform;
    Sink, BatchSink;
}

impl<K, B: Body<K>, L> Node<K, B, L> {
    /// Calls the items that have one key one at a time and in order, through retries, pauses and
    /// restarts. Other keys go on, within the [`window`](Self::window), and results leave as they finish.
    pub fn order_by<Key, OwnedKey>(
        mut self,
        key: impl Fn(&K::Item) -> Key + Send + Sync + 'static, // As in `|it| it.shop.clone()`.
    ) -> Self
    where
        Key: IsKey,
        Key: OwnsItsData<OwnedKey>, // Write `it.shop.clone()` or `it.id`, with no `&`.
        K: Measured<B::Item>,
    {
        self.settings.has_order = true;
        self.measure(|it| it.order = Some(Arc::new(move |item| key(item).digest())))
    }

    /// About how many bytes an item holds. The node then holds no more than its
    /// [`max_bytes`](Self::max_bytes), and a batch closes at 8 MiB.
    pub fn bytes<N: Amount>(self, size: impl Fn(&K::Item) -> N + Send + Sync + 'static) -> Self
    where
        K: Measured<B::Item>,
    {
        self.measure(|it| it.bytes = Some(Arc::new(move |item| size(item).get())))
    }

    /// How many units of the node's [`quota`](Self::quota) an item is expected to use; 1 unless set.
    pub fn cost<N: Amount>(self, units: impl Fn(&K::Item) -> N + Send + Sync + 'static) -> Self
    where
        K: Measured<B::Item>,
    {
        self.measure(|it| it.cost = Some(Arc::new(move |item| units(item).get())))
    }

    fn measure(mut self, set: impl FnOnce(&mut Measures<K::Item>)) -> Self
    where
        K: Measured<B::Item>,
    {
        let mut measures = self.settings.take_measures();
        set(&mut measures);
        self.settings.measures = Some(Box::new(measures));
        self
    }
}

impl<K, B, L> Node<K, B, L> {
    /// The most [`bytes`](Self::bytes) of items that the node holds, and one item more; 64 MiB unless set.
    pub fn max_bytes(self, bytes: u64) -> Self
    where
        K: TakesItems,
    {
        self.set(|it| it.max_bytes = bytes)
    }

    /// Has each call wait until it fits in `quota`, which other nodes may share.
    pub fn quota(mut self, quota: impl Into<Quota>) -> Self
    where
        K: TakesItems,
    {
        self.settings.quota = Some(quota.into());
        self
    }
}

impl Settings {
    pub(super) fn take_measures<T: ?Sized + 'static>(&mut self) -> Measures<T> {
        let measures = self.measures.take().and_then(|it| it.downcast().ok());
        measures.map_or_else(Measures::default, |it| *it)
    }
}

impl<Item: ?Sized + 'static> Measures<Item> {
    /// The same measures for the pipeline's item `T`, which the node's function sees through `view`.
    pub(super) fn through<T: 'static>(self, view: fn(&T) -> &Item) -> Measures<T> {
        let through =
            |measure: Measure<Item>| -> Measure<T> { Arc::new(move |it| measure(view(it))) };
        Measures {
            order: self.order.map(through),
            bytes: self.bytes.map(through),
            cost: self.cost.map(through),
        }
    }
}

impl<T: 'static> Measures<T> {
    /// Weighs a batch, with its cost as so many bytes.
    pub(super) fn scale(&self, quota: Option<&Quota>, own: Option<Scale<T>>) -> Option<Scale<T>> {
        let full = quota.map(|it| (it.most() / BATCHES_IN_A_PERIOD).max(1) as f64);
        let (bytes, cost) = (self.bytes.clone(), self.cost.clone());
        if bytes.is_none() && full.is_none() {
            return own;
        }
        let mut own = own.filter(|_| bytes.is_none());
        let weigh = move |item: &T| {
            let share = full.map_or(0.0, |full| {
                cost.as_ref().map_or(1, |it| it(item)) as f64 / full
            });
            (bytes.as_ref().map_or(0, |it| it(item)) as f64).max(share * MAX_BYTES as f64)
        };
        Some(Box::new(move |batch, first| {
            let weight = batch[first..].iter().map(&weigh).sum::<f64>() as usize;
            weight.max(own.as_mut().map_or(0, |own| own(batch, first)))
        }))
    }
}
