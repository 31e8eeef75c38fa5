//! Runs a launch. Each core runs whole blocks, whose threads are coroutines.

mod access;
mod asynchronous;
mod atomic;
mod block;
mod claims;
mod head_start;
pub(crate) mod hooks;
mod plane;
mod queue;
pub(crate) mod random;
mod report;
mod stack;
mod thread;

use crate::{
    Error, Options, Profile,
    compile::{Code, Source},
    hardware::{Chip, LAUNCH_CONSTANT_BYTES},
    memory::Heap,
    profile::recorder::Totals,
    race::{order::Releases, stamp::Format},
    sites::Sites,
};
use block::{Block, Progress};
use queue::Queue;
use stack::Stacks;
use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    sync::{LazyLock, Mutex, PoisonError},
};

/// A launch with fewer threads starts on one core, and so a small one reports the same race every time.
const THREADS_WORTH_SHARING: u64 = 1 << 16;
/// The rounds of loops after which it calls the other cores after all.
const STEPS_WORTH_SHARING: u64 = 1 << 16;
/// Each stack is two of the process's mappings, of which Linux allows 65,530.
const MOST_STACKS: usize = 16384;

/// What the blocks of a launch share.
struct Launch<'a> {
    source: &'a Source,
    chip: Chip,
    code: &'a Code,
    sites: &'a Sites,
    shared: crate::memory::segment::Segment,
    options: &'a Options,
    heap: &'a Heap,
    blocks: [u32; 3],
    threads: u32,
    arguments: &'a [u8],
    constants: [u8; LAUNCH_CONSTANT_BYTES],
    /// `None` if races are not looked for.
    format: Option<Format>,
    cores: usize,
    /// How many blocks a core takes turns among.
    resident_blocks: usize,
    queue: Queue,
    releases: Mutex<Releases>,
    totals: Mutex<Totals>,
}

/// Why a block did not finish.
enum Stop {
    Failed(Box<Error>),
    /// An earlier block has failed.
    Abandoned,
}

impl From<Box<Error>> for Stop {
    fn from(error: Box<Error>) -> Self {
        Self::Failed(error)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

pub(crate) fn launch(
    source: &Source,
    code: &Code,
    heap: &mut Heap,
    blocks: [u32; 3],
    shared_bytes: u32,
    arguments: &[u8],
    options: &Options,
) -> Result<Option<Profile>, Error> {
    let (sites, chip) = (&code.sites, Chip::new(source.target));
    if arguments.len() < sites.argument_bytes || arguments.len() > sites.argument_bytes.next_multiple_of(8) {
        return Err(Error::Arguments { expected: sites.argument_bytes, given: arguments.len() });
    }
    if !(blocks[0] as usize).is_multiple_of(sites.cluster) {
        return Err(Error::Module(format!("{} blocks are not whole clusters of {}", blocks[0], sites.cluster)));
    }
    let threads: u32 = source.block.iter().product();
    let count = blocks.iter().map(|&along| u128::from(along)).product::<u128>().min(u64::MAX.into()) as u64;
    let format = Format::new(sites.accesses.len(), count, threads, source.target.plane_width);
    let format = format.ok_or(Error::GridTooLarge { blocks })?;

    static ALL_CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
    let most_blocks = if sites.meetings.is_empty() && sites.operations.is_empty() && !sites.communicates {
        usize::MAX
    } else {
        MOST_STACKS / threads as usize
    };
    let adds_tiles = sites.operations.iter().any(|operation| operation.action.adds());
    let cores = match options.seed.is_some() || sites.blocks_wait || sites.cluster > 1 || adds_tiles {
        true => 1,
        false => {
            options.cores.map_or(*ALL_CORES, NonZeroUsize::get).min(most_blocks).min(count.clamp(1, 1024) as usize)
        }
    };
    let resident_blocks = (options.resident_threads / threads).max(1) as usize;

    let buffers = sites.buffers.iter().filter_map(|buffer| Some((buffer.address(arguments)?, buffer.read_only)));
    let lease = heap.lease(buffers);
    let launch = Launch {
        source,
        chip,
        code,
        sites,
        shared: sites.shared.in_launch(shared_bytes.into()),
        options,
        heap: &lease,
        blocks,
        threads,
        arguments,
        constants: chip.launch_constants(blocks, source.block),
        format: options.races.then_some(format),
        cores,
        resident_blocks,
        queue: Queue::new(count, cores, options.seed.filter(|_| sites.cluster == 1), resident_blocks),
        releases: Mutex::default(),
        totals: Mutex::default(),
    };
    launch.run(count * u64::from(threads));
    launch.queue.failure().map_or(Ok(()), Err)?;
    let totals = launch.totals.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(options.profile.then(|| totals.profile(sites)))
}

impl Launch<'_> {
    fn run(&self, threads: u64) {
        if self.sites.cluster > 1 {
            return self.guarded(|| self.run_clusters());
        } else if self.sites.blocks_wait {
            return self.guarded(|| self.take_turns());
        } else if self.cores == 1 {
            return self.guarded(|| self.work(0, false, u64::MAX));
        } else if threads < THREADS_WORTH_SHARING {
            self.guarded(|| self.work(0, false, STEPS_WORTH_SHARING));
        }
        if self.queue.unstarted() > 0 {
            std::thread::scope(|scope| {
                for core in 1..self.cores {
                    // If the system has no thread to spare, the others take this one's blocks.
                    let worker = std::thread::Builder::new().name("biplane-sim".into());
                    let _ = worker.spawn_scoped(scope, move || self.guarded(|| self.work(core, true, u64::MAX)));
                }
                self.guarded(|| self.work(0, true, u64::MAX));
            });
        }
    }

    /// Records how a core ended. Even after a panic, no other core is left waiting for it.
    fn guarded(&self, work: impl FnOnce() -> Result<(), (u64, Stop)>) {
        struct Guard<'a>(&'a Queue);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.fail(0, None);
            }
        }
        let guard = Guard(&self.queue);
        if let Err((position, Stop::Failed(error))) = work() {
            self.queue.fail(position, Some(*error));
        }
        std::mem::forget(guard);
    }

    /// Runs blocks one after another, until there are none or they have run this many steps.
    fn work(&self, core: usize, parallel: bool, mut steps: u64) -> Result<(), (u64, Stop)> {
        let (mut stacks, mut spare) = (Stacks::new(self.sites.host_instructions), None);
        while let Some(ticket) = (steps > 0).then(|| self.queue.next(core)).flatten() {
            let at = |stop: Stop| (ticket.position, stop);
            let mut block =
                spare.take().map_or_else(|| Block::new(self, parallel), Ok).map_err(|error| at(error.into()))?;
            block.start(ticket);
            if block.run(&mut stacks, u64::MAX, &mut 0).map_err(at)? != Progress::Finished {
                return Err(at(self.deadlock([&*block], 0).into()));
            }
            steps = steps.saturating_sub(block.steps());
            spare = Some(block);
        }
        Ok(())
    }

    /// Runs blocks that may wait for each other. One that has not finished in its slice makes way for the next.
    fn take_turns(&self) -> Result<(), (u64, Stop)> {
        const PASSES_PER_SLICE: u64 = 64;
        let mut stacks = Stacks::new(self.sites.host_instructions);
        let (mut resident, mut spare) = (VecDeque::new(), Vec::new());
        // Writes so far, and how many blocks in a row have been stuck since the latest.
        let (mut changes, mut stuck) = (0, 0);
        loop {
            let mut block = match (resident.len() < self.resident_blocks).then(|| self.queue.next(0)).flatten() {
                Some(ticket) => {
                    let block = spare.pop().map_or_else(|| Block::new(self, false), Ok);
                    let mut block = block.map_err(|error| (0, error.into()))?;
                    block.start(ticket);
                    block
                }
                None if resident.is_empty() => return Ok(()),
                None if stuck >= resident.len() => {
                    return Err((0, self.deadlock(resident.iter().map(Box::as_ref), self.queue.unstarted()).into()));
                }
                None => resident.pop_front().expect("it is not empty"),
            };
            let before = changes;
            let progress = block.run(&mut stacks, PASSES_PER_SLICE, &mut changes).map_err(|stop| (0, stop))?;
            stuck = match progress {
                Progress::Stuck if changes == before => stuck + 1,
                _ => 0,
            };
            if progress == Progress::Finished { spare.push(block) } else { resident.push_back(block) }
        }
    }

    fn block_index(&self, block: u64) -> [u32; 3] {
        unflatten(block, self.blocks)
    }
}

/// From a count along x first.
fn unflatten(index: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|along| along as u32)
}
