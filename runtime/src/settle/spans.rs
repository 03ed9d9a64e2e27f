//! The `tracing` span in which an item was sent. It rides on the item's claim, so an item without
//! one carries nothing more, and the span closes when the item is settled.

use tracing::Span;

use super::groups::Purpose;
use super::{Claim, GROUPS, ItemMeta, Ledger, claims_of};

impl Ledger {
    /// Keeps `span` open until the item is settled.
    pub(crate) fn put_in_span(&self, meta: &mut Option<ItemMeta>, span: Span) {
        let claim = &mut meta.get_or_insert_default().claim;
        *claim = Some(self.insert(Vec::from_iter(*claim), Purpose::Span(span)));
    }

    /// The span of a call for these items. If they were sent in several, it follows from each.
    pub(crate) fn span_of(&self, metas: &[Option<ItemMeta>], node: &str) -> Span {
        let mut spans = Vec::new();
        for claim in claims_of(metas) {
            self.descend(Some(claim), |purpose| {
                if let Purpose::Span(span) = purpose {
                    spans.push(span.clone());
                }
                true
            });
        }
        spans.dedup_by_key(|span| span.id());
        if spans.len() <= 1 {
            return spans.pop().unwrap_or_else(Span::none);
        }
        let batch = tracing::info_span!(target: "steadline", "batch", node);
        spans.iter().for_each(|span| _ = batch.follows_from(span));
        batch
    }

    /// Whether the item would have no claim if nobody listened. A subscriber must not change what a
    /// job does, so such a claim has to count as none.
    #[inline]
    pub(crate) fn is_only_spans(&self, claim: Claim) -> bool {
        let is_span = |it: &Purpose| matches!(it, Purpose::Span(_) | Purpose::Batch);
        claim.tracker == GROUPS && self.has_only(claim, is_span)
    }
}
