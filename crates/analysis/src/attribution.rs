//! Finds the line that the user can edit: the innermost frame of their own code, through inlined frames and then up the
//! stack.

use std::path::{Path, PathBuf};

use serde::Serialize;
use stallscope_profile::{FileId, Frame, InstructionId, NameId, Profile, StackId};

const SYSTEM_FOLDERS: &[&str] = &[
    "/bin/",
    "/sbin/",
    "/lib/",
    "/lib64/",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/usr/include/",
    "/usr/local/lib/",
    "/usr/local/include/",
    "/usr/local/go/",
    "/usr/src/debug/",
    "/nix/store/",
    "/rustc/",
    "/rust/deps/",
    "[",
];
/// Toolchains and package caches, wherever they are installed.
const CACHE_FOLDERS: &[&str] = &[
    "cargo/registry/",
    "cargo/git/",
    "/lib/rustlib/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/sysroot/usr/",
    "/pkg/mod/",
    "/site-packages/",
    "/.conan/",
    "/.conan2/",
    "/vcpkg_installed/",
    "/sysdeps/",
];
/// Without debug info, only a function's name can show that it is not the user's.
const RUNTIME_PREFIXES: &[&str] =
    &["_start", ".plt", "std::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "__"];

/// Moves the border between the user's code and libraries. The longest path that matches decides.
#[derive(Clone, Debug, Default)]
pub struct Border {
    pub own: Vec<PathBuf>,
    pub library: Vec<PathBuf>,
    /// Name each instruction's own place, whoever wrote it.
    pub innermost: bool,
}

impl Border {
    /// What the user has said of `path`: whether it is their own.
    fn ruling(&self, path: &str) -> Option<bool> {
        let rulings = self.own.iter().map(|root| (root, true)).chain(self.library.iter().map(|root| (root, false)));
        rulings
            .filter(|(root, _)| Path::new(path).starts_with(root))
            .max_by_key(|(root, _)| root.components().count())
            .map(|(_, own)| own)
    }
}

fn is_foreign(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || CACHE_FOLDERS.iter().any(|folder| path.contains(folder))
}

/// One frame of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    pub instruction: InstructionId,
    pub depth: u16,
}

/// Equal for positions that a user would call the same line. Code without lines goes by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineKey {
    pub file: Option<FileId>,
    pub line: Option<u32>,
    pub name: NameId,
    address: Option<u64>,
}

/// A place in the program, as views give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
    /// The address within the module, in hex.
    pub offset: Option<String>,
    pub via: Option<Via>,
}

/// Where an instruction really is, when it is charged to a line that calls it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Via {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: String,
}

/// The best candidates within an instruction, or on a stack.
#[derive(Clone, Copy, Default)]
struct Own {
    with_source: Option<Position>,
    /// In a module of the user's that has no debug info.
    without_source: Option<Position>,
}

impl Own {
    fn or(self, outer: Self) -> Self {
        Self {
            with_source: self.with_source.or(outer.with_source),
            without_source: self.without_source.or(outer.without_source),
        }
    }
}

pub struct Attribution<'a> {
    profile: &'a Profile,
    instructions: Vec<Own>,
    stacks: Vec<Own>,
}

impl<'a> Attribution<'a> {
    pub fn new(profile: &'a Profile, border: &Border) -> Self {
        let modules: Vec<bool> =
            profile.modules.iter().map(|it| border.ruling(&it.path).unwrap_or(!is_foreign(&it.path))).collect();
        let files: Vec<_> =
            profile.files.iter().map(|it| border.ruling(&it.path).or(is_foreign(&it.path).then_some(false))).collect();
        let own = |(id, instruction): (u32, &stallscope_profile::Instruction)| {
            let at = |depth: usize| Position { instruction: InstructionId(id), depth: depth as u16 };
            let in_own_module = modules[profile[instruction.function].module.0 as usize];
            let is_own = |frame: &Frame| {
                border.innermost || frame.file.is_some_and(|file| files[file.0 as usize].unwrap_or(in_own_module))
            };
            let Frame { name, file, .. } = instruction.frames[0];
            let unnamed_own = in_own_module
                && file.is_none()
                && !RUNTIME_PREFIXES.iter().any(|prefix| profile[name].starts_with(prefix));
            Own {
                with_source: instruction.frames.iter().position(is_own).map(at),
                without_source: unnamed_own.then(|| at(0)),
            }
        };
        let instructions: Vec<Own> = (0..).zip(&profile.instructions).map(own).collect();
        let mut stacks: Vec<Own> = Vec::with_capacity(profile.stacks.len());
        for stack in &profile.stacks {
            stacks.push(
                instructions[stack.call.0 as usize]
                    .or(stack.outer.map_or(Own::default(), |outer| stacks[outer.0 as usize])),
            );
        }
        Self { profile, instructions, stacks }
    }

    /// Where the time and events of `instruction` are charged, when it runs under `stack`.
    pub fn charge(&self, stack: Option<StackId>, instruction: InstructionId) -> Position {
        let own = self.instructions[instruction.0 as usize]
            .or(stack.map_or(Own::default(), |stack| self.stacks[stack.0 as usize]));
        own.with_source.or(own.without_source).unwrap_or(Position { instruction, depth: 0 })
    }

    pub fn frame(&self, position: Position) -> Frame {
        self.profile[position.instruction].frames[usize::from(position.depth)]
    }

    pub fn line_key(&self, position: Position) -> LineKey {
        let Frame { name, file, line } = self.frame(position);
        LineKey { file, line, name, address: self.profile[position.instruction].address.filter(|_| file.is_none()) }
    }

    /// The text of the line at `position`.
    pub fn source(&self, position: Position) -> Option<&'a str> {
        let frame = self.frame(position);
        self.profile[frame.file?].lines.get(&frame.line?).map(String::as_str)
    }

    /// Describes `position`, to which `instruction` was charged.
    pub fn place(&self, position: Position, instruction: InstructionId) -> Place {
        let profile = self.profile;
        let describe = |position: Position| {
            let frame = self.frame(position);
            let module = profile[profile[profile[position.instruction].function].module].name();
            Via {
                function: profile[frame.name].clone(),
                file: frame.file.map(|file| profile[file].path.clone()),
                line: frame.line,
                module: module.into(),
            }
        };
        let (own, innermost) = (describe(position), Position { instruction, depth: 0 });
        Place {
            function: Some(own.function),
            file: own.file,
            line: own.line,
            module: Some(own.module),
            offset: profile[position.instruction].address.map(|address| format!("{address:#x}")),
            via: (position != innermost).then(|| describe(innermost)),
        }
    }
}
