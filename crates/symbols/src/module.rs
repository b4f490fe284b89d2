//! An executable or a library, opened once however many processes map it.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment};
use rustc_hash::FxHashMap;
use stallscope_process::{Backing, FileAddr, Mapping, MemoryMap, PAGE_BYTES, Pid, Tid};

use crate::functions::{Function, Functions};

/// Where distributions install separate debug info.
pub(crate) const DEBUG_ROOT: &str = "/usr/lib/debug";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleId(pub u32);

/// Part of a module's file.
#[derive(Clone)]
pub(crate) struct Bytes {
    whole: Arc<dyn Deref<Target = [u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    fn new(whole: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..whole.len(), whole: Arc::new(whole) }
    }

    pub(crate) fn map(file: &File) -> Option<Self> {
        // SAFETY: it is only read. Linkers and package managers replace a file, and do not write into it.
        unsafe { Mmap::map(file) }.ok().map(Self::new)
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.whole[self.range.clone()]
    }
}

struct Segment {
    address: u64,
    offsets: Range<u64>,
    executable: bool,
}

pub struct Module {
    pub id: ModuleId,
    /// Where the program found it, or a name in brackets if it is no file.
    pub path: PathBuf,
    pub build_id: Option<String>,
    /// Held open, so that it can still be read after it is deleted or rebuilt.
    file: Option<File>,
    pub(crate) bytes: Bytes,
    segments: Vec<Segment>,
    functions: OnceLock<Functions>,
}

impl Module {
    fn new(id: ModuleId, path: PathBuf, file: Option<File>, bytes: Option<Bytes>) -> Self {
        let bytes = bytes.unwrap_or_default();
        let object = object::File::parse(&*bytes).ok();
        let segments = object.iter().flat_map(|object| object.segments()).map(|segment| {
            let (offset, length) = segment.file_range();
            Segment {
                address: segment.address(),
                offsets: offset..offset.saturating_add(length),
                executable: segment.permissions().executable(),
            }
        });
        let segments = segments.collect();
        let build_id = object
            .and_then(|object| object.build_id().ok()?)
            .map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect());
        Self { id, path, build_id, file, bytes, segments, functions: OnceLock::new() }
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy().into_owned()
    }

    /// A path at which its own contents can be opened now.
    pub(crate) fn readable_path(&self) -> Option<PathBuf> {
        let file = self.file.as_ref()?;
        let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        let in_place = self.path.metadata().map(identity).ok() == file.metadata().map(identity).ok();
        Some(if in_place { self.path.clone() } else { format!("/proc/self/fd/{}", file.as_raw_fd()).into() })
    }

    /// The separate file that holds its debug info, where distributions and `objcopy` put one.
    pub(crate) fn debug_file(&self) -> Option<PathBuf> {
        let by_id = self
            .build_id
            .as_ref()
            .and_then(|id| id.split_at_checked(2))
            .map(|(head, rest)| format!("{DEBUG_ROOT}/.build-id/{head}/{rest}.debug"));
        if let Some(path) = by_id.map(PathBuf::from).filter(|path| path.is_file()) {
            return Some(path);
        }
        let object = object::File::parse(&*self.bytes).ok()?;
        let name = std::ffi::OsStr::from_bytes(object.gnu_debuglink().ok()??.0);
        let folder = self.path.parent()?;
        let folders =
            [folder.to_owned(), folder.join(".debug"), Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").ok()?)];
        let same_build = |path: &PathBuf| {
            let bytes = File::open(path).ok().and_then(|file| Bytes::map(&file));
            bytes.is_some_and(|bytes| {
                object::File::parse(&*bytes).is_ok_and(|debug| debug.build_id().ok() == object.build_id().ok())
            })
        };
        folders.iter().map(|folder| folder.join(name)).filter(|path| *path != self.path).find(same_build)
    }

    /// A section's addresses and contents.
    pub(crate) fn section(&self, name: &str) -> Option<(Range<u64>, Bytes)> {
        let object = object::File::parse(&*self.bytes).ok()?;
        let section = object.section_by_name(name)?;
        let (offset, length) = section.file_range()?;
        let range = offset as usize..offset.checked_add(length)? as usize;
        self.bytes.get(range.clone())?;
        Some((section.address()..section.address().checked_add(length)?, Bytes { range, ..self.bytes.clone() }))
    }

    /// What to subtract from an address in `mapping` to get the module's own.
    pub(crate) fn bias(&self, mapping: &Mapping) -> u64 {
        let file_start = mapping.range.start.wrapping_sub(mapping.offset);
        let mapped = |segment: &&Segment| {
            (segment.offsets.start & !(PAGE_BYTES - 1)..segment.offsets.end).contains(&mapping.offset)
        };
        match self.segments.iter().filter(|segment| segment.executable).find(mapped) {
            Some(segment) => file_start.wrapping_add(segment.offsets.start).wrapping_sub(segment.address),
            None if mapping.backing == Backing::Anonymous => 0,
            None => file_start,
        }
    }

    pub fn code(&self, range: Range<FileAddr>) -> Option<&[u8]> {
        self.segments.iter().find_map(|segment| {
            let start = segment.offsets.start.checked_add(range.start.0.checked_sub(segment.address)?)?;
            let end = start.checked_add(range.end.0 - range.start.0).filter(|&end| end <= segment.offsets.end)?;
            self.bytes.get(start as usize..end as usize)
        })
    }

    fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| Functions::read(self))
    }

    /// The function around `address`: a symbol, or else a range of the unwind table, or else a piece of the code.
    pub fn function_at(&self, address: FileAddr) -> Function {
        self.functions().at(address)
    }

    /// Whether `address` is in the stubs through which the module calls other modules.
    pub fn is_linkage_table(&self, address: FileAddr) -> bool {
        self.functions().linkage_tables.iter().any(|range| range.contains(&address.0))
    }

    /// Its demangled name, or the module and offset if it has none.
    pub fn function_name(&self, function: &Function) -> String {
        self.functions()
            .name(function)
            .map_or_else(|| format!("{}+{:#x}", self.name(), function.start.0), |name| crate::names::demangle(&name))
    }
}

/// Every module met so far. Threads share it.
#[derive(Default)]
pub struct Modules(Mutex<Known>);

#[derive(Default)]
struct Known {
    modules: Vec<Arc<Module>>,
    ids: FxHashMap<Backing, ModuleId>,
}

impl Modules {
    pub fn get(&self, id: ModuleId) -> Arc<Module> {
        self.0.lock().expect("no thread panics with the lock").modules[id.0 as usize].clone()
    }

    /// The module behind a mapping of process `pid`.
    pub fn open(&self, pid: Pid, backing: &Backing) -> Arc<Module> {
        let Known { modules, ids } = &mut *self.0.lock().expect("no thread panics with the lock");
        let id = *ids.entry(backing.clone()).or_insert_with(|| {
            let id = ModuleId(modules.len() as u32);
            modules.push(Arc::new(match backing {
                Backing::Anonymous => Module::new(id, "[anonymous]".into(), None, None),
                Backing::Vdso => Module::new(id, "[vdso]".into(), None, own_vdso()),
                Backing::File { path, inode } => {
                    let file = open_mapped(pid, path, *inode);
                    let bytes = file.as_ref().and_then(Bytes::map);
                    let path = path.as_os_str().as_bytes();
                    Module::new(
                        id,
                        std::ffi::OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
                        file,
                        bytes,
                    )
                }
            }));
            id
        });
        modules[id.0 as usize].clone()
    }
}

/// Opens the file that a process has mapped, even if it has another root or has deleted its executable.
fn open_mapped(pid: Pid, path: &Path, inode: u64) -> Option<File> {
    let process = PathBuf::from(format!("/proc/{}", pid.0));
    let open = |path: PathBuf| path.is_file().then(|| File::open(path).ok()).flatten();
    let candidates = [path.to_owned(), process.join("root").join(path.strip_prefix("/").ok()?), process.join("exe")];
    let exact = candidates
        .into_iter()
        .filter_map(open)
        .find(|file| file.metadata().is_ok_and(|metadata| metadata.ino() == inode));
    // Some layered file systems give a mapping the inode of the file underneath.
    exact.or_else(|| open(path.to_owned()))
}

/// Every 64-bit process has the same vDSO.
fn own_vdso() -> Option<Bytes> {
    let map = MemoryMap::read(Tid(std::process::id() as i32)).ok()?;
    let range = &map.iter().find(|mapping| mapping.backing == Backing::Vdso)?.range;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, range.start).ok()?;
    Some(Bytes::new(bytes))
}
