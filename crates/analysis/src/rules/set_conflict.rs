//! Data that would fit a cache, but for its alignment.

use stallscope_profile::metrics::{event, saved};

use super::{Advice, Culprit, Extent, LINE_BYTES, MEMORY_CAUSES, Rule, strided_access};
use crate::evidence::Evidence;
use crate::words::{grouped, percent};

pub const RULE: Rule = Rule {
    name: "set-conflict",
    causes: MEMORY_CAUSES,
    summary: "The data would fit the cache, but its addresses all map to a few sets",
    explanation: "A cache picks a set by the low bits of an address, and each set holds only 8 to 16 lines. Rows or \
        arrays that start a large power of two apart all compete for one set while the rest of the cache stands \
        empty. The rule fires when most refills are of lines that were evicted long before the cache could have \
        filled up. Padding each row by one cache line spreads them over all sets.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.01,
    matches,
    advise,
};

fn in_l1(evidence: &Evidence<'_>) -> bool {
    evidence.of_refills(event::L1D_CONFLICT) >= 0.6
}

fn matches(evidence: &Evidence<'_>) -> bool {
    // Padding a column walk only brings it to L2, where swapping its loops brings it to L1.
    in_l1(evidence) || (evidence.of_refills(event::L2_CONFLICT) >= 0.5 && !(strided_access::RULE.matches)(evidence))
}

fn advise(culprit: &Culprit<'_>) -> Advice {
    let (cache, event) =
        if in_l1(&culprit.evidence) { ("L1", event::L1D_CONFLICT) } else { ("L2", event::L2_CONFLICT) };
    let share = percent(culprit.evidence.of_refills(event));
    let pitch = culprit.heaviest.stride().map(i64::unsigned_abs).filter(|&bytes| bytes > LINE_BYTES);
    Advice {
        evidence: format!(
            "{share} of the misses are of lines that {cache} had room for: their addresses fall in the same few sets."
        ),
        remedy: match pitch {
            Some(bytes) => format!(
                "Pad the rows from {} to {} bytes, so that they spread over all sets.",
                grouped(bytes),
                grouped(bytes + LINE_BYTES)
            ),
            None => {
                format!("Pad each row or array by {LINE_BYTES} bytes, so that they do not start a power of two apart.")
            }
        },
    }
}
