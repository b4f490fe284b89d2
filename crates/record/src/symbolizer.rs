//! Reads debug info while the program still runs, so that little is left to do when it ends.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use rustc_hash::FxHashMap;
use stallscope_symbols::{DebugInfo, Frame, Location, ModuleId, Modules};

pub struct Symbolizer {
    pub modules: Arc<Modules>,
    debug: FxHashMap<ModuleId, DebugInfo>,
}

impl Symbolizer {
    /// Looks up each of `locations`, which leaves the parts of the debug info around it parsed.
    pub fn run(modules: Arc<Modules>, locations: Receiver<Location>) -> Self {
        let mut this = Self { modules, debug: FxHashMap::default() };
        for location in locations {
            this.frames(location);
        }
        this
    }

    pub fn frames(&mut self, location: Location) -> Vec<Frame> {
        self.debug
            .entry(location.module)
            .or_insert_with(|| DebugInfo::load(&self.modules.get(location.module)))
            .frames(location.address)
    }
}
