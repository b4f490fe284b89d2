//! One address space: moves its threads into translated code and back, and collects what they log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use stallscope_process::{MemoryMap, Pid, RuntimeAddr, StackSnapshot, ThreadProbe, Tid, now};
use stallscope_trace::{Definitions, Header};
use stallscope_translate::{Cache, CacheFull, Entry, Unfinished, slot};

use crate::arena::{self, Arena, Slot};
use crate::code::{Pages, Reader};
use crate::memory::RemoteMemory;
use crate::ptrace::{self, NO_SYSCALL, Regs};
use crate::rseq::Sequences;
use crate::{ImageId, Obstacle, inject};

const USER_CS_64: u64 = 0x33;

pub struct Image {
    pub id: ImageId,
    pid: Pid,
    memory: Option<RemoteMemory>,
    map: Arc<MemoryMap>,
    map_time: Duration,
    translation: Option<Translation>,
    /// The code may have changed since it was last compared with its translations.
    pub suspect: bool,
    /// It gets no more bursts.
    pub barred: bool,
    sequences: Sequences,
}

struct Translation {
    arena: Arena,
    cache: Cache,
    pages: Pages,
    /// The cache is cleared as soon as every thread has left it.
    full: bool,
}

/// A thread's stay in translated code.
#[derive(Debug)]
pub struct Stay {
    slot: Slot,
    /// Where its part of the log begins, in words from the log's end.
    start: i64,
}

/// Where a thread goes next.
pub enum Route {
    /// Into translated code, with these registers.
    Translated(Regs),
    SystemCall,
    Native,
    /// Nowhere, until another thread leaves translated code.
    Busy,
    /// Natively, and the process is traced no more.
    Barred(Obstacle),
}

impl Image {
    pub fn new(id: ImageId, pid: Pid) -> Self {
        let (map, map_time) = Default::default();
        Self {
            id,
            pid,
            memory: None,
            map,
            map_time,
            translation: None,
            suspect: true,
            barred: false,
            sequences: Sequences::default(),
        }
    }

    pub fn map(&self) -> &Arc<MemoryMap> {
        &self.map
    }

    /// Reads the mappings again if they are older than `age`, or show no code at `ip`.
    pub fn refresh_map(&mut self, tid: Tid, ip: u64, age: Duration) {
        if now() - self.map_time >= age || !self.map.find(ip).is_some_and(|mapping| mapping.executable) {
            self.map_time = now();
            if let Ok(map) = MemoryMap::read(tid) {
                self.map = Arc::new(map);
            }
        }
    }

    fn memory(&mut self, tid: Tid) -> io::Result<&RemoteMemory> {
        Ok(match &mut self.memory {
            Some(memory) => memory,
            none => none.insert(RemoteMemory::open(tid)?),
        })
    }

    pub fn snapshot(&mut self, tid: Tid, regs: &Regs) -> StackSnapshot {
        let bare = |_| StackSnapshot { ip: RuntimeAddr(regs.rip), ..StackSnapshot::default() };
        self.memory(tid).map_or_else(bare, |memory| memory.snapshot(regs))
    }

    /// Why this thread must not be traced now.
    pub fn obstacle(&self, tid: Tid, regs: &Regs, own_filters: Option<&str>) -> Option<Obstacle> {
        let probe = ThreadProbe::new(self.pid, tid);
        if regs.cs != USER_CS_64 {
            Some(Obstacle::Not64Bit)
        } else if regs.gs_base != 0 {
            Some(Obstacle::UsesGs)
        } else if probe.status_field("Seccomp_filters").is_some_and(|filters| Some(filters.as_str()) != own_filters)
            || probe.status_field("Seccomp").is_some_and(|mode| mode == "1")
        {
            Some(Obstacle::Seccomp)
        } else {
            probe.status_field("x86_Thread_features").filter(|on| on.contains("shstk")).map(|_| Obstacle::ShadowStack)
        }
    }

    pub fn has_arena(&self) -> bool {
        self.translation.is_some()
    }

    /// Has the stopped thread map the arena.
    pub fn set_up(&mut self, tid: Tid, regs: &Regs) -> io::Result<()> {
        self.refresh_map(tid, regs.rip, Duration::ZERO);
        let (pid, map) = (self.pid, self.map.clone());
        let arena = inject::map_arena(pid, tid, regs, self.memory(tid)?, &map)?;
        self.translation =
            Some(Translation { arena, cache: Cache::new(arena::CODE_BYTES), pages: Pages::default(), full: false });
        Ok(())
    }

    /// Whether the system call in `regs` may change code that was translated.
    pub fn is_touched_by(&self, regs: &Regs) -> bool {
        let touches = |start: u64| {
            self.translation.as_ref().is_some_and(|it| it.pages.any_within(start..start.saturating_add(regs.rsi)))
        };
        match regs.orig_rax as i64 {
            libc::SYS_mmap | libc::SYS_munmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect | libc::SYS_madvise => {
                touches(regs.rdi)
            }
            libc::SYS_mremap => touches(regs.rdi) || touches(regs.r8),
            libc::SYS_shmdt => true,
            _ => false,
        }
    }

    pub fn take_definitions(&mut self) -> Definitions {
        self.translation.as_mut().map(|it| it.cache.take_definitions()).unwrap_or_default()
    }

    /// Finds the way on from the native registers `regs`. A new stay may log `words` words.
    pub fn route(&mut self, tid: Tid, regs: &Regs, stay: &mut Option<Stay>, words: usize) -> Route {
        let suspect = std::mem::take(&mut self.suspect);
        let map_time = self.map_time;
        self.refresh_map(tid, regs.rip, if suspect { Duration::ZERO } else { Duration::MAX });
        let (Some(it), Some(memory)) = (&mut self.translation, &self.memory) else { return Route::Native };
        if self.map_time != map_time {
            if self.sequences.are_in(tid, &self.map) {
                return Route::Barred(Obstacle::Rseq);
            }
            for page in it.pages.take_stale(tid, &self.map, memory) {
                it.cache.invalidate_page(page, &mut it.arena);
            }
        }
        if it.full && it.arena.is_idle() {
            it.cache.clear(&mut it.arena);
            (it.pages, it.full) = Default::default();
        }
        it.pages.forget_volatile();
        let mut reader = Reader { pages: &mut it.pages, memory, map: &self.map };
        let offset = match it.cache.enter(RuntimeAddr(regs.rip), &mut reader, &mut it.arena) {
            Ok(Entry::Translated(offset)) => offset,
            Ok(Entry::SystemCall) => return Route::SystemCall,
            Ok(Entry::Native) => return Route::Native,
            Err(CacheFull) => {
                it.full = true;
                return Route::Busy;
            }
        };
        let stay = match stay {
            Some(stay) => stay,
            None => {
                let Some(slot) = it.arena.take_slot() else { return Route::Busy };
                let start = -(words.clamp(1, slot::LOG_WORDS) as i64);
                it.arena.set(&slot, slot::CURSOR, (8 * start) as u64);
                it.arena.set(&slot, slot::FS_BASE, regs.fs_base);
                stay.insert(Stay { slot, start })
            }
        };
        let (rip, gs_base) = (it.arena.code().start + u64::from(offset), it.arena.address_of(&stay.slot));
        Route::Translated(Regs { rip, gs_base, orig_rax: NO_SYSCALL, ..*regs })
    }

    fn arena(&self) -> &Arena {
        &self.translation.as_ref().expect("a stay needs an arena").arena
    }

    fn cursor(&self, stay: &Stay) -> i64 {
        self.arena().get(&stay.slot, slot::CURSOR) as i64 / 8
    }

    pub fn is_log_full(&self, stay: &Stay) -> bool {
        self.cursor(stay) >= 0
    }

    /// Turns the registers of a thread that stopped during `stay` into the native ones.
    pub fn recover(&self, stay: &Stay, regs: &mut Regs) -> Option<Unfinished> {
        let it = self.translation.as_ref()?;
        let offset = it.arena.code().contains(&regs.rip).then(|| (regs.rip - it.arena.code().start) as u32)?;
        let read_slot = |offset: u32| it.arena.get(&stay.slot, offset);
        let recovered = ptrace::with_numbered(regs, |numbered| it.cache.recover(offset, numbered, read_slot))?;
        (regs.rip, regs.gs_base, regs.orig_rax) = (recovered.next.0, 0, NO_SYSCALL);
        Some(recovered.unfinished)
    }

    /// Ends a stay, and appends its log to `words`. `stopped_at` is what [`recover`](Self::recover) gave, with `rcx`.
    pub fn end_stay(&mut self, stay: Stay, stopped_at: Option<(Unfinished, u64)>, words: &mut Vec<u64>) {
        let arena = self.arena();
        let end = self.cursor(&stay) - stopped_at.map_or(0, |(unfinished, _)| i64::from(unfinished.ahead));
        words.extend(arena.log(&stay.slot, stay.start..end));
        if let Some((unfinished, rcx)) = stopped_at {
            let repeating = unfinished.repeat_words > 0;
            let count = u16::from(unfinished.instructions) + u16::from(repeating);
            if count > 0 {
                let logged = i64::from(unfinished.words) + i64::from(unfinished.repeat_words);
                words.push(Header::Partial(unfinished.block, count).encode());
                words.extend(arena.log(&stay.slot, end + 1..end + 1 + logged).chain(repeating.then_some(rcx)));
            }
        }
        self.translation.as_mut().expect("a stay needs an arena").arena.return_slot(stay.slot);
    }
}
