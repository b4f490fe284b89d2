//! Asserts what must hold of any trace, whatever made it.

use stallscope_isa::{Flow, Instruction, Kind};
use stallscope_process::RuntimeAddr;

use crate::{BlockId, Event, Program};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("{0:?} was never defined")]
    UnknownBlock(BlockId),
    #[error("{0:?} ran for an impossible number of instructions")]
    BadCount(BlockId),
    #[error("the trace ends inside {0:?}")]
    Truncated(BlockId),
    #[error("{0:?} has a branch before its end")]
    BranchInside(BlockId),
    #[error("control went from {from:?} to {to:?}, where that instruction cannot lead")]
    Discontinuity { from: RuntimeAddr, to: RuntimeAddr },
    #[error("the count of the repeated instruction at {0:?} went up")]
    RepeatGrew(RuntimeAddr),
}

/// Checks one thread's trace, a chunk at a time.
#[derive(Debug, Default)]
pub struct Checker {
    last: Option<Instruction>,
    /// How many instructions the checked chunks hold.
    pub instructions: u64,
}

impl Checker {
    pub fn check(&mut self, program: &Program, words: &[u64]) -> Result<(), Violation> {
        let carried = self.last.take();
        let mut last = carried.as_ref();
        for event in program.read(words) {
            let Event::Ran { id, block, count, mut words } = event? else {
                last = None;
                continue;
            };
            if let Some(from) = last.filter(|from| !can_lead(from, block.address().0)) {
                return Err(Violation::Discontinuity { from: RuntimeAddr(from.address), to: block.address() });
            }
            for (index, instruction) in block.instructions[..count].iter().enumerate() {
                if instruction.flow != Flow::Next && index + 1 < block.instructions.len() {
                    return Err(Violation::BranchInside(id));
                }
                let own;
                (own, words) = words.split_at(instruction.trace_words());
                if instruction.kind == Kind::Repeat && own[own.len() - 1] > own[own.len() - 2] {
                    return Err(Violation::RepeatGrew(RuntimeAddr(instruction.address)));
                }
            }
            self.instructions += count as u64;
            last = Some(&block.instructions[count - 1]);
        }
        self.last = last.cloned();
        Ok(())
    }
}

fn can_lead(from: &Instruction, to: u64) -> bool {
    match from.flow {
        Flow::Next | Flow::System => to == from.next_address(),
        Flow::Conditional(target) => to == target || to == from.next_address(),
        Flow::Jump(target) | Flow::Call(target) => to == target,
        Flow::IndirectJump | Flow::IndirectCall | Flow::Return => true,
        Flow::Trap => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Definitions, Header};
    use stallscope_isa::Architecture;

    /// Block 0 loads and loops or falls into block 1; block 2 lies elsewhere.
    fn check(words: &[u64]) -> Result<u64, Violation> {
        let mut definitions = Definitions::default();
        definitions.push(RuntimeAddr(0x100), &[0x48, 0x8b, 0x00, 0x75, 0xfb]);
        definitions.push(RuntimeAddr(0x105), &[0x90]);
        definitions.push(RuntimeAddr(0x200), &[0x90]);
        let mut program = Program::new(Architecture::X86_64);
        program.define(&definitions);
        let mut checker = Checker::default();
        checker.check(&program, words).map(|()| checker.instructions)
    }

    #[test]
    fn a_loop_and_its_exit_pass() {
        assert_eq!(check(&[0, 0xa0, 0, 0xb0, 1]), Ok(5));
    }

    #[test]
    fn a_jump_from_nowhere_needs_a_gap() {
        let jump = Violation::Discontinuity { from: RuntimeAddr(0x103), to: RuntimeAddr(0x200) };
        assert_eq!(check(&[0, 0xa0, 2]), Err(jump));
        assert_eq!(check(&[Header::Partial(BlockId(0), 1).encode(), 0xa0, Header::Gap.encode(), 2]), Ok(2));
    }

    #[test]
    fn damage_is_named() {
        assert_eq!(check(&[0]), Err(Violation::Truncated(BlockId(0))));
        assert_eq!(check(&[9]), Err(Violation::UnknownBlock(BlockId(9))));
        assert_eq!(check(&[Header::Partial(BlockId(1), 2).encode()]), Err(Violation::BadCount(BlockId(1))));
    }
}
