//! Finds each access's usual stride, and how far apart its walks at that stride begin.

use rustc_hash::FxHashMap;
use stallscope_sim::{Code, Site, Span, Window};

use super::Sites;
use crate::quantity::Quantity;

/// Fewer accesses than this show no pattern.
const MIN_ACCESSES: u32 = 16;
/// A walk takes at least this many steps of one stride.
const MIN_WALK: u32 = 3;

/// Finds the value that is in the majority, in one pass, and roughly how often it came.
#[derive(Clone, Copy, Default)]
struct Majority {
    value: i64,
    lead: u32,
    count: u32,
}

impl Majority {
    #[inline]
    fn vote(&mut self, value: i64, weight: u32) {
        if value == self.value {
            (self.lead, self.count) = (self.lead + weight, self.count + weight);
        } else if self.lead >= weight {
            self.lead -= weight;
        } else {
            *self = Self { value, lead: weight - self.lead, count: weight };
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Walker {
    accesses: u32,
    bytes: u16,
    last: u64,
    stride: Majority,
    /// Where the current walk began, unless that was before the trace did.
    walk_start: Option<u64>,
    walk_steps: u32,
    outer: Majority,
}

impl Walker {
    #[inline]
    fn access(&mut self, address: u64, bytes: u16) {
        if self.accesses > 0 {
            let step = address.wrapping_sub(self.last) as i64;
            if step == self.stride.value {
                self.walk_steps += 1;
            } else {
                if let Some(start) = self.walk_start.filter(|_| self.walk_steps >= MIN_WALK) {
                    self.outer.vote(address.wrapping_sub(start) as i64, self.walk_steps + 1);
                }
                (self.walk_start, self.walk_steps) = ((self.stride.count > 0).then_some(address), 0);
            }
            self.stride.vote(step, 1);
        }
        (self.accesses, self.bytes, self.last) = (self.accesses + 1, bytes, address);
    }
}

pub fn strides(sites: &mut Sites, code: &Code, window: &Window, span: Span) {
    let mut walkers = vec![Walker::default(); sites.counts.len()];
    window.for_each_access(code, span, |site, address, bytes| walkers[site as usize].access(address, bytes));

    let mut alike: FxHashMap<(u32, i64, u16), Vec<(u64, Site)>> = FxHashMap::default();
    for (site, walker) in (0..).zip(&walkers).filter(|(_, walker)| walker.accesses >= MIN_ACCESSES) {
        let accesses = f64::from(walker.accesses);
        sites.extras.push((site, Quantity::Accesses, accesses));
        sites.extras.push((site, Quantity::BytesAccessed, accesses * f64::from(walker.bytes)));
        if 2 * walker.stride.count > walker.accesses {
            alike
                .entry((sites.group_of[site as usize], walker.stride.value, walker.bytes))
                .or_default()
                .push((walker.last, site));
        }
    }
    for ((_, stride, _), mut members) in alike {
        members.sort_unstable();
        // Those within one stride of each other walk the same array.
        let mut rest = &members[..];
        while let Some(&(first, _)) = rest.first() {
            let together;
            (together, rest) =
                rest.split_at(rest.partition_point(|&(last, _)| last - first < stride.unsigned_abs().max(1)));
            let stride = before_unrolling(stride, together.iter().map(|&(last, _)| last).collect());
            for &(_, site) in together {
                let Walker { stride: own, outer, .. } = walkers[site as usize];
                let found = [
                    (i32::try_from(stride).map(Quantity::Stride), own.count),
                    (i32::try_from(outer.value).map(Quantity::OuterStride), outer.count),
                ];
                sites.extras.extend(
                    found.into_iter().filter_map(|(quantity, count)| Some((site, quantity.ok()?, f64::from(count)))),
                );
            }
        }
    }
}

/// The copies of an access in an unrolled loop share its stride out evenly. `addresses` are theirs, in order.
fn before_unrolling(stride: i64, mut addresses: Vec<u64>) -> i64 {
    addresses.dedup();
    let copies = addresses.len() as i64;
    let even =
        stride % copies == 0 && addresses.windows(2).all(|pair| pair[1] - pair[0] == (stride / copies).unsigned_abs());
    if even { stride / copies } else { stride }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_walk_shows_both_of_its_strides() {
        let mut walker = Walker::default();
        for column in 0..5 {
            (0..100)
                .skip(if column == 0 { 40 } else { 0 })
                .for_each(|row| walker.access(0x10000 + 800 * row + 4 * column, 4));
        }
        assert_eq!((walker.stride.value, walker.stride.count), (800, 455));
        assert_eq!((walker.outer.value, walker.outer.count), (4, 300));
    }

    #[test]
    fn unrolled_copies_give_the_stride_of_the_source() {
        assert_eq!(before_unrolling(-32, vec![0, 8, 16, 24]), -8);
        assert_eq!(before_unrolling(128, vec![0, 8]), 128);
    }
}
