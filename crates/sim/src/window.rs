//! A stretch of a trace, laid out so that the model can pass over it several times.

use std::ops::Range;

use stallscope_isa::{Flow, Instruction, Kind};

use crate::code::{Code, Op, Prepared};
use crate::{LINE_BYTES, Site};

/// A repeated instruction is modelled for this many lines at most.
const MAX_REPEAT_LINES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    /// Also a branch whose outcome the trace does not show.
    None,
    Conditional,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
}

/// Consecutive operations, of which only the last may branch.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub address: u64,
    pub first_op: u32,
    /// The site of the first operation.
    pub site: Site,
    /// The index of its first address.
    pub first_address: u32,
    pub bytes: u16,
    pub count: u8,
    pub branch: Branch,
}

impl Step {
    #[inline]
    pub fn ops<'a>(&self, code: &'a Code) -> &'a [Op] {
        &code.ops[self.first_op as usize..][..usize::from(self.count)]
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.bytes)
    }
}

/// A range of a window's steps.
pub type Span = Range<usize>;

#[derive(Debug, Default)]
pub struct Window {
    pub(crate) steps: Vec<Step>,
    pub(crate) addresses: Vec<u64>,
}

impl Window {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.addresses.clear();
    }

    /// How many steps it has.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The addresses that `span` accesses, in order.
    pub fn addresses(&self, span: Span) -> &[u64] {
        let index = |step: usize| self.steps.get(step).map_or(self.addresses.len(), |step| step.first_address as usize);
        &self.addresses[index(span.start)..index(span.end)]
    }

    /// Calls `visit` with the site, address and size of each instruction's first access in `span`.
    pub fn for_each_access(&self, code: &Code, span: Span, mut visit: impl FnMut(Site, u64, u16)) {
        for step in &self.steps[span] {
            let mut next = step.first_address as usize;
            for (site, op) in (step.site..).zip(step.ops(code)) {
                if let Some(access) = code.accesses_of(op).first() {
                    visit(site, self.addresses[next], access.bytes);
                    next += op.accesses.len();
                }
            }
        }
    }

    /// The next block does not follow from the last.
    pub fn gap(&mut self) {
        if let Some(last) = self.steps.last_mut() {
            last.branch = Branch::None;
        }
    }

    /// Adds the first `count` instructions of `block`, with the words that they logged.
    #[inline]
    pub fn push(&mut self, prepared: Prepared, block: &[Instruction], count: usize, words: &[u64], site: Site) {
        if prepared.repeats {
            self.push_with_repeats(prepared, block, count, words, site);
        } else {
            self.push_plain(prepared.first_op, &block[..count], words, site);
        }
    }

    #[inline]
    fn push_plain(&mut self, first_op: u32, ran: &[Instruction], words: &[u64], site: Site) {
        let (Some(first), Some(last)) = (ran.first(), ran.last()) else { return };
        self.steps.push(Step {
            address: first.address,
            first_op,
            site,
            first_address: self.addresses.len() as u32,
            bytes: (last.next_address() - first.address) as u16,
            count: ran.len() as u8,
            branch: match last.flow {
                Flow::Next | Flow::System | Flow::Trap => Branch::None,
                Flow::Conditional(_) => Branch::Conditional,
                Flow::Jump(_) => Branch::Jump,
                Flow::IndirectJump => Branch::IndirectJump,
                Flow::Call(_) => Branch::Call,
                Flow::IndirectCall => Branch::IndirectCall,
                Flow::Return => Branch::Return,
            },
        });
        self.addresses.extend_from_slice(words);
    }

    /// Each line that a repeated instruction handles becomes a step of its own.
    #[cold]
    fn push_with_repeats(
        &mut self,
        prepared: Prepared,
        block: &[Instruction],
        count: usize,
        mut words: &[u64],
        site: Site,
    ) {
        let mut line_op = prepared.first_op + block.len() as u32;
        let mut done = 0;
        for piece in block[..count].split_inclusive(|instruction| instruction.kind == Kind::Repeat) {
            let repeat = piece.last().filter(|last| last.kind == Kind::Repeat);
            let own;
            (own, words) = words.split_at(piece.iter().map(Instruction::trace_words).sum());
            let (plain, logged) = own.split_at(own.len() - repeat.map_or(0, Instruction::trace_words));
            self.push_plain(prepared.first_op + done, piece, plain, site + done);
            done += piece.len() as u32;
            let (Some(repeat), [starts @ .., before, after]) = (repeat, logged) else { continue };
            let bytes = before
                .saturating_sub(*after)
                .saturating_mul(repeat.accesses.first().map_or(0, |access| access.bytes.into()));
            for line in 0..bytes.div_ceil(LINE_BYTES).min(MAX_REPEAT_LINES) {
                let first_address = self.addresses.len() as u32;
                let (address, site) = (repeat.address, site + done - 1);
                self.steps.push(Step {
                    address,
                    first_op: line_op,
                    site,
                    first_address,
                    bytes: repeat.length.into(),
                    count: 1,
                    branch: Branch::None,
                });
                self.addresses
                    .extend(starts.iter().map(|start| (start & !(LINE_BYTES - 1)).wrapping_add(line * LINE_BYTES)));
            }
            line_op += 1;
        }
    }
}
