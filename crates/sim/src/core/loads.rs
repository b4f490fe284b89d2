//! When a load's data arrives and a store's line is ready: translation, fills, and forwarding.

use super::blame::Delay;
use super::resources::{Cycle, Pace, Queue};
use super::stores::{Store, StoreBuffer};
use super::{Ideal, Value};
use crate::memory::{Fill, FillId, Level, Outcome, Purpose, Translation};
use crate::{Cpu, Event, Listener, Site, Stall};

/// More fills than can be in flight.
const ARRIVALS: usize = 1024;

#[derive(Clone, Copy, Default)]
struct Arrival {
    id: FillId,
    cycle: Cycle,
    source: Level,
    demanded: bool,
    /// Who started it, and is to blame for every wait on it.
    site: Site,
}

/// One access, as it starts.
#[derive(Clone, Copy)]
pub struct Request {
    pub address: u64,
    pub bytes: u16,
    pub outcome: Outcome,
    pub site: Site,
    pub issue: Cycle,
    /// Its address waited for a miss.
    pub chased: bool,
}

pub struct Loaded {
    pub ready: Cycle,
    pub delay: Delay,
    /// The store that it had to wait for.
    pub forwarded: Option<Value>,
}

pub struct MemoryUnit {
    width: u64,
    /// By [`Level`].
    latency: [Cycle; 4],
    bandwidth: [Pace; 4],
    miss_buffers: Queue<Cycle>,
    second_level_cycles: Cycle,
    walk_cycles: Cycle,
    walkers: Pace,
    forward_cycles: Cycle,
    failed_forward_cycles: Cycle,
    /// Loads that cannot be forwarded to are replayed one at a time.
    replays: Pace,
    arrivals: Box<[Arrival; ARRIVALS]>,
    /// The number of the last fill that was started.
    pub last_fill: FillId,
    pub stores: StoreBuffer,
}

impl MemoryUnit {
    pub fn new(cpu: &Cpu) -> Self {
        Self {
            width: cpu.core.width.into(),
            latency: [cpu.l1d.cycles, cpu.l2.cycles, cpu.last_level.cycles, cpu.dram_cycles()].map(Cycle::from),
            bandwidth: [1, cpu.l2.cycles_per_line, cpu.last_level.cycles_per_line, cpu.dram_cycles_per_line()]
                .map(Pace::new),
            miss_buffers: Queue::new(cpu.memory.miss_buffers),
            second_level_cycles: cpu.tlb.l2_cycles.into(),
            walk_cycles: cpu.tlb.walk_cycles.into(),
            walkers: Pace::new(cpu.tlb.walk_cycles / cpu.tlb.walkers),
            forward_cycles: cpu.core.forward_cycles.into(),
            failed_forward_cycles: cpu.core.failed_forward_cycles.into(),
            replays: Pace::new(cpu.core.failed_forward_cycles * 2 / 3),
            arrivals: Box::new([Arrival::default(); ARRIVALS]),
            last_fill: 0,
            stores: StoreBuffer::new(),
        }
    }

    /// When the line of a request can be read from L1, and what made that later than a hit. Starts its `fills`.
    #[inline(always)]
    pub fn reach(&mut self, request: &Request, fills: &[Fill], listener: &mut impl Listener) -> (Cycle, Delay) {
        let hit = request.issue + self.latency[0];
        let translated = match request.outcome.translation {
            Translation::Hit => request.issue,
            Translation::SecondLevel => request.issue + self.second_level_cycles,
            Translation::Walk => self.walkers.book(request.issue) + self.walk_cycles,
        };
        if !fills.is_empty() {
            self.start(fills, request, translated, listener);
        }
        let arrival = &self.arrivals[request.outcome.fill as usize % ARRIVALS];
        let filled = if arrival.id == request.outcome.fill { arrival.cycle } else { 0 };
        let ready = filled.max(translated + self.latency[0]);
        if ready == hit {
            return (hit, Delay::default());
        }
        let stall = [Stall::L1, Stall::L2, Stall::LastLevel, Stall::Dram][arrival.source as usize];
        let missed = filled == ready;
        let mut delay = Delay::new(
            if missed { stall } else { Stall::Tlb },
            if missed { arrival.site } else { request.site },
            (ready - hit) * self.width,
        );
        delay.tlb_share = (256 * (translated - request.issue) / (ready - hit)) as u16;
        delay.after_miss = missed && arrival.demanded;
        (ready, delay)
    }

    #[inline(never)]
    fn start(&mut self, fills: &[Fill], request: &Request, time: Cycle, listener: &mut impl Listener) {
        for fill in fills {
            self.last_fill += 1;
            let into_l1 = fill.purpose != Purpose::PrefetchToL2;
            let begin = if into_l1 { time.max(self.miss_buffers.oldest()) } else { time };
            let mut source = fill.source;
            let mut cycle = self.bandwidth[source as usize].book(begin + self.latency[source as usize]);
            let earlier = &self.arrivals[fill.after as usize % ARRIVALS];
            if earlier.id == fill.after && earlier.cycle > cycle {
                (cycle, source) = (earlier.cycle, earlier.source);
            }
            if into_l1 {
                self.miss_buffers.push(cycle);
            }
            let demanded = fill.purpose == Purpose::Demand;
            if into_l1 && request.chased {
                listener.event(request.site, Event::Chased, 1);
            }
            self.arrivals[self.last_fill as usize % ARRIVALS] =
                Arrival { id: self.last_fill, cycle, source, demanded, site: request.site };
        }
    }

    /// `from_cache` is what [`reach`](Self::reach) gave. Values older than `cut` count as ready.
    #[inline(always)]
    pub fn load(
        &mut self,
        request: &Request,
        from_cache: (Cycle, Delay),
        ideal: Ideal,
        cut: impl Fn(Value) -> Value,
        listener: &mut impl Listener,
    ) -> Loaded {
        let Some(&Store { address, bytes, value, commit }) =
            self.stores.find(request.address, request.bytes, request.issue)
        else {
            return Loaded { ready: from_cache.0, delay: from_cache.1, forwarded: None };
        };
        let (hit, value) = (request.issue + self.latency[0], cut(value));
        let ready = hit.max(value.cycle() + self.forward_cycles);
        let forwarded = (ready > hit).then_some(value);
        let inside = request.address.wrapping_sub(address).saturating_add(request.bytes.into()) <= bytes.into();
        if inside || ideal == Ideal::StoreForward {
            return Loaded { ready, delay: Delay::default(), forwarded };
        }
        listener.event(request.site, Event::FailedForward, 1);
        let replayed = self.replays.book((value.cycle() + self.failed_forward_cycles).max(commit + self.latency[0]));
        // Both the failure and the trip through memory go away when the value stays in a register.
        let mut delay = Delay::new(
            Stall::StoreForward,
            request.site,
            (replayed - request.issue.max(value.cycle()).min(replayed)) * self.width,
        );
        if from_cache.0 > replayed {
            delay = from_cache.1;
        }
        Loaded { ready: replayed.max(from_cache.0), delay, forwarded }
    }
}
