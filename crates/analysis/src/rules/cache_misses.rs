//! Misses that show no pattern, usually because they are spread over many instructions.

use stallscope_profile::metrics::saved;

use super::{Advice, Culprit, Extent, MEMORY_CAUSES, Rule, misses};

pub const RULE: Rule = Rule {
    name: "cache-misses",
    causes: MEMORY_CAUSES,
    summary: "Misses that are spread too thinly to show a pattern",
    explanation: "The rule takes the cache and TLB misses that no other matches. Usually they are spread over many \
        instructions of one function, none of which runs often enough for its stride to be known. They shrink with \
        the data that the function touches.",
    saved: saved::MEMORY,
    extent: Extent::Line,
    min_impact: 0.01,
    matches: |_| true,
    advise,
};

fn advise(culprit: &Culprit<'_>) -> Advice {
    let spread =
        if culprit.diffuse { "The misses are spread over many instructions." } else { "The misses show no pattern." };
    Advice {
        evidence: format!("{spread} {}", misses(&culprit.evidence)),
        remedy: "Touch less memory here: keep the fields that are used together in one line, and allocate \
            related objects together."
            .into(),
    }
}
