//! Independent accesses, scattered over more than the cache holds.

use stallscope_profile::metrics::{event, saved};

use super::{Advice, Culprit, Extent, MEMORY_CAUSES, Rule, misses};

pub const RULE: Rule = Rule {
    name: "random-access",
    causes: MEMORY_CAUSES,
    summary: "Addresses follow no stride, over more data than the cache holds",
    explanation: "No prefetcher can foresee a lookup by hash or by index. The rule fires when an access that misses has no \
        steady stride, and its address does not wait for another miss. Since the address can be known early, a software \
        prefetch some iterations ahead hides the wait. A smaller table, or visiting it in order, removes it.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.01,
    matches: |evidence| evidence.event(event::ACCESSES) > 0.0 && evidence.stride().is_none(),
    advise,
};

fn advise(culprit: &Culprit<'_>) -> Advice {
    Advice {
        evidence: format!(
            "The addresses follow no stride, so no prefetcher foresees them. {}",
            misses(&culprit.evidence)
        ),
        remedy:
            "Shrink the data, visit it in address order, or prefetch each address a few iterations before it is used."
                .into(),
    }
}
