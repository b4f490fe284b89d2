//! The second pass over a trace: an out-of-order core.
//!
//! Each instruction's dispatch, issue, completion and retirement follow from those of the instructions before it, so
//! one pass in program order is enough. A slot in which nothing retires is charged to what the oldest one waits for.

mod blame;
mod loads;
mod resources;
mod stores;

use blame::Delay;
use loads::{MemoryUnit, Request};
use resources::{Cycle, Ports, Queue};
use stallscope_isa::{AccessKind, Kind};
use stores::Store;

use crate::code::{Code, Op};
use crate::machine::{Outcomes, StepOutcome};
use crate::memory::{Fill, Level, Outcome};
use crate::window::{Branch, Step, Window};
use crate::{Cpu, Event, Listener, Site, Stall};

/// A cause that a replay takes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ideal {
    Nothing,
    /// Every access hits L1 and the first TLB.
    Memory,
    /// Every branch is predicted.
    Branch,
    /// No iteration of a loop waits for a result of the last.
    Dependency,
    /// A division takes a cycle.
    Divider,
    /// There is always a free port.
    Ports,
    /// Every load can take its data from an earlier store.
    StoreForward,
}

/// More instructions than any window holds.
const IN_FLIGHT: usize = 2048;
/// How far fetch can run ahead of dispatch.
const FETCH_LEAD: Cycle = 8;
/// After a misprediction the window is empty, so latencies show that it would have hidden. Up to this many cycles
/// of them count as the misprediction's.
const REFILL_CYCLES: Cycle = 24;

/// When a result is ready, and below that the number of the instruction that made it, so that `max` picks the later.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Value(u64);

impl Value {
    const NUMBER_BITS: u32 = 16;

    fn new(cycle: Cycle, number: u16) -> Self {
        Self(cycle << Self::NUMBER_BITS | u64::from(number))
    }

    fn cycle(self) -> Cycle {
        self.0 >> Self::NUMBER_BITS
    }

    fn number(self) -> u16 {
        self.0 as u16
    }
}

/// The accesses of a span that are still to come.
struct Accesses<'a> {
    addresses: &'a [u64],
    outcomes: &'a [Outcome],
    fills: &'a [Fill],
    next: usize,
}

pub struct Core {
    ideal: Ideal,
    width: u64,
    shape: crate::cpu::CoreShape,
    /// What fetching code from each [`Level`] costs.
    code_cycles: [Cycle; 4],

    /// In units of the time that a taken branch takes.
    fetch: u64,
    dispatch: Cycle,
    dispatched_slots: u64,
    /// What is holding up dispatch, and has not been charged yet.
    front: Delay,
    /// The issue slots charged so far.
    retired_slots: u64,
    last_commit: Cycle,

    number: u16,
    /// The number of the first instruction of the current iteration.
    iteration: u16,
    registers: [Value; 256],
    delays: Box<[Delay; IN_FLIGHT]>,
    window: Queue<Cycle>,
    load_queue: Queue<Cycle>,
    /// Each store's commit, and the miss that held it up.
    store_queue: Queue<(Cycle, Option<Site>)>,
    missed_store: Option<Site>,
    ports: Ports,
    memory: MemoryUnit,
}

impl Core {
    pub fn new(cpu: &Cpu, ideal: Ideal) -> Self {
        let beyond_l1 = |cycles: u32| Cycle::from(cycles.saturating_sub(cpu.l1i.cycles));
        Self {
            ideal,
            width: cpu.core.width.into(),
            shape: cpu.core.clone(),
            code_cycles: [
                0,
                beyond_l1(cpu.l2.cycles) / 2,
                beyond_l1(cpu.last_level.cycles),
                beyond_l1(cpu.dram_cycles()),
            ],
            fetch: 0,
            dispatch: 0,
            dispatched_slots: 0,
            front: Delay::default(),
            retired_slots: 0,
            last_commit: 0,
            number: 0,
            iteration: 0,
            registers: [Value::default(); 256],
            delays: Box::new([Delay::default(); IN_FLIGHT]),
            window: Queue::new(cpu.core.window),
            load_queue: Queue::new(cpu.core.load_queue),
            store_queue: Queue::new(cpu.core.store_queue),
            missed_store: None,
            ports: Ports::new(),
            memory: MemoryUnit::new(cpu),
        }
    }

    /// The cycles so far. The slots that listeners were told of add up to this times the width.
    pub fn cycles(&self) -> f64 {
        self.retired_slots as f64 / self.width as f64
    }

    /// Runs the first `steps` steps of the span that `outcomes` describes.
    pub fn run(
        &mut self,
        code: &Code,
        window: &Window,
        outcomes: &Outcomes,
        steps: usize,
        listener: &mut impl Listener,
    ) {
        let span = outcomes.start..outcomes.start + steps.min(outcomes.steps.len());
        let mut accesses = Accesses {
            addresses: window.addresses(span.clone()),
            outcomes: &outcomes.accesses,
            fills: &outcomes.fills,
            next: 0,
        };
        self.memory.last_fill = outcomes.earlier_fills;
        for (index, outcome) in span.zip(&outcomes.steps) {
            let step = &window.steps[index];
            if outcome.code != Level::L1 {
                self.fetch += self.code_cycles[outcome.code as usize] * u64::from(self.shape.taken_branches_per_cycle);
                self.wait_for_fetch(Stall::InstructionCache, step.site);
            }
            let mut complete = 0;
            for (site, op) in (step.site..).zip(step.ops(code)) {
                complete = self.execute(code, op, site, &mut accesses, listener);
            }
            if outcome.taken || outcome.mispredicted {
                self.branch(step, &window.steps[index + 1], *outcome, complete, listener);
            }
        }
    }

    #[inline(always)]
    fn branch(
        &mut self,
        step: &Step,
        next: &Step,
        outcome: StepOutcome,
        resolved: Cycle,
        listener: &mut impl Listener,
    ) {
        let site = step.site + Site::from(step.count) - 1;
        let per_cycle = u64::from(self.shape.taken_branches_per_cycle);
        if outcome.mispredicted && self.ideal != Ideal::Branch {
            let site = listener.mispredicted(site, next.site);
            listener.event(site, Event::Mispredict, 1);
            if matches!(step.branch, Branch::IndirectJump | Branch::IndirectCall) {
                listener.event(site, Event::IndirectMispredict, 1);
            }
            let penalty = Cycle::from(self.shape.mispredict_cycles);
            let resume = (resolved + penalty - 1).max(self.dispatch + 1);
            self.front =
                Delay::new(Stall::Mispredict, site, (resume - self.dispatch).min(penalty + REFILL_CYCLES) * self.width);
            (self.dispatch, self.dispatched_slots, self.fetch) = (resume, 0, resume * per_cycle);
        } else if outcome.taken {
            self.fetch = self.fetch.max(self.dispatch.saturating_sub(FETCH_LEAD) * per_cycle) + 1;
            if self.fetch >= (self.dispatch + 1) * per_cycle {
                self.wait_for_fetch(Stall::Fetch, site);
            }
        }
        if self.ideal == Ideal::Dependency
            && next.address <= step.address
            && matches!(step.branch, Branch::Conditional | Branch::Jump)
        {
            self.iteration = self.number;
        }
    }

    fn wait_for_fetch(&mut self, stall: Stall, site: Site) {
        self.hold_dispatch(self.fetch / u64::from(self.shape.taken_branches_per_cycle), stall, site);
    }

    fn hold_dispatch(&mut self, until: Cycle, stall: Stall, site: Site) {
        if until > self.dispatch {
            let lost = (until - self.dispatch) * self.width - self.dispatched_slots;
            let owed = u64::from(self.front.slots);
            let total = (owed + lost).min(lost.max(owed).max(REFILL_CYCLES * self.width));
            self.front = if lost >= owed {
                Delay::new(stall, site, total)
            } else {
                Delay::new(self.front.stall, self.front.site, total)
            };
            (self.dispatch, self.dispatched_slots) = (until, 0);
        }
    }

    /// Waits for an older instruction to give up its entry. That one is charged, as the oldest.
    #[inline(always)]
    fn wait_for_entry(&mut self, free: Cycle) {
        if free > self.dispatch {
            (self.dispatch, self.dispatched_slots, self.front.slots) = (free, 0, 0);
        }
    }

    /// With the chains between iterations cut, a value from an earlier one is ready.
    #[inline(always)]
    fn cutter(&self) -> impl Fn(Value) -> Value + use<> {
        let (cutting, iteration, age) =
            (self.ideal == Ideal::Dependency, self.iteration, self.number.wrapping_sub(self.iteration));
        move |value| if cutting && value.number().wrapping_sub(iteration) > age { Value::default() } else { value }
    }

    #[inline(always)]
    fn latest<const N: usize>(&self, registers: [u8; N]) -> Value {
        let values = registers.map(|register| self.registers[usize::from(register)]);
        let values = if self.ideal == Ideal::Dependency { values.map(self.cutter()) } else { values };
        values.into_iter().fold(Value::default(), Value::max)
    }

    /// When an instruction dispatched now can use `value`, and the delay that it takes on.
    #[inline(always)]
    fn wait_for(&self, value: Value) -> (Cycle, Delay) {
        if value.cycle() > self.dispatch {
            (value.cycle(), self.delays[usize::from(value.number()) % IN_FLIGHT])
        } else {
            (self.dispatch, self.front)
        }
    }

    /// Gives the cycle at which the operation completes.
    #[inline(always)]
    fn execute(
        &mut self,
        code: &Code,
        op: &Op,
        site: Site,
        accesses: &mut Accesses<'_>,
        listener: &mut impl Listener,
    ) -> Cycle {
        self.wait_for_entry(self.window.oldest());
        let mut touched = Touched::default();
        let (mut ready, mut delay) = (0, Delay::default());
        if !op.accesses.is_empty() {
            touched = self.access_memory(code, op, site, accesses, listener);
            (ready, delay) = (touched.loaded, touched.delay);
        }
        let operands = self.wait_for(self.latest(op.reads));
        let waits_for_load = ready > operands.0;
        if !waits_for_load {
            (ready, delay) = operands;
        }

        let divides = matches!(op.kind, Kind::IntegerDivide | Kind::FloatDivide);
        let (mut issue, mut latency) = (ready, Cycle::from(op.latency));
        if divides && self.ideal == Ideal::Divider {
            latency = 1;
        } else if op.usage.count > 0 && (divides || self.ideal != Ideal::Ports) {
            issue = self.ports.book(op.usage, ready, self.dispatch);
            for &usage in &code.usage[op.more_usage.start as usize..op.more_usage.end as usize] {
                issue = issue.max(self.ports.book(usage, ready, self.dispatch));
            }
            let (stall, cycles) =
                if divides { (Stall::Divider, issue - ready + latency) } else { (Stall::Ports, issue - ready) };
            delay.keep_larger(Delay::new(stall, site, cycles * self.width));
        } else if op.kind == Kind::Atomic {
            issue = ready.max(self.last_commit) + Cycle::from(self.shape.atomic_cycles);
            delay.keep_larger(Delay::new(Stall::Atomic, site, (issue - ready) * self.width));
        }
        let complete = issue + latency;
        let value = Value::new(complete, self.number);
        for register in op.writes {
            self.registers[usize::from(register)] = value;
        }

        let mut finished = complete;
        if touched.store_address > complete {
            (finished, delay) = (touched.store_address, touched.store_delay);
        }
        let waited = (finished * self.width).saturating_sub(self.retired_slots) as u32;
        if waited > 0 {
            let plain = delay.charge(waited, &mut self.front, listener);
            if plain > 0 {
                listener.slots(site, if waits_for_load { Stall::L1 } else { Stall::Dependency }, plain);
            }
        }
        listener.slots(site, Stall::Retiring, op.slots.into());
        self.delays[usize::from(self.number) % IN_FLIGHT] = delay;
        self.number = self.number.wrapping_add(1);
        let retire = (self.retired_slots + u64::from(waited)) / self.width + 1;
        self.retired_slots += u64::from(waited) + u64::from(op.slots);
        if op.slots > 0 {
            self.window.push(retire);
        }
        if touched.loaded > 0 {
            self.load_queue.push(retire);
        }
        if let Some((store, line)) = touched.store {
            self.commit(Store { value, ..store }, line, retire, site);
        }

        self.dispatched_slots += u64::from(op.slots);
        while self.dispatched_slots >= self.width {
            self.dispatched_slots -= self.width;
            self.dispatch += 1;
        }
        complete
    }

    /// Stores reach the cache in order, after they retire and once their `line` is there.
    #[inline(always)]
    fn commit(&mut self, store: Store, line: Cycle, retire: Cycle, site: Site) {
        if line > retire.max(self.last_commit) {
            self.missed_store = Some(site);
        } else if retire >= self.last_commit {
            self.missed_store = None;
        }
        self.last_commit = self.last_commit.max(retire).max(line);
        self.store_queue.push((self.last_commit, self.missed_store));
        self.memory.stores.push(Store { commit: self.last_commit + 1, ..store });
    }

    #[inline(always)]
    fn access_memory(
        &mut self,
        code: &Code,
        op: &Op,
        site: Site,
        accesses: &mut Accesses<'_>,
        listener: &mut impl Listener,
    ) -> Touched {
        let kinds = code.accesses_of(op);
        if kinds[0].kind != AccessKind::Store {
            self.wait_for_entry(self.load_queue.oldest());
        }
        if matches!(kinds[kinds.len() - 1].kind, AccessKind::Store | AccessKind::Modify) {
            match self.store_queue.oldest() {
                (free, Some(missed)) => self.hold_dispatch(free, Stall::StoreMiss, missed),
                (free, None) => self.wait_for_entry(free),
            }
        }
        let (addressed, inherited) = self.wait_for(self.latest(op.address_reads));
        let mut touched = Touched::default();
        for access in kinds {
            let (address, mut outcome) = (accesses.addresses[accesses.next], accesses.outcomes[accesses.next]);
            accesses.next += 1;
            let mut fills;
            (fills, accesses.fills) = accesses.fills.split_at(outcome.started.into());
            if self.ideal == Ideal::Memory {
                (outcome, fills) = (Outcome::default(), &[]);
            }
            let mut book = |usage: [crate::code::Usage; 2]| match self.ideal {
                Ideal::Ports => addressed,
                _ => self.ports.book(usage[usize::from(op.vector)], addressed, self.dispatch),
            };
            let issue = book(if access.kind == AccessKind::Store { code.store_usage } else { code.load_usage });
            let stored = if access.kind == AccessKind::Modify { book(code.store_usage) } else { issue };
            let mut delay = inherited;
            delay.keep_larger(Delay::new(Stall::Ports, site, (issue.max(stored) - addressed) * self.width));
            let request = Request { address, bytes: access.bytes, outcome, site, issue, chased: inherited.after_miss };
            let (line, missed) = self.memory.reach(&request, fills, listener);

            if matches!(access.kind, AccessKind::Store | AccessKind::Modify) {
                let store = Store { address, bytes: access.bytes, ..Store::default() };
                let line = if missed.slots > 0 { line } else { 0 };
                touched.store = Some((store, line.max(touched.store.map_or(0, |(_, other)| other))));
                (touched.store_address, touched.store_delay) = (stored + 1, delay);
            }
            if matches!(access.kind, AccessKind::Load | AccessKind::Modify) {
                let loaded = self.memory.load(&request, (line, missed), self.ideal, self.cutter(), listener);
                let ready = loaded.ready + if op.vector { self.shape.vector_load_cycles.into() } else { 0 };
                if ready > touched.loaded {
                    delay = loaded.forwarded.map_or(delay, |value| self.wait_for(value).1);
                    delay.keep_larger(loaded.delay);
                    delay.after_miss |= loaded.delay.after_miss;
                    (touched.loaded, touched.delay) = (ready, delay);
                }
            }
        }
        touched
    }
}

/// What an operation's accesses come to.
#[derive(Default)]
struct Touched {
    /// When its last load has its data, or zero.
    loaded: Cycle,
    delay: Delay,
    /// When its store has an address, or zero.
    store_address: Cycle,
    store_delay: Delay,
    /// Its last store, and when the line for it is there.
    store: Option<(Store, Cycle)>,
}
