//! What the programs of `cargo xtask fuzz` are linked with.

mod cells;
mod compare;
pub mod digest;
mod inputs;
pub mod items;
pub mod model;

use biplane::{
    Buffer, Device, Grid,
    block::{self, SharedSlice},
    device, kernel,
};
pub use cells::Cells;
pub use compare::{main, record};
use digest::see;
pub use inputs::Input;
use inputs::WORDS;
use items::Pair;

/// The elements of `out` that each thread has to itself.
const OUT: usize = 5;
/// The same for `pairs`.
const PAIRS: usize = 3;
/// In shared memory, `out` comes after the 48 KiB that any kernel may have.
const SHARED_START: usize = 48 * 1024 / size_of::<u32>();
/// For the kernel that holds all the programs of its group.
const ALL: u8 = u8::MAX;

/// A program as the host runs it. It takes its input, `data`, `out`, `pairs`, `cells` and its log.
pub type Native = fn(Input, &[i32], &mut [u32], &mut [Pair<i16>], Cells<'_>, &mut u64) -> Option<u32>;

/// Programs that share a kernel, which spreads what each compilation costs.
#[device]
pub trait Programs {
    /// Whether they may fault. If so, a thread whose log starts at zero is left out of the launch.
    const FAULTS: bool;
    /// Whether their `out` is in shared memory until they end.
    const SHARED: bool;

    /// Runs one of them.
    fn run(
        which: u8,
        input: Input,
        data: &[i32],
        out: &mut [u32],
        pairs: &mut [Pair<i16>],
        cells: Cells<'_>,
        log: &mut u64,
    ) -> Option<u32>;
}

/// Programs, and how they are launched.
pub struct Group {
    /// The simulated targets.
    pub targets: [&'static str; 2],
    /// The size of the one block.
    pub threads: usize,
    /// Picks the inputs.
    pub seed: u64,
    /// In the order of [`Programs::run`], each with the number of lines by which it lies below the device's copy.
    pub native: &'static [(Native, u32)],
    /// An instance of [`launch`].
    pub launch: fn(&Device, &mut Launch) -> biplane::Result<()>,
}

/// The kernel's arguments.
pub struct Launch {
    words: Buffer<u64>,
    data: Buffer<i32>,
    out: Buffer<u32>,
    logs: Buffer<u64>,
    pairs: Buffer<Pair<i16>>,
    cells: cells::Buffers,
    uniform: u32,
    which: u8,
    only: u8,
}

/// The arguments that come in a struct.
#[device(host = PackedArg)]
struct Packed<'a> {
    pairs: &'a mut [Pair<i16>],
    uniform: u32,
    cells: Cells<'a>,
    which: u8,
}

#[kernel]
fn programs<P: Programs>(
    words: &[u64],
    data: &[i32],
    out: &mut [u32],
    logs: &mut [u64],
    packed: Packed<'_>,
    mut shared: SharedSlice<u32>,
    #[comptime] only: u8,
) {
    let Packed { pairs, uniform, cells, which } = packed;
    let (thread, mut log) = (block::thread(), 1);
    if P::FAULTS && logs[thread] == 0 {
        return;
    }
    let input = Input::new(&words[thread * WORDS..][..WORDS], thread, uniform);
    let which = if only == ALL { which } else { only };
    let (out, pairs) = (&mut out[thread * OUT..][..OUT], &mut pairs[thread * PAIRS..][..PAIRS]);
    let result = if P::SHARED {
        let staged = &mut shared[SHARED_START + thread * OUT..][..OUT];
        staged.copy_from_slice(out);
        let result = P::run(which, input, data, staged, pairs, cells.of(thread), &mut log);
        out.copy_from_slice(staged);
        result
    } else {
        P::run(which, input, data, out, pairs, cells.of(thread), &mut log)
    };
    see(result, &mut log);
    logs[thread] = log;
}

/// Launches the kernel of some programs.
pub fn launch<P: Programs + 'static>(device: &Device, launch: &mut Launch) -> biplane::Result<()> {
    let Launch { words, data, out, logs, pairs, cells, uniform, which, only } = launch;
    let packed = PackedArg { pairs: pairs.slice_mut(..), uniform: *uniform, cells: cells.argument(), which: *which };
    let shared = SharedSlice::new(if P::SHARED { SHARED_START + out.len() } else { 0 });
    device.launch(Grid::new(1, logs.len()), programs::<P>(&*words, &*data, out, logs, packed, shared, *only))
}
