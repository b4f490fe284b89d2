//! Finds out whether a process has restartable sequences. The kernel aborts one by its address, so a copy is unsafe.

use std::fs::File;
use std::path::Path;

use object::elf::FileHeader64;
use object::read::ReadCache;
use object::read::elf::FileHeader;
use rustc_hash::FxHashMap;
use stallscope_process::{Backing, MemoryMap, Tid};

/// Where librseq and tcmalloc put the descriptors of theirs.
const SECTION: &[u8] = b"__rseq_cs";

/// What was found for each file, by its inode.
#[derive(Default)]
pub struct Sequences(FxHashMap<u64, bool>);

impl Sequences {
    pub fn are_in(&mut self, tid: Tid, map: &MemoryMap) -> bool {
        map.iter().filter(|mapping| mapping.executable).any(|mapping| match &mapping.backing {
            Backing::File { path, inode } => {
                *self.0.entry(*inode).or_insert_with(|| has_section(tid, path).unwrap_or(false))
            }
            _ => false,
        })
    }
}

fn has_section(tid: Tid, path: &Path) -> Option<bool> {
    let path = Path::new(&format!("/proc/{}/root", tid.0)).join(path.strip_prefix("/").ok()?);
    let file = ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?);
    let header = FileHeader64::<object::LittleEndian>::parse(&file).ok()?;
    Some(header.sections(object::LittleEndian, &file).ok()?.section_by_name(object::LittleEndian, SECTION).is_some())
}
