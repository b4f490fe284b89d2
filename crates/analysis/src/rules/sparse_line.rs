//! A walk over records that uses little of each.

use stallscope_profile::metrics::saved;

use super::{Advice, Culprit, Extent, LINE_BYTES, MEMORY_CAUSES, Rule, misses};
use crate::evidence::Evidence;
use crate::words::grouped;

pub const RULE: Rule = Rule {
    name: "sparse-line",
    causes: MEMORY_CAUSES,
    summary: "A loop walks over records, and leaves most of each line that it fetches unused",
    explanation: "Memory moves in lines of 64 bytes, so a loop that reads one field of each record pays for the \
        others too. The rule fires when an access has a steady stride, at most half of each line is used before it \
        is evicted, and no outer loop comes back for the rest. With the fields that the loop needs in an array of \
        their own, it moves only the bytes that it uses.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.01,
    matches,
    advise,
};

fn matches(evidence: &Evidence<'_>) -> bool {
    evidence.stride().is_some_and(|stride| stride != 0)
        && evidence.bytes_used().is_some_and(|used| used <= LINE_BYTES as f64 / 2.0)
}

fn advise(culprit: &Culprit<'_>) -> Advice {
    let record = grouped(culprit.heaviest.stride().unwrap_or(0).unsigned_abs());
    let used = culprit.evidence.bytes_used().unwrap_or(0.0);
    Advice {
        evidence: format!(
            "The loop steps over {record}-byte records, and uses {used:.0} of the {LINE_BYTES} bytes in \
                each line that it fetches. {}",
            misses(&culprit.evidence)
        ),
        remedy: "Move the fields that this loop needs into an array of their own, or shrink the record.".into(),
    }
}
