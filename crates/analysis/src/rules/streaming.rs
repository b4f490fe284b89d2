//! A walk that uses all that it fetches, and is faster than memory.

use stallscope_profile::metrics::saved;

use super::{Advice, Culprit, Extent, MEMORY_CAUSES, Rule, misses};

pub const RULE: Rule = Rule {
    name: "streaming",
    causes: MEMORY_CAUSES,
    summary: "A sequential walk over more data than the cache holds waits for memory to deliver it",
    explanation: "The prefetchers follow a sequential walk, but can bring lines only as fast as the next level \
        delivers them. The rule fires when an access with a steady stride uses most of each line and still waits. \
        The only cure is to move fewer bytes: do more with each line while it is cached, or make the data smaller. \
        The best case, in which everything stays in L1, is seldom within reach.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.03,
    matches: |evidence| evidence.stride().is_some_and(|stride| stride != 0),
    advise,
};

fn advise(culprit: &Culprit<'_>) -> Advice {
    Advice {
        evidence: format!(
            "The walk is regular and uses what it fetches, but outruns the caches. {}",
            misses(&culprit.evidence)
        ),
        remedy: "Pass over the data fewer times: fuse the loops that use it, work in blocks that fit the \
            cache, or use a smaller type."
            .into(),
    }
}
