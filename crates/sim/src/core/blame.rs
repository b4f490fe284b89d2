//! Says whose fault it is when the oldest instruction has not finished.
//!
//! That instruction is often an innocent consumer of something that came late. So each result carries the largest
//! unusual delay on the path that made it, less what has been charged already. A wait is charged to that delay first,
//! and only the rest to plain latency.

use crate::{Listener, Site, Stall};

#[derive(Clone, Copy, Debug, Default)]
pub struct Delay {
    /// In issue slots.
    pub slots: u32,
    /// The part of it that was a TLB miss, in 256ths.
    pub tlb_share: u16,
    pub stall: Stall,
    /// The result came, by way of the path that decided its time, from a load that missed.
    pub after_miss: bool,
    pub site: Site,
}

impl Delay {
    #[inline(always)]
    pub fn new(stall: Stall, site: Site, slots: u64) -> Self {
        Self { slots: slots.min(u32::MAX.into()) as u32, tlb_share: 0, stall, after_miss: false, site }
    }

    #[inline(always)]
    pub fn keep_larger(&mut self, other: Self) {
        if other.slots > self.slots {
            *self = Self { after_miss: self.after_miss, ..other };
        }
    }

    /// Such a delay holds up dispatch, so many instructions carry it and it must be charged only once.
    #[inline(always)]
    fn is_shared(&self) -> bool {
        matches!(self.stall, Stall::Fetch | Stall::InstructionCache | Stall::Mispredict | Stall::StoreMiss)
    }

    /// Charges up to `waited` slots, and gives how many are left. `front` is the delay now holding up dispatch.
    #[inline(always)]
    pub fn charge(&mut self, waited: u32, front: &mut Self, listener: &mut impl Listener) -> u32 {
        let mut charged = waited.min(self.slots);
        if self.is_shared() && (front.stall, front.site) == (self.stall, self.site) {
            charged = charged.min(front.slots);
            front.slots -= charged;
        }
        self.slots -= charged;
        let translating = (u64::from(charged) * u64::from(self.tlb_share) / 256) as u32;
        if translating > 0 {
            listener.slots(self.site, Stall::Tlb, translating);
        }
        if charged > translating {
            listener.slots(self.site, self.stall, charged - translating);
        }
        waited - charged
    }
}
