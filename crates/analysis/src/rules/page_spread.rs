//! Data that the caches hold, on more pages than the TLB does.

use stallscope_profile::metrics::{event, saved};

use super::{Advice, Culprit, Extent, MEMORY_CAUSES, Rule};
use crate::evidence::Evidence;
use crate::words::{count, percent};

pub const RULE: Rule = Rule {
    name: "page-spread",
    causes: MEMORY_CAUSES,
    summary: "The data fits the caches, but lies on more pages than the TLB holds",
    explanation: "The TLB remembers a few thousand pages, and an access to any other waits for a walk of the page \
        tables, which takes several times longer in a virtual machine. The rule fires when translation costs more \
        than the cache misses do, and few lines come from DRAM. Packing the data cures both kinds of miss. Huge \
        pages cure only the walks, and in a virtual machine only if the host uses them too.",
    saved: saved::MEMORY,
    extent: Extent::Stream,
    min_impact: 0.01,
    matches,
    advise,
};

fn matches(evidence: &Evidence<'_>) -> bool {
    evidence.cause("tlb") > evidence.cause("cache")
        && evidence.of_refills(event::LLC_MISS) < 0.25
        && evidence.stride().is_none()
}

fn advise(culprit: &Culprit<'_>) -> Advice {
    let evidence = &culprit.evidence;
    let walks = evidence.event(event::TLB_WALK);
    let translating = evidence.cause("tlb") / (evidence.cause("tlb") + evidence.cause("cache"));
    Advice {
        evidence: match evidence.rate(event::TLB_WALK, event::ACCESSES).filter(|&share| share >= 0.01) {
            Some(share) => format!(
                "{} of the accesses need a page walk, about {} in all, though the caches hold the data.",
                percent(share.min(1.0)),
                count(walks)
            ),
            None => "The accesses keep missing the first-level TLB, though the caches hold the data.".into(),
        },
        remedy: format!(
            "Pack the items that are used together onto fewer pages, as in one array. Huge pages \
                (MADV_HUGEPAGE) can remove only the {} of this that is translation.",
            percent(translating)
        ),
    }
}
