//! Shared memory that a launch asks for.

use crate::{assert_error, kernels, on_both, open};
use biplane_ir::{Access, Scalar};
use biplane_runtime::{Buffer, Call, Grid, Result, SliceMutArg};
use biplane_stand_in::StandIn;

/// Reads an array of `own` bytes, and the launch's memory if it has any.
fn reading(own: u64, added: u64, out: &mut Buffer<u32>) -> Call<'_> {
    // SAFETY: it writes the first element of a buffer that has one, and the stand-in runs nothing.
    let mut call = unsafe {
        Call::new("reading", |launch, comptime| {
            let mut b = kernels::start("reading", launch);
            let (out, zero) = (kernels::words(&mut b, "out", Access::Write), b.constant(0_u64));
            let arrays = [Some(b.shared(comptime[0], 4)), (comptime[1] != 0).then(|| b.launch_shared())];
            for array in arrays.into_iter().flatten() {
                let value = b.load(array, Scalar::U32);
                kernels::store(&mut b, out, zero, value);
            }
            Ok(b.finish())
        })
    };
    call.push_comptime(own);
    call.push_comptime((added > 0).into());
    call.reserve_shared(added);
    out.push(&mut call);
    call
}

#[test]
fn launches_and_graphs_ask_for_what_the_kernel_cannot_declare() {
    on_both(|stand_in, vendor, device| {
        let (mut out, grid, limit) = (device.zeros(1)?, Grid::new(1, 32), device.target().max_shared_bytes);
        let undeclared = if vendor == "cuda" { limit } else { 0 };
        for (own, added, asked) in [(1024, 0, 0), (limit, 0, undeclared), (1024, 40, 1064), (1024, limit - 1024, limit)]
        {
            device.launch(grid, reading(own, added, &mut out))?;
            let mut graph = device.graph();
            graph.launch(grid, reading(own, added, &mut out))?;
            device.replay(&mut graph)?;
            device.sync()?;
            let launched = std::mem::take(&mut stand_in.machine().launched);
            assert_eq!(Vec::from_iter(launched.iter().map(|launch| u64::from(launch.shared_bytes))), [asked; 2]);
        }
        assert_eq!(device.resources(grid, reading(1024, limit / 3, &mut out))?.blocks_per_processor, 2);
        assert_error(device.launch(grid, reading(1024, limit - 1023, &mut out)), &[&format!("is {limit}")]);
        Ok(())
    });
}

#[test]
fn resident_blocks_count_shared_memory_in_the_chips_pieces() -> Result<()> {
    let stand_in = StandIn::load();
    // Three blocks would fit, byte for byte. The stand-in says that each kernel declares 512.
    for (chip, bytes) in [("gfx942", 21_600), ("gfx950", 54_000)] {
        stand_in.machine().cards[0].architecture = chip.into();
        let device = open(&stand_in, "hip", 0)?;
        let used = device.resources(Grid::new(1, 64), reading(16, bytes - 16 - 512, &mut device.zeros(1)?))?;
        assert_eq!((used.shared_bytes, used.blocks_per_processor, used.resident_blocks), (bytes, 3, 2 * 3));
    }
    Ok(())
}
