//! Copies the source lines that views will show into the profile, so that it reads the same after they change.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;
use stallscope_profile::{FileId, FunctionId, Limitation, ModuleId, NameId, Profile};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARS: usize = 400;
/// A hot function's lines are stored with those between them, unless they are further apart than this.
const MAX_GAP: u32 = 60;

pub fn capture(profile: &mut Profile) {
    let mut wanted: FxHashMap<FileId, (BTreeSet<u32>, ModuleId)> = FxHashMap::default();
    let mut listed: FxHashMap<(FunctionId, NameId, FileId), BTreeSet<u32>> = FxHashMap::default();
    for instruction in &profile.instructions {
        for frame in &instruction.frames {
            let (Some(file), Some(line)) = (frame.file, frame.line) else { continue };
            wanted
                .entry(file)
                .or_insert_with(|| (BTreeSet::new(), profile[instruction.function].module))
                .0
                .insert(line);
            if instruction.text.is_some() {
                listed.entry((instruction.function, frame.name, file)).or_default().insert(line);
            }
        }
    }
    for ((_, _, file), lines) in listed {
        let gaps = lines.iter().zip(lines.iter().skip(1)).filter(|&(first, next)| next - first <= MAX_GAP);
        wanted.entry(file).and_modify(|(all, _)| all.extend(gaps.flat_map(|(&first, &next)| first..next)));
    }

    let mut changed = BTreeSet::new();
    for (file, (lines, module)) in wanted {
        let path = Path::new(&profile[file].path);
        let Some(metadata) = path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES) else {
            continue;
        };
        let Ok(bytes) = std::fs::read(path) else { continue };
        let built = Path::new(&profile[module].path).metadata().and_then(|it| it.modified());
        if metadata.modified().is_ok_and(|edited| built.is_ok_and(|built| edited > built)) {
            changed.insert(profile[file].path.clone());
        }
        let numbered = (1..).zip(bytes.split(|&byte| byte == b'\n')).filter(|(number, _)| lines.contains(number));
        let text = |line: &[u8]| String::from_utf8_lossy(line).trim_end().chars().take(MAX_LINE_CHARS).collect();
        profile.files[file.0 as usize].lines = numbered.map(|(number, line)| (number, text(line))).collect();
    }
    if let Some(first) = changed.first() {
        let which = if changed.len() == 1 {
            format!("{first} is")
        } else {
            format!("{first} and {} more files are", changed.len() - 1)
        };
        let why = format!("{which} newer than the program, so the lines shown may not be those that were compiled.");
        profile.run.limitations.push(Limitation { what: "matching sources".into(), why, affects_advice: true });
    }
}
