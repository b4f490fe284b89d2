//! Source lines and inline chains, from DWARF.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};

use addr2line::Loader;
use stallscope_process::FileAddr;

use crate::module::DEBUG_ROOT;
use crate::{Module, names};

/// One function of an inline chain, and the place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<PathBuf>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    path: Option<PathBuf>,
    /// Made on first use, which takes long if there are compressed sections to inflate.
    loader: OnceCell<Option<Loader>>,
    /// A relative source path is tried from here.
    folder: PathBuf,
}

impl DebugInfo {
    pub fn find(module: &Module) -> Self {
        let has_own = [".debug_info", ".zdebug_info"].iter().any(|name| module.section(name).is_some());
        let path = if has_own { module.readable_path() } else { module.debug_file() };
        Self { path, loader: OnceCell::new(), folder: module.path.parent().map(Path::to_owned).unwrap_or_default() }
    }

    /// Whether it comes from a distribution's debug package.
    pub fn is_packaged(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.starts_with(DEBUG_ROOT))
    }

    fn loader(&self) -> Option<&Loader> {
        self.loader.get_or_init(|| Loader::new(self.path.as_ref()?).ok()).as_ref()
    }

    /// Does the slow part of [`frames`](Self::frames) ahead of time.
    pub fn prepare(&self, address: FileAddr) {
        if let Some(Ok(mut frames)) = self.loader().map(|loader| loader.find_frames(address.0)) {
            while let Ok(Some(_)) = frames.next() {}
        }
    }

    /// The innermost first. It is empty if nothing is known.
    pub fn frames(&self, address: FileAddr) -> Vec<Frame> {
        let Some(Ok(mut found)) = self.loader().map(|loader| loader.find_frames(address.0)) else { return Vec::new() };
        let frames = std::iter::from_fn(|| found.next().ok().flatten()).map(|frame| Frame {
            function: frame.function.as_ref().and_then(|name| name.raw_name().ok()).map(|name| names::demangle(&name)),
            file: frame.location.as_ref().and_then(|at| at.file).map(|file| self.locate(file)),
            line: frame.location.and_then(|at| at.line),
        });
        frames.collect()
    }

    fn locate(&self, file: &str) -> PathBuf {
        let mut path = PathBuf::new();
        for component in Path::new(file).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
                other => path.push(other),
            }
        }
        let beside = self.folder.join(&path);
        if path.is_relative() && beside.is_file() { beside } else { path }
    }
}
