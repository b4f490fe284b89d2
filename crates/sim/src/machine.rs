//! The first pass over a trace: what the caches, TLBs and predictors make of it.

use crate::code::Code;
use crate::memory::{Fill, Hierarchy, Layout, Level, Outcome};
use crate::predictor::Predictor;
use crate::window::{Span, Window};
use crate::{Cpu, LINE_BYTES, Listener};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepOutcome {
    /// Where its code came from.
    pub code: Level,
    pub taken: bool,
    pub mispredicted: bool,
}

/// What happened in one span of a window. The core can replay it, or any part from its start, many times.
#[derive(Debug, Default)]
pub struct Outcomes {
    pub(crate) start: usize,
    pub(crate) steps: Vec<StepOutcome>,
    pub(crate) accesses: Vec<Outcome>,
    pub(crate) fills: Vec<Fill>,
}

/// The state that a program leaves in a core's caches and predictors.
pub struct Machine {
    memory: Hierarchy,
    predictor: Predictor,
    last_code_line: u64,
}

impl Machine {
    pub fn new(cpu: &Cpu) -> Self {
        Self { memory: Hierarchy::new(cpu), predictor: Predictor::new(cpu.core.predictor_entries), last_code_line: 0 }
    }

    /// The program has run untraced, so what the caches hold is unknown. The predictor keeps its training.
    pub fn skip(&mut self) {
        self.memory.forget();
        self.predictor.interrupt();
    }

    pub fn set_layout(&mut self, layout: Layout) {
        self.memory.layout = layout;
    }

    pub fn observe(
        &mut self,
        code: &Code,
        window: &Window,
        span: Span,
        outcomes: &mut Outcomes,
        listener: &mut impl Listener,
    ) {
        outcomes.start = span.start;
        outcomes.steps.clear();
        outcomes.accesses.clear();
        for index in span {
            let step = &window.steps[index];
            let mut outcome = StepOutcome::default();
            for line in step.address / LINE_BYTES..=(step.end() - 1) / LINE_BYTES {
                let previous = std::mem::replace(&mut self.last_code_line, line);
                if line != previous {
                    let source = self.memory.fetch(line);
                    // Fetch runs ahead along straight code.
                    if line != previous + 1 {
                        outcome.code = outcome.code.max(source);
                    }
                }
            }
            let addresses = window.addresses(index..index + 1);
            for (access, &address) in (code.ops[step.first_op as usize].accesses.start..).zip(addresses) {
                let (bytes, instruction) =
                    (code.accesses[access as usize].bytes, code.access_ops[access as usize] - step.first_op);
                outcomes.accesses.push(self.memory.access(access, address, bytes, step.site_of(instruction), listener));
            }
            if let Some(next) = window.steps.get(index + 1) {
                outcome.taken = step.branch != crate::window::Branch::None && next.address != step.end();
                outcome.mispredicted = !self.predictor.predict(step.branch, step.end(), next.address);
            }
            outcomes.steps.push(outcome);
        }
        self.memory.take_fills(&mut outcomes.fills);
    }
}
