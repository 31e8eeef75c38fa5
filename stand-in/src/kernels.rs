//! Modules, launches and graphs.

use crate::{
    Card, Machine,
    image::Image,
    machine::{Outcome, live, rule},
    streams::{Position, Work},
};
use std::{ffi::c_void, slice};

/// What every kernel is said to use: registers, local bytes and shared bytes.
pub(crate) const RESOURCES: [i32; 3] = [24, 8, 512];

const IN_A_CHAIN: &str = "a node must follow the one before, or it could run beside it";

pub(crate) struct Module {
    card: usize,
    /// One for each kernel.
    images: Vec<Image>,
    /// How many queued launches use it.
    pub(crate) users: usize,
}

/// A launch that passed the checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launched {
    /// The kernel's name in its module.
    pub symbol: String,
    /// The number of blocks along x, y and z.
    pub blocks: [u32; 3],
    /// The number of threads in a block along x, y and z.
    pub block: [u32; 3],
    /// The shared memory that it asked for.
    pub shared_bytes: u32,
    /// Each argument, read with the size that the module gives it, up to 8 bytes.
    pub arguments: Vec<u64>,
    /// The whole of each that is longer.
    pub long_arguments: Vec<Vec<u8>>,
    /// Whether all blocks were to be resident at once.
    pub cooperative: bool,
    /// Whether its graph lets it start before the launch before it has ended.
    pub starts_early: bool,
}

/// A launch as the caller describes it.
pub(crate) struct Request {
    pub(crate) function: usize,
    pub(crate) blocks: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
    pub(crate) arguments: *mut *mut c_void,
    pub(crate) extra: *mut *mut c_void,
    pub(crate) cooperative: bool,
}

/// A launch with the handle of its function.
type Node = (usize, Launched);

#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// By handle, in order.
    nodes: Vec<(usize, Node)>,
    /// Whether the last has yet to get an edge from the one before.
    is_loose: bool,
}

pub(crate) struct Executable {
    template: usize,
    graph: Graph,
    last_launch: Option<Position>,
}

impl Machine {
    pub(crate) fn load(&mut self, card: usize, images: Vec<Image>) -> usize {
        let handle = self.handle();
        self.handles += images.len().next_multiple_of(16);
        self.modules.insert(handle, Module { card, images, users: 0 });
        handle
    }

    fn module(&self, card: usize, handle: usize) -> Outcome<&Module> {
        let module = live(self.modules.get(&handle), "module")?;
        rule(module.card == card, "the module's card must be current").map(|()| module)
    }

    /// The handles of a module's functions follow its own.
    pub(crate) fn function(&self, card: usize, module: usize, symbol: &[u8]) -> Outcome<usize> {
        let position = self.module(card, module)?.images.iter().position(|image| image.symbol.as_bytes() == symbol);
        Ok(module + 1 + live(position, "kernel of the module")?)
    }

    fn module_of(&self, function: usize) -> Outcome<usize> {
        Ok(*live(self.modules.range(..function).next_back(), "module")?.0)
    }

    pub(crate) fn image(&self, card: usize, function: usize) -> Outcome<&Image> {
        let module = self.module_of(function)?;
        live(self.module(card, module)?.images.get(function - module - 1), "function")
    }

    pub(crate) fn unload(&mut self, card: usize, module: usize) -> Outcome {
        rule(self.module(card, module)?.users == 0, "a queued launch still uses this module")?;
        self.modules.remove(&module);
        Ok(())
    }

    pub(crate) fn allow_shared(&mut self, card: usize, function: usize, bytes: i32) -> Outcome {
        rule(self.image(card, function)?.max_launch_shared > 0, "the kernel has no dynamic shared memory")?;
        let most = self.image(card, function)?.chip_shared_bytes();
        rule(u32::try_from(bytes).is_ok_and(|bytes| bytes <= most), "the chip has not so much shared memory")?;
        let module = self.module_of(function)?;
        self.modules.entry(module).and_modify(|own| own.images[function - module - 1].max_launch_shared = bytes as u32);
        Ok(())
    }

    pub(crate) fn occupancy(&self, card: usize, function: usize, threads: i32, shared_bytes: usize) -> Outcome<i32> {
        let by_memory = self.image(card, function)?.chip_shared_bytes() as usize / shared_bytes.max(1);
        rule(threads > 0, "a block needs threads")
            .map(|()| (Card::THREADS_PER_PROCESSOR / threads).min(by_memory as i32))
    }

    /// A cluster takes a processor for each block, and those that are left over hold none.
    pub(crate) fn resident_clusters(&self, card: usize, function: usize, threads: u32, shared: u32) -> Outcome<i32> {
        let side_by_side = Card::PROCESSORS / self.image(card, function)?.cluster as i32;
        Ok(side_by_side * self.occupancy(card, function, threads as i32, shared as usize)?)
    }

    /// # Safety
    ///
    /// The request has a pointer to each argument, or none at all.
    unsafe fn node(&self, card: usize, request: &Request) -> Outcome<Node> {
        let Request { function, blocks, block, shared_bytes, cooperative, .. } = *request;
        let (image, threads) = (self.image(card, function)?, block.iter().product::<u32>());
        rule(!blocks.contains(&0) && threads > 0, "no size may be 0")?;
        rule(blocks[0] <= i32::MAX as u32 && blocks[1].max(blocks[2]) <= 65535, "the grid is too large")?;
        rule(threads <= image.max_threads, "the block is larger than the kernel allows")?;
        rule(
            image.block.is_none_or(|required| required == block),
            "the block is not the one that the kernel requires",
        )?;
        rule(shared_bytes <= image.max_launch_shared, "the kernel is not allowed so much dynamic shared memory")?;
        rule(!request.arguments.is_null() && request.extra.is_null(), "arguments must come as pointers, and only so")?;
        rule(blocks[0].is_multiple_of(image.cluster), "the grid must be whole clusters")?;
        let resident = self.resident_clusters(card, function, threads, shared_bytes)? as u64 * u64::from(image.cluster);
        let count = blocks.into_iter().map(u64::from).product::<u64>();
        rule(!cooperative || count <= resident, "a cooperative grid must be resident")?;

        // SAFETY: as the caller says.
        let pointers = unsafe { slice::from_raw_parts(request.arguments, image.parameters.len()) };
        let (mut arguments, mut long_arguments) = (Vec::new(), Vec::new());
        for (parameter, &pointer) in image.parameters.iter().zip(pointers) {
            // Pointers say nothing of sizes. Biplane's are into one packed buffer, whose layout does.
            let offset = pointer.addr().wrapping_sub(pointers[0].addr());
            let is_placed = offset == parameter.offset || !image.symbol.starts_with("biplane_");
            rule(is_placed, "the arguments are not laid out as the module's")?;
            // SAFETY: as the caller says.
            let bytes = unsafe { slice::from_raw_parts(pointer.cast::<u8>(), parameter.bytes) };
            arguments.push(bytes.iter().take(8).rfold(0, |high, &byte| high << 8 | u64::from(byte)));
            long_arguments.extend((bytes.len() > 8).then(|| bytes.to_vec()));
        }
        let node = (
            function,
            Launched {
                symbol: image.symbol.clone(),
                blocks,
                block,
                shared_bytes,
                arguments,
                long_arguments,
                cooperative,
                starts_early: false,
            },
        );
        self.buffers(card, &node).map(|_| node)
    }

    /// The allocation that each pointer is in, unless it is null.
    fn buffers(&self, card: usize, (function, launched): &Node) -> Outcome<Vec<u64>> {
        let parameters = self.image(card, *function)?.parameters.iter().zip(&launched.arguments);
        parameters
            .filter(|&(parameter, &at)| parameter.is_pointer && at != 0)
            .map(|(_, &at)| self.holder(Some(card), at, 0))
            .collect()
    }

    fn queue_node(&mut self, card: usize, stream: usize, node: Node) -> Outcome {
        let (uses, module, launched) = (self.buffers(card, &node)?, self.module_of(node.0)?, node.1);
        let (report, tag) = (uses.last().copied(), launched.arguments.last().copied().unwrap_or_default());
        self.queue(card, stream, Work::Launch { module, launched }, uses)?;
        if let Some((mut words, to)) = self.next_report.take().zip(report) {
            words.iter_mut().take(1).for_each(|status| *status |= tag << 32);
            let unit: Vec<_> = words.into_iter().flat_map(u64::to_le_bytes).collect();
            self.holder(Some(card), to, unit.len() as u64)?;
            self.queue(card, stream, Work::Fill { to, unit, count: 1 }, vec![to])?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The request has a pointer to each argument, or none at all.
    pub(crate) unsafe fn launch(&mut self, card: usize, stream: usize, request: &Request) -> Outcome {
        // SAFETY: as the caller says.
        self.queue_node(card, stream, unsafe { self.node(card, request) }?)
    }

    pub(crate) fn create_graph(&mut self, flags: u32) -> Outcome<usize> {
        rule(flags == 0, "the flags must be 0")?;
        let handle = self.handle();
        self.graphs.insert(handle, Graph::default());
        Ok(handle)
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch), and `after` points to `count` handles.
    pub(crate) unsafe fn add_node(
        &mut self,
        card: usize,
        graph: usize,
        after: *const usize,
        count: usize,
        request: &Request,
    ) -> Outcome<usize> {
        // SAFETY: as the caller says.
        let (node, after) =
            unsafe { (self.node(card, request)?, (count > 0).then(|| slice::from_raw_parts(after, count))) };
        let handle = self.handle();
        let Graph { nodes, is_loose } = live(self.graphs.get_mut(&graph), "graph")?;
        let last = nodes.last().map(|(last, _)| slice::from_ref(last));
        rule(!*is_loose && (after == last || after.is_none()), IN_A_CHAIN)?;
        *is_loose = after != last;
        nodes.push((handle, node));
        Ok(handle)
    }

    pub(crate) fn add_early_edge(&mut self, graph: usize, ends: [usize; 2]) -> Outcome {
        let Graph { nodes, is_loose } = live(self.graphs.get_mut(&graph), "graph")?;
        let [.., (from, _), (to, (_, launch))] = &mut nodes[..] else { return rule(false, IN_A_CHAIN) };
        rule(*is_loose && ends == [*from, *to], IN_A_CHAIN)?;
        (launch.starts_early, *is_loose) = (true, false);
        Ok(())
    }

    pub(crate) fn instantiate(&mut self, template: usize, flags: u64) -> Outcome<usize> {
        rule(flags == 0, "no flag is needed")?;
        let (graph, handle) = (live(self.graphs.get(&template), "graph")?.clone(), self.handle());
        rule(!graph.is_loose, IN_A_CHAIN)?;
        self.executables.insert(handle, Executable { template, graph, last_launch: None });
        Ok(handle)
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn update_node(
        &mut self,
        card: usize,
        executable: usize,
        node: usize,
        request: &Request,
    ) -> Outcome {
        // SAFETY: as the caller says.
        let new = unsafe { self.node(card, request) }?;
        let executable = live(self.executables.get_mut(&executable), "executable graph")?;
        rule(self.graphs.contains_key(&executable.template), "the node's own graph must be alive")?;
        // Handles only grow.
        let position = executable.graph.nodes.binary_search_by_key(&node, |(handle, _)| *handle);
        let (_, old) = &mut executable.graph.nodes[live(position.ok(), "node")?];
        rule(old.0 == new.0, "not every driver lets a node's kernel change")?;
        old.1 = Launched { starts_early: old.1.starts_early, ..new.1 };
        Ok(())
    }

    pub(crate) fn launch_graph(&mut self, card: usize, executable: usize, stream: usize) -> Outcome {
        let graph = live(self.executables.get(&executable), "executable graph")?.graph.clone();
        graph.nodes.into_iter().try_for_each(|(_, node)| self.queue_node(card, stream, node))?;
        let end = self.end(card, stream)?;
        self.executables.entry(executable).and_modify(|executable| executable.last_launch = Some(end));
        Ok(())
    }

    pub(crate) fn destroy_executable(&mut self, executable: usize) -> Outcome {
        let last_launch = live(self.executables.remove(&executable), "executable graph")?.last_launch;
        rule(
            last_launch.is_none_or(|end| self.has_reached(end)),
            "not every driver lets a graph be destroyed in flight",
        )
    }

    pub(crate) fn destroy_graph(&mut self, graph: usize) -> Outcome {
        live(self.graphs.remove(&graph), "graph").map(drop)
    }
}
