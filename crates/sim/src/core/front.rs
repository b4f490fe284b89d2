//! Fetch and dispatch: when each instruction enters the window, and what is to blame when that is late.

use super::blame::Delay;
use super::resources::Cycle;
use crate::memory::Level;
use crate::{Cpu, Site, Stall};

/// How far fetch can run ahead of dispatch.
const FETCH_LEAD: Cycle = 8;
/// When dispatch has been held up the window is empty, so latencies show that it would have hidden. Up to this many
/// cycles of them count as part of the hold-up.
const REFILL_CYCLES: Cycle = 24;

pub struct FrontEnd {
    width: u64,
    taken_per_cycle: u64,
    mispredict_cycles: Cycle,
    /// What fetching code from each [`Level`] costs.
    code_cycles: [Cycle; 4],
    /// In units of the time that a taken branch takes.
    fetch: u64,
    /// The cycle in which the next instruction is dispatched.
    pub dispatch: Cycle,
    dispatched_slots: u64,
    /// What is holding up dispatch, and has not been charged yet.
    pub delay: Delay,
}

/// Takes `slots` more of the slots of `cycle`, of which `used` are taken, and of the next cycles if need be.
#[inline(always)]
pub fn fill_slots(cycle: &mut Cycle, used: &mut u64, slots: u64, width: u64) {
    let total = *used + slots;
    let (cycles, rest) = if total < 2 * width {
        (u64::from(total >= width), total.min(total.wrapping_sub(width)))
    } else {
        (total / width, total % width)
    };
    (*cycle, *used) = (*cycle + cycles, rest);
}

impl FrontEnd {
    pub fn new(cpu: &Cpu) -> Self {
        let beyond_l1 = |cycles: u32| Cycle::from(cycles.saturating_sub(cpu.l1i.cycles));
        Self {
            width: cpu.core.width.into(),
            taken_per_cycle: cpu.core.taken_branches_per_cycle.into(),
            mispredict_cycles: cpu.core.mispredict_cycles.into(),
            code_cycles: [0, beyond_l1(cpu.l2.cycles), beyond_l1(cpu.last_level.cycles), beyond_l1(cpu.dram_cycles())],
            fetch: 0,
            dispatch: 0,
            dispatched_slots: 0,
            delay: Delay::default(),
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, slots: u64) {
        fill_slots(&mut self.dispatch, &mut self.dispatched_slots, slots, self.width);
    }

    /// The window is full until `free`, so whatever held up dispatch before no longer matters.
    #[inline(always)]
    pub fn wait_for_entry(&mut self, free: Cycle) {
        if free > self.dispatch {
            (self.dispatch, self.dispatched_slots, self.delay) = (free, 0, self.delay.with_slots(0));
        }
    }

    #[inline]
    pub fn hold(&mut self, until: Cycle, stall: Stall, site: Site) {
        if until > self.dispatch {
            let (lost, owed) = ((until - self.dispatch) * self.width - self.dispatched_slots, self.delay.slots());
            let total = (owed + lost).min(lost.max(owed).max(REFILL_CYCLES * self.width));
            self.delay = self.delay.or(Delay::new(stall, site, lost)).with_slots(total);
            (self.dispatch, self.dispatched_slots) = (until, 0);
        }
    }

    #[inline(always)]
    fn fetch_for(&mut self, units: u64, stall: Stall, site: Site) {
        self.fetch = self.fetch.max(self.dispatch.saturating_sub(FETCH_LEAD) * self.taken_per_cycle) + units;
        if self.fetch >= (self.dispatch + 1) * self.taken_per_cycle {
            self.hold(self.fetch / self.taken_per_cycle, stall, site);
        }
    }

    /// The code at `site` has to come from `level`.
    pub fn miss(&mut self, level: Level, site: Site) {
        self.fetch_for(self.code_cycles[level as usize] * self.taken_per_cycle, Stall::InstructionCache, site);
    }

    /// The branch at `site` was taken, as predicted.
    #[inline(always)]
    pub fn jump(&mut self, site: Site) {
        self.fetch_for(1, Stall::Fetch, site);
    }

    /// The branch at `site` was found to be mispredicted in the cycle `resolved`.
    pub fn redirect(&mut self, resolved: Cycle, site: Site) {
        let resume = (resolved + self.mispredict_cycles - 1).max(self.dispatch + 1);
        self.delay = Delay::new(
            Stall::Mispredict,
            site,
            (resume - self.dispatch).min(self.mispredict_cycles + REFILL_CYCLES) * self.width,
        );
        (self.dispatch, self.dispatched_slots, self.fetch) = (resume, 0, resume * self.taken_per_cycle);
    }
}
