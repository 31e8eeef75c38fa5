//! What the programs of `cargo xtask fuzz` are linked with.

mod compare;
pub mod digest;
mod inputs;
pub mod items;
pub mod model;

use biplane::{Buffer, Device, Grid, block, device, kernel};
pub use compare::main;
use digest::see;
pub use inputs::Input;
use inputs::WORDS;

/// The elements of `out` that each thread has to itself.
const OUT: usize = 5;
/// For the kernel that holds all the programs of its group.
const ALL: u8 = u8::MAX;

/// A program as the host runs it. It takes its input, `data`, `out` and its log.
pub type Native = fn(Input, &[i32], &mut [u32], &mut u64) -> Option<u32>;

/// Programs that share a kernel, which spreads what each compilation costs.
#[device]
pub trait Programs {
    /// Whether they may fault. If so, a thread whose log starts at zero is left out of the launch.
    const FAULTS: bool;

    /// Runs one of them.
    fn run(which: u8, input: Input, data: &[i32], out: &mut [u32], log: &mut u64) -> Option<u32>;
}

/// Programs, and how they are launched.
pub struct Group {
    /// The simulated targets.
    pub targets: [&'static str; 2],
    /// The size of the one block.
    pub threads: usize,
    /// Picks the inputs.
    pub seed: u64,
    /// In the order of [`Programs::run`].
    pub native: &'static [Native],
    /// An instance of [`launch`].
    pub launch: fn(&Device, &mut Launch) -> biplane::Result<()>,
}

/// The kernel's arguments.
pub struct Launch {
    words: Buffer<u64>,
    data: Buffer<i32>,
    out: Buffer<u32>,
    logs: Buffer<u64>,
    uniform: u32,
    which: u8,
    only: u8,
}

#[kernel]
fn programs<P: Programs>(
    words: &[u64],
    data: &[i32],
    out: &mut [u32],
    logs: &mut [u64],
    uniform: u32,
    which: u8,
    #[comptime] only: u8,
) {
    let (thread, mut log) = (block::thread(), 1);
    if P::FAULTS && logs[thread] == 0 {
        return;
    }
    let input = Input::new(&words[thread * WORDS..][..WORDS], thread, uniform);
    let which = if only == ALL { which } else { only };
    let result = P::run(which, input, data, &mut out[thread * OUT..][..OUT], &mut log);
    see(result, &mut log);
    logs[thread] = log;
}

/// Launches the kernel of some programs.
pub fn launch<P: Programs + 'static>(device: &Device, launch: &mut Launch) -> biplane::Result<()> {
    let Launch { words, data, out, logs, uniform, which, only } = launch;
    device.launch(Grid::new(1, logs.len()), programs::<P>(&*words, &*data, out, logs, *uniform, *which, *only))
}
