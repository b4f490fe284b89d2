//! Source lines and inline chains, from DWARF.

use std::path::{Component, Path, PathBuf};

use addr2line::Loader;
use stallscope_process::FileAddr;

use crate::{Module, names};

/// One function of an inline chain, and the place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<PathBuf>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    loader: Option<Loader>,
    /// A relative source path is tried from here.
    folder: PathBuf,
}

impl DebugInfo {
    /// This can take long, as compressed sections are inflated now.
    pub fn load(module: &Module) -> Self {
        let has_own = [".debug_info", ".zdebug_info"].iter().any(|name| module.section(name).is_some());
        let path = if has_own { module.readable_path() } else { module.debug_file() };
        Self {
            loader: path.and_then(|path| Loader::new(path).ok()),
            folder: module.path.parent().map(Path::to_owned).unwrap_or_default(),
        }
    }

    /// The innermost first. It is empty if nothing is known.
    pub fn frames(&self, address: FileAddr) -> Vec<Frame> {
        let Some(Ok(mut found)) = self.loader.as_ref().map(|loader| loader.find_frames(address.0)) else {
            return Vec::new();
        };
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
