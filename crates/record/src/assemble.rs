//! Gives raw cells their functions, loops, lines and assembly, so that the profile needs no other file.

use rustc_hash::FxHashMap;
use stallscope_process::FileAddr;
use stallscope_profile::{
    Builder, Cell, Context, Frame, Function, FunctionId, Instruction, InstructionId, Loop, LoopId, MetricId, Module,
    ModuleId, Profile, Run, Stack, StackId, Thread, ThreadId,
};
use stallscope_symbols::Location;

use crate::cell::{RawCell, Spot};
use crate::quantity::Quantity;
use crate::regions::{ARCHITECTURE, Regions};
use crate::sources;
use crate::stacks::{StackNo, Stacks};
use crate::symbolizer::{PACKAGED_SHARE, Symbolizer};

/// A function with this share of the time is stored whole, with its source, hottest first.
const HOT_SHARE: f64 = 0.005;
/// The most machine code that is stored so.
const MAX_HOT_BYTES: usize = 96 << 10;

/// A shorter run is not kept waiting for a distribution's debug info.
const PACKAGED_SECONDS: f64 = 0.2;

struct Assembler<'a> {
    builder: Builder,
    symbolizer: Symbolizer,
    regions: Regions,
    raw_stacks: &'a Stacks,
    stacks: Vec<Option<StackId>>,
    modules: FxHashMap<stallscope_symbols::ModuleId, ModuleId>,
    /// With the id of each one's first loop.
    functions: FxHashMap<Location, (FunctionId, LoopId)>,
    instructions: FxHashMap<Spot, InstructionId>,
    /// The addresses of each hot function's instructions.
    listings: FxHashMap<Location, Vec<u64>>,
}

pub fn assemble(
    run: Run,
    threads: Vec<Thread>,
    cells: &[RawCell],
    stacks: &Stacks,
    regions: Regions,
    symbolizer: Symbolizer,
) -> Profile {
    let (builder, modules, functions, instructions, listings) = Default::default();
    let mut this = Assembler {
        builder,
        symbolizer,
        regions,
        raw_stacks: stacks,
        stacks: vec![None; stacks.len()],
        modules,
        functions,
        instructions,
        listings,
    };
    this.list_hot_functions(cells);

    // A metric that was measured and came to nothing is zero, which is not the same as unknown.
    let mut metrics: FxHashMap<Quantity, MetricId> = FxHashMap::default();
    let mut metric = |builder: &mut Builder, quantity: Quantity| {
        *metrics.entry(quantity).or_insert_with(|| builder.metric(quantity.metric(run.clock)))
    };
    for quantity in Quantity::known(&run) {
        metric(&mut this.builder, quantity);
    }
    for cell in cells {
        let context =
            Context { thread: cell.key.thread.map(ThreadId), stack: cell.key.stack.map(|stack| this.stack(stack)) };
        let cell = Cell {
            bucket: cell.bucket,
            context: this.builder.context(context),
            instruction: cell.key.spot.map(|spot| this.instruction(spot)),
            metric: metric(&mut this.builder, cell.key.quantity),
            value: cell.value,
        };
        this.builder.profile.cells.push(cell);
    }
    let mut profile = Profile { run, threads, ..this.builder.finish() };
    sources::capture(&mut profile);
    profile
}

impl Assembler<'_> {
    fn list_hot_functions(&mut self, cells: &[RawCell]) {
        let mut seconds: FxHashMap<Location, f64> = FxHashMap::default();
        for cell in cells
            .iter()
            .filter(|cell| matches!(cell.key.quantity, Quantity::User | Quantity::UserByCause | Quantity::Kernel))
        {
            if let Some(Spot::At(location) | Spot::Cold(location)) = cell.key.spot {
                *seconds.entry(self.regions.function(location)).or_default() += cell.value;
            }
        }
        let total: f64 = seconds.values().sum();
        let mut modules: FxHashMap<stallscope_symbols::ModuleId, f64> = FxHashMap::default();
        seconds.iter().for_each(|(start, seconds)| *modules.entry(start.module).or_default() += seconds);
        let heavy =
            modules.into_iter().filter(|&(_, seconds)| seconds >= PACKAGED_SHARE * total && total >= PACKAGED_SECONDS);
        self.symbolizer.heavy.extend(heavy.map(|(module, _)| module));
        let mut hot: Vec<(Location, f64)> =
            seconds.into_iter().filter(|&(_, seconds)| seconds >= HOT_SHARE * total).collect();
        hot.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let mut room = MAX_HOT_BYTES;
        for (start, _) in hot {
            let code = self.regions.shape(start).code();
            let Some(left) = room.checked_sub(code.len()) else { continue };
            room = left;
            let listing = ARCHITECTURE.disassemble(code, start.address.0);
            let addresses = listing.iter().map(|&(address, _)| address).collect();
            for (address, text) in listing {
                let id = self.instruction(Spot::At(Location { address: FileAddr(address), ..start }));
                self.builder.profile.instructions[id.0 as usize].text = Some(text);
            }
            self.listings.insert(start, addresses);
        }
    }

    fn stack(&mut self, stack: StackNo) -> StackId {
        let unnamed = |stack: &StackNo| self.stacks[stack.0 as usize].is_none();
        let pending: Vec<StackNo> =
            std::iter::successors(Some(stack), |&stack| self.raw_stacks.pop(stack).0).take_while(unnamed).collect();
        for stack in pending.into_iter().rev() {
            let (outer, call) = self.raw_stacks.pop(stack);
            let row = Stack {
                outer: outer.and_then(|outer| self.stacks[outer.0 as usize]),
                call: self.instruction(Spot::At(call)),
            };
            self.stacks[stack.0 as usize] = Some(self.builder.stack(row));
        }
        self.stacks[stack.0 as usize].expect("it was just named")
    }

    fn instruction(&mut self, spot: Spot) -> InstructionId {
        if let Some(&id) = self.instructions.get(&spot) {
            return id;
        }
        let (Spot::At(location) | Spot::Cold(location)) = spot;
        let start = self.regions.function(location);
        // A call is known by its last byte, and a listing shows where it starts.
        let listed = self
            .listings
            .get(&start)
            .and_then(|addresses| addresses[..addresses.partition_point(|&at| at <= location.address.0)].last());
        let id = match listed.filter(|_| matches!(spot, Spot::At(_))) {
            Some(&address) => self.instructions[&Spot::At(Location { address: FileAddr(address), ..location })],
            None => self.add_instruction(spot, start),
        };
        self.instructions.insert(spot, id);
        id
    }

    fn add_instruction(&mut self, spot: Spot, start: Location) -> InstructionId {
        let (function, first_loop) = self.function(start);
        let Function { name, file, .. } = self.builder.profile[function];
        let mut row = Instruction {
            function,
            address: None,
            innermost_loop: None,
            text: None,
            frames: vec![Frame { name, file, line: None }],
        };
        if let Spot::At(location) = spot {
            row.address = Some(location.address.0);
            let innermost = self.regions.known_shape(start).and_then(|shape| shape.loops.innermost(location.address.0));
            row.innermost_loop = innermost.map(|index| LoopId(first_loop.0 + index as u32));
            let mut frames = self.frames(location, name);
            // The symbol's name is the one under which the function is listed.
            if let Some(outermost) = frames.last_mut() {
                outermost.name = name;
                row.frames = frames;
            }
        }
        self.builder.profile.instructions.push(row);
        InstructionId(self.builder.profile.instructions.len() as u32 - 1)
    }

    fn frames(&mut self, location: Location, unnamed: stallscope_profile::NameId) -> Vec<Frame> {
        let frames = self.symbolizer.frames(location).into_iter().map(|frame| Frame {
            name: frame.function.map_or(unnamed, |name| self.builder.name(name)),
            file: frame.file.map(|path| self.builder.file(path.to_string_lossy().into_owned())),
            line: frame.line.filter(|&line| line > 0),
        });
        frames.collect()
    }

    fn function(&mut self, start: Location) -> (FunctionId, LoopId) {
        if let Some(&ids) = self.functions.get(&start) {
            return ids;
        }
        let source = self.symbolizer.modules.get(start.module);
        let module = *self.modules.entry(start.module).or_insert_with(|| {
            self.builder
                .profile
                .modules
                .push(Module { path: source.path.to_string_lossy().into_owned(), build_id: source.build_id.clone() });
            ModuleId(self.builder.profile.modules.len() as u32 - 1)
        });
        let extent = source.function_at(start.address);
        let name = self.builder.name(source.function_name(&extent));
        let (file, line) = self.frames(start, name).last().map_or((None, None), |frame| (frame.file, frame.line));
        let profile = &mut self.builder.profile;
        let ids = (FunctionId(profile.functions.len() as u32), LoopId(profile.loops.len() as u32));
        profile.functions.push(Function {
            module,
            name,
            address: start.address.0,
            size: extent.end.0 - extent.start.0,
            file,
            line,
        });
        for found in self.regions.known_shape(start).iter().flat_map(|shape| shape.loops.loops()) {
            let parent = found.parent.map(|index| LoopId(ids.1.0 + index as u32));
            profile.loops.push(Loop { function: ids.0, header: found.header, latch: found.latch, parent });
        }
        self.functions.insert(start, ids);
        ids
    }
}
