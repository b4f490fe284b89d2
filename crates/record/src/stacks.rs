//! Call stacks, each stored once as a call and the stack around it.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use stallscope_symbols::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNo(pub u32);

#[derive(Default)]
pub struct Stacks(IndexSet<(Option<StackNo>, Location), FxBuildHasher>);

impl Stacks {
    /// `call` is the last byte of a call instruction.
    pub fn push(&mut self, outer: Option<StackNo>, call: Location) -> StackNo {
        StackNo(self.0.insert_full((outer, call)).0 as u32)
    }

    /// The stack around the innermost call, and that call.
    pub fn pop(&self, stack: StackNo) -> (Option<StackNo>, Location) {
        self.0[stack.0 as usize]
    }

    pub fn innermost(&self, stack: Option<StackNo>) -> Option<Location> {
        stack.map(|stack| self.pop(stack).1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
