//! Where a module's functions begin and end.

use std::borrow::Cow;
use std::fs::File;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSymbol, SymbolKind};
use stallscope_process::FileAddr;

use crate::module::{Bytes, Module};

/// Code that no table covers is cut into pieces of this size.
const PIECE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub start: FileAddr,
    pub end: FileAddr,
    /// It is a real function, whose first byte starts an instruction.
    pub known: bool,
}

struct Entry {
    start: u64,
    end: u64,
    /// Its name's range in `names`, which is empty if it has none.
    name: (u32, u32),
}

/// In address order, without overlap.
pub struct Functions {
    entries: Vec<Entry>,
    names: Vec<u8>,
    pub linkage_tables: Vec<std::ops::Range<u64>>,
}

impl Functions {
    pub fn read(module: &Module) -> Self {
        let mut this = Self { entries: Vec::new(), names: Vec::new(), linkage_tables: Vec::new() };
        let separate = module.debug_file().and_then(|path| Bytes::map(&File::open(path).ok()?));
        for object in [Some(&module.bytes), separate.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(|bytes| object::File::parse(&**bytes).ok())
        {
            for symbol in object.symbols().chain(object.dynamic_symbols()) {
                if symbol.kind() == SymbolKind::Text && !symbol.is_undefined() && symbol.size() > 0 {
                    this.add(symbol.address(), symbol.size(), symbol.name_bytes().unwrap_or_default());
                }
            }
        }
        for name in [".plt", ".plt.got", ".plt.sec"] {
            if let Some((range, _)) = module.section(name) {
                this.add(range.start, range.end - range.start, name.as_bytes());
                this.linkage_tables.push(range);
            }
        }
        this.add_unwind_ranges(module);

        // Of several names for one address, the plainest is usually the public one: `malloc`, not `__libc_malloc`.
        let Self { entries, names, .. } = &mut this;
        entries.sort_unstable_by_key(|entry| {
            let name = &names[entry.name.0 as usize..entry.name.1 as usize];
            (
                entry.start,
                name.is_empty(),
                name.iter().take_while(|&&byte| byte == b'_').count(),
                name.len(),
                entry.name,
            )
        });
        entries.dedup_by(|later, earlier| later.start < earlier.end);
        this
    }

    fn add(&mut self, start: u64, size: u64, name: &[u8]) {
        let first = self.names.len() as u32;
        self.names.extend_from_slice(name);
        self.entries.push(Entry { start, end: start.saturating_add(size), name: (first, self.names.len() as u32) });
    }

    /// A stripped module still has an unwind entry for each function.
    fn add_unwind_ranges(&mut self, module: &Module) {
        let Some((addresses, bytes)) = module.section(".eh_frame") else { return };
        let (section, bases) =
            (EhFrame::new(&bytes, LittleEndian), BaseAddresses::default().set_eh_frame(addresses.start));
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(EhFrame::cie_from_offset)
                && fde.len() > 0
            {
                self.add(fde.initial_address(), fde.len(), b"");
            }
        }
    }

    pub fn at(&self, address: FileAddr) -> Function {
        let index = self.entries.partition_point(|entry| entry.end <= address.0);
        match self.entries.get(index) {
            Some(entry) if entry.start <= address.0 => {
                Function { start: FileAddr(entry.start), end: FileAddr(entry.end), known: true }
            }
            next => {
                let piece = address.0 - address.0 % PIECE_BYTES;
                let start = self.entries[..index].last().map_or(piece, |previous| previous.end.max(piece));
                let end = next.map_or(u64::MAX, |next| next.start).min(piece.saturating_add(PIECE_BYTES));
                Function { start: FileAddr(start), end: FileAddr(end), known: false }
            }
        }
    }

    /// As the symbol table has it.
    pub fn name(&self, function: &Function) -> Option<Cow<'_, str>> {
        let (start, end) =
            self.entries[self.entries.binary_search_by_key(&function.start.0, |entry| entry.start).ok()?].name;
        (start < end).then(|| String::from_utf8_lossy(&self.names[start as usize..end as usize]))
    }
}
