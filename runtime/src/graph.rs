//! Work that is recorded once and replayed with one call.

use crate::{
    Call, Device, Error, Grid, Result, SliceArg, SliceMutArg, Stream,
    call::Arg,
    compile::{Argument, Variant},
    driver::{Direction, Launch, RawGraph},
    engine::{Allocation, BlockId, Engine, Point, QueueId, State, Step, Tag, fill_steps},
    lock,
    memory::transfer,
    slice::Span,
    view::View,
};
use biplane_ir::{Access, Constant, ParamKind, Scalar};
use bytemuck::Pod;

use rustc_hash::FxHashMap;
use std::{
    collections::BTreeSet,
    fmt,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

/// Where a driver keeps old arguments, its graphs are made anew after so many changes: a few megabytes' worth.
const MOST_UPDATES: usize = 8192;

/// Launches, copies and fills that run in the order in which they were added, each time that the graph is
/// [replayed](Stream::replay). Adding runs nothing.
///
/// A graph keeps its buffers alive but does not borrow them, so the program can change their contents between replays.
/// Dropping it waits for its last replay.
pub struct Graph {
    engine: Arc<Engine>,
    view: Option<Arc<View>>,
    id: u64,
    items: Vec<Item>,
    /// One for each block, with a write standing for a read too.
    accesses: Vec<(BlockId, Access)>,
    /// Where each block is among those.
    positions: FxHashMap<BlockId, usize>,
    allocations: Vec<Arc<Allocation>>,
    /// The driver's graph for each run of neighbouring launches. Made by the first replay after items change.
    runs: Option<Vec<(Range<usize>, RawGraph)>>,
    /// How often the arguments of a launch in those have changed.
    updates: usize,
    last_replay: Option<Point>,
}

/// A launch in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    graph: u64,
    index: usize,
}

enum Item {
    Kernel(Box<Kernel>),
    Step(Step),
}

struct Kernel {
    variant: Variant,
    tag: Tag,
    /// The block of each buffer among the arguments, in order.
    blocks: Vec<BlockId>,
    /// The report buffer in the arguments that the driver's graph has; `None` if those are out of date.
    bound_to: Option<u64>,
}

impl Device {
    /// An empty graph.
    pub fn graph(&self) -> Graph {
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        Graph {
            engine: self.engine.clone(),
            view: self.view.clone(),
            id: GRAPHS.fetch_add(1, Ordering::Relaxed),
            items: Vec::new(),
            accesses: Vec::new(),
            positions: FxHashMap::default(),
            allocations: Vec::new(),
            runs: None,
            updates: 0,
            last_replay: None,
        }
    }

    /// A graph of the work that `queue_work` gives the stream which it is handed. None of that work runs now.
    ///
    /// The graph keeps what the work allocates. Whatever waits, or involves the host's memory or another stream at each
    /// replay, is refused. Work that is given to the device itself, such as a buffer's `to_vec`, runs at once.
    pub fn capture<E: From<Error>>(&self, queue_work: impl FnOnce(&Stream) -> Result<(), E>) -> Result<Graph, E> {
        let graph = Arc::new(Mutex::new(self.graph()));
        queue_work(&self.capturing(graph.clone()))?;
        Ok(std::mem::replace(&mut *lock(&graph), self.graph()))
    }
}

impl Graph {
    /// Adds a launch, and compiles its kernel.
    pub fn launch(&mut self, grid: Grid, call: Call<'_>) -> Result<Node> {
        self.launch_in(self.view.clone().as_deref(), grid, call)
    }

    pub(crate) fn launch_in(&mut self, view: Option<&View>, grid: Grid, call: Call<'_>) -> Result<Node> {
        let target = view.map_or(self.engine.properties(), |view| &view.properties).target;
        let mut variant = Variant::new(&call, target, grid.within(target)?)?;
        if view.is_some_and(|view| !view.admit(&mut variant)) {
            return Ok(Node { graph: self.id, index: usize::MAX });
        }
        let slices = call
            .args
            .iter()
            .filter_map(|arg| if let Arg::Slice(span, access) = *arg { Some((span, access)) } else { None });
        let tag = self.engine.lock_to_run(&variant)?.1;
        let blocks = slices.clone().map(|(span, _)| span.allocation.block).collect();
        let kernel = Kernel { variant, tag, blocks, bound_to: None };
        self.add(&slices.collect::<Vec<_>>(), [Item::Kernel(Box::new(kernel))])?;
        Ok(Node { graph: self.id, index: self.items.len() - 1 })
    }

    /// Adds a copy.
    pub fn copy<'a, 'b, T: Pod>(&mut self, to: impl SliceMutArg<'a, T>, from: impl SliceArg<'b, T>) -> Result<()> {
        let (to, from) = (to.into_slice_mut().span, from.into_slice().span);
        let copy = Step::Copy(transfer::<T>(Direction::Within, to.part()?, from.part()?)?);
        self.add(&[(to, Access::Write), (from, Access::Read)], [Item::Step(copy)])
    }

    /// Adds setting every element to a value.
    pub fn fill<'a, T: Pod>(&mut self, to: impl SliceMutArg<'a, T>, value: T) -> Result<()> {
        let to = to.into_slice_mut().span;
        let part = to.part()?;
        let steps = fill_steps(part.address, bytemuck::bytes_of(&value), part.len as u64);
        self.add(&[(to, Access::Write)], steps.into_iter().map(Item::Step))
    }

    fn add(&mut self, slices: &[(Span<'_>, Access)], items: impl IntoIterator<Item = Item>) -> Result<()> {
        for (span, _) in slices {
            self.engine.owns("buffer", &span.allocation.engine)?;
            if span.allocation.is_borrowed() {
                return Err(Error::BorrowedInGraph);
            }
        }
        for &(Span { allocation, .. }, access) in slices {
            let position = *self.positions.entry(allocation.block).or_insert(self.accesses.len());
            if position == self.accesses.len() {
                self.accesses.push((allocation.block, access));
                self.allocations.push(allocation.clone());
            } else if access == Access::Write {
                self.accesses[position].1 = access;
            }
        }
        self.discard_runs();
        self.items.extend(items);
        Ok(())
    }

    /// Changes a launch's scalar parameter, by its name in the kernel, for later replays.
    ///
    /// A value that breaks what the kernel was compiled to assume, such as being a multiple of 16, compiles it again
    /// without that assumption.
    pub fn set_scalar(&mut self, node: Node, name: &str, value: impl Into<Constant>) -> Result<()> {
        let kernel = match self.items.get_mut(node.index) {
            Some(Item::Kernel(kernel)) if node.graph == self.id => kernel,
            _ => return Err(Error::WrongGraph),
        };
        let (arguments, value) = (&kernel.variant.arguments, value.into());
        let refuse = |problem| Error::Arguments { kernel: kernel.variant.name, problem };
        let mut scalars = (0..arguments.len()).filter(|&index| !arguments[index].is_fixed);
        let compiled = self.engine.lock().kernels.get(kernel.tag).compiled.clone();
        let index = scalars.find(|&index| compiled.names[index] == name);
        let index = index.ok_or_else(|| refuse(format!("it has no scalar parameter `{name}`")))?;
        let value = if value.scalar() == Scalar::Bool { Constant::new(Scalar::U8, value.bits()) } else { value };
        let (old, new) = (arguments[index], Argument::scalar(value));
        if let ParamKind::Scalar(scalar) = old.kind
            && scalar != value.scalar()
        {
            return Err(refuse(format!("`{name}` has the type {scalar}, not {}", value.scalar())));
        }
        // Only what holds of both, so that values which alternate settle on one variant.
        let facts = old.facts.in_common_with(new.facts);
        let mut variant = kernel.variant.clone();
        variant.arguments[index] = Argument { facts, ..new };
        if facts == old.facts && compiled.admits(&variant) {
            (kernel.variant, kernel.bound_to) = (variant, None);
            return Ok(());
        }
        let tag = self.engine.lock_to_run(&variant)?.1;
        (kernel.variant, kernel.tag, kernel.bound_to) = (variant, tag, None);
        self.discard_runs();
        Ok(())
    }

    /// Compiles each different kernel of the graph anew, but for foreign ones, in order, as [`Call::compile`] does.
    #[cfg(feature = "jit")]
    pub fn compilations(&self) -> impl Iterator<Item = Result<crate::Compilation>> {
        let mut seen = Vec::new();
        self.items.iter().filter_map(move |item| {
            let Item::Kernel(kernel) = item else { return None };
            (!seen.contains(&kernel.tag) && !kernel.variant.is_foreign()).then(|| {
                seen.push(kernel.tag);
                kernel.variant.launched_compilation()
            })
        })
    }

    fn discard_runs(&mut self) {
        let Some(runs) = self.runs.take() else { return };
        self.updates = 0;
        // Not every driver lets a graph be destroyed in flight.
        self.engine.outwait(self.last_replay);
        for (_, graph) in runs {
            // SAFETY: this is its last use.
            let _ = unsafe { self.engine.driver.destroy_graph(&graph) };
        }
    }

    /// Makes the driver's graphs, or brings their arguments up to date.
    fn bind(&mut self, state: &State, report: u64) -> Result<()> {
        let driver = &*self.engine.driver;
        let runs = self.runs.get_or_insert_default();
        let mut start = 0;
        for chunk in self.items.chunk_by_mut(|a, b| a.in_run(state).is_some() && b.in_run(state).is_some()) {
            let range = start..start + chunk.len();
            start = range.end;
            match runs.binary_search_by_key(&range.start, |(range, _)| range.start) {
                Ok(run) => {
                    for (node, item) in chunk.iter_mut().enumerate() {
                        let Item::Kernel(kernel) = item else { continue };
                        if kernel.bound_to != Some(report) {
                            let loaded = state.kernels.get(kernel.tag);
                            let arguments = loaded.pack(&kernel.variant, report, driver)?;
                            // SAFETY: the node is this kernel's, and the graph keeps its buffers alive.
                            unsafe {
                                driver.update_graph(&runs[run].1, node, loaded.launch(&kernel.variant, &arguments))
                            }?;
                            kernel.bound_to = Some(report);
                            self.updates += 1;
                        }
                    }
                }
                Err(_) if chunk[0].in_run(state).is_none() => {}
                Err(place) => {
                    let kernels = chunk.iter().filter_map(|item| item.in_run(state));
                    let head_starts = head_starts(state, kernels.clone());
                    let kernels: Vec<_> =
                        kernels.map(|kernel| (state.kernels.get(kernel.tag), &kernel.variant)).collect();
                    let packed = kernels.iter().map(|(loaded, variant)| loaded.pack(variant, report, driver));
                    let packed = packed.collect::<Result<Vec<_>>>()?;
                    let launches =
                        kernels.iter().zip(&packed).map(|((loaded, variant), packed)| loaded.launch(variant, packed));
                    let launches =
                        launches.zip(head_starts).map(|(launch, starts_early)| Launch { starts_early, ..launch });
                    // SAFETY: the kernels are loaded, and the graph keeps their buffers alive.
                    runs.insert(
                        place,
                        (range, unsafe { driver.create_graph(&launches.collect::<Vec<Launch<'_>>>()) }?),
                    );
                    for item in chunk {
                        if let Item::Kernel(kernel) = item {
                            kernel.bound_to = Some(report);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Queues every item. The graph is bound to the queue.
    fn queue_items(&self, state: &State, queue: QueueId) -> Result<()> {
        let (driver, stream) = (&*self.engine.driver, state.queues[queue].raw);
        let (mut runs, mut index) = (self.runs.iter().flatten().peekable(), 0);
        while let Some(item) = self.items.get(index) {
            let run = runs.next_if(|(range, _)| range.start == index);
            index = run.map_or(index + 1, |(range, _)| range.end);
            // SAFETY: the items were checked when they were added, and the graph keeps their buffers alive.
            unsafe {
                match (run, item) {
                    (Some((_, graph)), _) => driver.launch_graph(stream, graph)?,
                    (None, Item::Step(step)) => step.run(driver, stream)?,
                    (None, Item::Kernel(kernel)) => state.start(queue, kernel.tag, &kernel.variant)?,
                }
            }
        }
        Ok(())
    }
}

impl Kernel {
    /// The position, the block and the access of each buffer.
    fn buffers(&self) -> impl Iterator<Item = (u32, BlockId, Access)> {
        let accesses = self.variant.arguments.iter().zip(0..).filter_map(|(argument, position)| match argument.kind {
            ParamKind::Buffer(access) => Some((position, access)),
            _ => None,
        });
        accesses.zip(&self.blocks).map(|((position, access), &block)| (position, block, access))
    }
}

/// Which of a run's launches may start early: those that ask to, and until they wait read nothing that is still written.
fn head_starts<'a>(state: &State, kernels: impl Iterator<Item = &'a Kernel>) -> Vec<bool> {
    // By the launches since the last that had no head start, all of which may still be running.
    let mut written = BTreeSet::new();
    let starts_early = |kernel: &Kernel| {
        let is_safe = state.kernels.get(kernel.tag).compiled.early_reads.as_ref().is_some_and(|early| {
            !kernel.buffers().any(|(position, block, _)| early.contains(&position) && written.contains(&block))
        });
        if !is_safe {
            written.clear();
        }
        written.extend(kernel.buffers().filter(|&(.., access)| access == Access::Write).map(|(_, block, _)| block));
        is_safe
    };
    kernels.map(starts_early).collect()
}

impl Item {
    /// The kernel, if this is one that a driver's graph can hold.
    fn in_run(&self, state: &State) -> Option<&Kernel> {
        let Self::Kernel(kernel) = self else { return None };
        let compiled = &state.kernels.get(kernel.tag).compiled;
        let is_plain = !kernel.variant.shape.is_empty() && !compiled.cooperative && compiled.prints.is_empty();
        is_plain.then_some(kernel)
    }
}

impl Stream {
    /// Queues a graph's work, after its previous replay. Faults are reported as those of any launch.
    pub fn replay(&self, graph: &mut Graph) -> Result<()> {
        crate::trace::span!(TRACE, "replay", steps = graph.items.len());
        self.engine.owns("graph", &graph.engine)?;
        if graph.updates >= MOST_UPDATES && self.engine.driver.keeps_old_arguments() {
            graph.discard_runs();
        }
        let (mut state, queue) = self.lock()?;
        for item in &graph.items {
            if let Item::Kernel(kernel) = item {
                state.provide_log(queue, kernel.tag)?;
            }
        }
        graph.bind(&state, state.queues[queue].watch.report)?;
        graph.last_replay.map_or(Ok(()), |end| state.queues.follow(queue, end))?;
        state.order(queue, &graph.accesses)?;
        let outcome = graph.queue_items(&state, queue);
        let end = state.note(queue, &graph.accesses);
        graph.last_replay = Some(end);
        if graph
            .items
            .iter()
            .any(|item| matches!(item, Item::Kernel(kernel) if state.kernels.get(kernel.tag).can_fault))
        {
            state.queues[queue].watch.note_risk(end);
        }
        outcome
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.discard_runs();
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} steps on {})", self.items.len(), self.engine.properties().name)
    }
}
