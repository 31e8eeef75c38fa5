//! Running totals.

use crate::support::{Layout, Sample, assert_frugal, assert_same, share_out, shuffled, written};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{Result, Scan, cumsum, exclusive_scan, inclusive_scan, scan};
use biplane_reference::{Tolerance, assert_close, primitives::running_sums, random, widen};

#[test]
fn each_line_is_summed_from_its_own_start() {
    let dense = Layout::dense;
    let cases = [
        dense([1, 1]),
        dense([3, 0]),
        dense([5, 1000]),
        dense([70, 7]),
        dense([11, 512]),
        dense([9, 301]),
        Layout::strided([8200, 11], [1, 8200]),
        dense([1, 8192]),
        dense([1, 2 * 8192 + 3]),
        dense([3, 8200]),
        dense([2, 9001]).from(1),
        Layout::strided([3, 2500], [1, 3]),
    ];
    share_out(&cases, |device, layout| {
        let input = Sample::<bf16, 2>::new(device, layout, 1)?;
        let found = written::<f32, 2>(device, layout, |out| cumsum(device, out, input.arg()))?;
        let right: Vec<_> = widen(&input.values).chunks(layout.shape[1].max(1)).flat_map(running_sums).collect();
        assert_close("sums", &found, &right, Tolerance::EXACT);
        Ok(())
    });
}

/// Two straight lines, one after the other. The rest makes the value as large as any may be, and so the tiles short.
#[device]
fn then(a: [u64; 8], b: [u64; 8]) -> [u64; 8] {
    [a[0].wrapping_mul(b[0]), a[1].wrapping_mul(b[0]).wrapping_add(b[1]), 0, 0, 0, 0, 0, a[7] + b[7]]
}

fn composes(device: &Device, len: usize) -> Result<()> {
    let input = Sample::<u32, 1>::with(device, Layout::dense([len]), |at| (at as u32).wrapping_mul(0x9e37_79b9))?;
    let lines = Scan {
        identity: [1, 0, 0, 0, 0, 0, 0, 0],
        lift: fuse!(|x: u32, position: usize| [u64::from(x | 1), position as u64, 0, 0, 0, 0, 0, 1]),
        combine: fuse!(then),
        finish: fuse!(|without: [u64; 8], with: [u64; 8]| with[1] ^ without[7]),
    };
    let found = written(device, Layout::dense([len]), |out| scan(device, out, input.arg(), lines))?;
    let step = |state: &mut u64, (&x, position): (&u32, u64)| {
        *state = state.wrapping_mul(u64::from(x | 1)).wrapping_add(position);
        Some(*state ^ position)
    };
    assert_same(&found, &input.values.iter().zip(0..).scan(0, step).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn an_operator_need_not_commute_at_any_level_of_the_tree() {
    // A tile has 512 of these, so the longest reaches the third level.
    share_out(&[512 * 33 + 1, 512 * 70, 512 * 1058 + 7], composes);
}

#[test]
fn blocks_may_start_in_any_order() -> Result<()> {
    composes(&shuffled("gfx942", 1), 512 * 70)
}

#[test]
fn float_sums_have_the_same_bits_whatever_the_timing() -> Result<()> {
    let values = random::<f32>(8192 * 35, 2);
    let run = |seed| {
        let device = shuffled("sm_90a", seed);
        let (layout, add) = (Layout::dense([values.len()]), fuse!(|a: f32, b: f32| a + b));
        let input = Sample::with(&device, layout, |at| values[at])?;
        written(&device, layout, |out| inclusive_scan(&device, out, input.arg(), 0.0, add))
    };
    let first = run(1)?;
    assert_close("sums", &first, &running_sums(&widen(&values)), Tolerance::rounding_to::<f32>(2e-4));
    assert_same(&run(2)?, &first);
    Ok(())
}

#[test]
fn an_exclusive_scan_starts_with_the_identity_and_passes_on_nan() {
    share_out(&[()], |device, ()| {
        let (values, layout) = ([2.0, f32::INFINITY, -1.0, 0.0, 5.0], Layout::dense([5]));
        let (input, times) = (Sample::with(device, layout, |at| values[at])?, fuse!(|a: f32, b: f32| a * b));
        let found = written(device, layout, |out| exclusive_scan(device, out, input.arg(), 1.0, times))?;
        assert_close("products", &found, &[1.0, 2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN], Tolerance::EXACT);
        Ok(())
    });
}

#[test]
fn a_scan_takes_one_pass() {
    const LEN: usize = 4 * 8192;
    assert_frugal(2 * 4 * LEN, |device| {
        let (input, mut out) = (device.zeros::<f32>(LEN)?, device.alloc::<f32>(LEN)?);
        cumsum(device, TensorMutArg::new(&mut out, [LEN])?, TensorArg::new(&input, [LEN])?)
    });
}
