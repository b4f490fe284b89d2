//! An inner loop that takes a little of each line, and an outer loop that comes back for the rest.

use stallscope_profile::metrics::saved;

use super::{Advice, Culprit, Extent, LINE_BYTES, MEMORY_CAUSES, Rule, misses};
use crate::evidence::Evidence;
use crate::words::grouped;

pub const RULE: Rule = Rule {
    name: "strided-access",
    causes: MEMORY_CAUSES,
    summary: "The inner loop strides across lines, and an outer loop comes back for the rest of each",
    explanation: "Memory moves in lines of 64 bytes. A walk down a column of a row-major array uses a few bytes of \
        each line, and the line is gone again before the next column needs it. The rule fires when an access has a \
        steady stride of a line or more, and each walk starts less than a line after the last. With the loops \
        swapped, each line and each page is fetched once, and the prefetchers keep ahead.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.01,
    matches,
    advise,
};

/// With no second walk in sight, a stride this long is taken for a row, since records are rarely so large.
const ROW_BYTES: u64 = 1024;

fn matches(evidence: &Evidence<'_>) -> bool {
    let stride = evidence.stride().map_or(0, i64::unsigned_abs);
    let comes_back = evidence
        .outer_stride()
        .map_or(stride >= ROW_BYTES, |outer| (1..LINE_BYTES.min(stride)).contains(&outer.unsigned_abs()));
    stride >= LINE_BYTES / 2 && comes_back && evidence.bytes_used().is_none_or(|used| used <= LINE_BYTES as f64 / 2.0)
}

fn advise(culprit: &Culprit<'_>) -> Advice {
    let stride = culprit.heaviest.stride().unwrap_or(0);
    let direction = if stride < 0 { "before" } else { "past" };
    let used = culprit
        .evidence
        .bytes_used()
        .map_or(String::new(), |used| format!(", and uses {used:.0} of the {LINE_BYTES} bytes that it fetches"));
    Advice {
        evidence: format!(
            "Each access is {} bytes {direction} the last{used}. {}",
            grouped(stride.unsigned_abs()),
            misses(&culprit.evidence)
        ),
        remedy: match culprit.heaviest.outer_stride() {
            Some(outer) => format!(
                "Swap the loops, so that the outer one, which moves {} bytes a step, is innermost.",
                outer.abs()
            ),
            None => {
                "Swap the loops or transpose the array, so that the innermost loop walks consecutive addresses.".into()
            }
        },
    }
}
