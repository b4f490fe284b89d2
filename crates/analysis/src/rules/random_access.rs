//! Independent accesses, scattered over more than the cache holds.

use stallscope_profile::metrics::{event, saved};

use super::{Advice, Culprit, Extent, MEMORY_CAUSES, Rule, misses};
use crate::words::percent;

pub const RULE: Rule = Rule {
    name: "random-access",
    causes: MEMORY_CAUSES,
    summary: "Addresses follow no stride, over more data than the cache holds",
    explanation: "No prefetcher can foresee a lookup by hash or by index. The rule fires when an access that misses \
        has no steady stride, and its address does not usually wait for another miss. Where the address can be known \
        early, a software prefetch some iterations ahead hides the wait. A smaller table, or visiting it in order, \
        removes it.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.01,
    matches: |evidence| evidence.event(event::ACCESSES) > 0.0 && evidence.stride().is_none(),
    advise,
};

/// From this share of misses that wait for another, a prefetch cannot be issued early enough.
const PARTLY_CHASED: f64 = 0.1;

fn advise(culprit: &Culprit<'_>) -> Advice {
    let (misses, chased) = (misses(&culprit.evidence), culprit.evidence.of_refills(event::CHASED_REFILL));
    if chased >= PARTLY_CHASED {
        return Advice {
            evidence: format!(
                "The addresses follow no stride, and {} of them wait for another miss. {misses}",
                percent(chased)
            ),
            remedy: "Follow fewer pointers to get here: keep what this line needs, such as a key or its hash, in \
                the record before it. Or shrink the data."
                .into(),
        };
    }
    Advice {
        evidence: format!("The addresses follow no stride, so no prefetcher foresees them. {misses}"),
        remedy:
            "Shrink the data, visit it in address order, or prefetch each address a few iterations before it is used."
                .into(),
    }
}
