//! Machine code as neutral instructions, and a function's loops.
//!
//! No I/O happens here. Nothing above this crate knows an architecture, except the translator.

mod instruction;
mod loops;
pub mod x86;

pub use instruction::{Access, AccessKind, Flow, Form, Instruction, Kind, Register};
pub use loops::{Loop, LoopForest};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    X86_64,
}

/// The outline of an instruction: all that finding loops needs, and much cheaper than decoding it fully.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// Compilers put such instructions between blocks, where nothing reaches them.
    pub padding: bool,
}

impl Architecture {
    /// Decodes `code`, which lies at `address`, up to its end or its first invalid instruction.
    pub fn decode(self, code: &[u8], address: u64) -> Vec<Instruction> {
        match self {
            Self::X86_64 => x86::decode(code, address),
        }
    }

    /// Like [`decode`](Self::decode), but only outlines, and goes on past invalid bytes.
    pub fn outline(self, code: &[u8], address: u64) -> Vec<Outline> {
        match self {
            Self::X86_64 => x86::outline(code, address),
        }
    }

    /// Each instruction's address and assembly text.
    pub fn disassemble(self, code: &[u8], address: u64) -> Vec<(u64, String)> {
        match self {
            Self::X86_64 => x86::disassemble(code, address),
        }
    }
}
