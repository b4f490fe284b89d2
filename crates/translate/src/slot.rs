//! The layout of the memory that one thread uses while it runs translated code, as offsets from its `gs` base.

/// The native address at which the thread goes on, once it has left a block indirectly or is leaving for good.
pub const TARGET: u32 = 0;
/// Where the next block logs, in bytes from [`LOG_END`]. It counts up, and the thread leaves once it is not negative.
pub const CURSOR: u32 = 8;
/// A copy of the thread's `fs` base, to log the addresses of thread-local data.
pub const FS_BASE: u32 = 16;
/// The native values of borrowed registers, by register number.
pub const SAVED: u32 = 64;
/// The indices of a gather, while they are logged.
pub const LANES: u32 = 192;

/// The most words that one block logs, with its header. The last block may run this far past [`LOG_END`].
pub const MAX_BLOCK_WORDS: usize = 256;
/// The size of the log.
pub const LOG_WORDS: usize = 1 << 16;
pub const LOG_END: u32 = 256 + 8 * LOG_WORDS as u32;
pub const BYTES: usize = (LOG_END as usize + 8 * MAX_BLOCK_WORDS).next_multiple_of(4096);

pub const fn saved(register: u8) -> u32 {
    SAVED + 8 * register as u32
}
