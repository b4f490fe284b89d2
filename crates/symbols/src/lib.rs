//! Turns addresses into modules, functions, inline chains and lines, and stacks into call chains.
//!
//! Missing or damaged debug info gives a poorer answer, never an error.

mod debug;
mod functions;
mod module;
mod names;
mod space;

pub use debug::{DebugInfo, Frame};
pub use functions::Function;
pub use module::{Module, ModuleId, Modules};
pub use space::{AddressSpace, Caller, Location, UnwindCache};
