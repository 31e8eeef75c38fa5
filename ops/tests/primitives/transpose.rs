//! Copies between layouts.

use crate::support::{Layout, Sample, assert_frugal, assert_same, share_out, written};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{Result, permute, transpose};
use biplane_reference::primitives::{dense, view};

fn permutes<T: Int>(device: &Device, layout: Layout<3>, axes: [usize; 3]) -> Result<()> {
    let input = Sample::<T, 3>::with(device, layout, |at| (at * 31 + at / 251).cast())?;
    let [shape, strides] = [layout.shape, dense(layout.shape)].map(|before| axes.map(|axis| before[axis]));
    let found = written(device, Layout::dense(shape), |out| permute(device, out, input.arg(), axes))?;
    assert_same(&found, &view(&input.values, shape, strides));
    Ok(())
}

#[test]
fn any_permutation_of_any_size_of_element() {
    let dense = Layout::dense;
    let cases = [
        (4, dense([2, 68, 132]), [0, 2, 1]),
        (4, dense([36, 3, 40]), [2, 1, 0]),
        (4, dense([1, 65, 131]), [0, 2, 1]),
        (4, dense([2, 32, 32]).from(1), [0, 2, 1]),
        (4, dense([5, 7, 16]), [1, 0, 2]),
        (4, dense([1, 3, 500]), [0, 2, 1]),
        (4, dense([0, 40, 40]), [0, 2, 1]),
        (2, dense([1, 136, 144]), [0, 2, 1]),
        (2, dense([5, 8, 72]), [2, 0, 1]),
        (2, dense([2, 33, 70]), [0, 2, 1]),
        (1, dense([1, 144, 48]), [0, 2, 1]),
        (1, dense([1, 67, 48]), [0, 2, 1]),
        (8, dense([1, 36, 44]), [0, 2, 1]),
        // A few planes to a packed line, and back.
        (2, dense([2, 3, 1032]), [0, 2, 1]),
        (2, dense([2, 1024, 3]), [0, 2, 1]),
        (2, dense([2, 643, 3]), [0, 2, 1]),
        (2, dense([2, 4, 129]), [0, 2, 1]),
        (2, dense([2, 127, 4]), [0, 2, 1]),
        (1, dense([1, 2064, 4]), [0, 2, 1]),
        (4, dense([2, 2, 1028]), [0, 2, 1]),
        (4, dense([1, 3, 512]).from(1), [0, 2, 1]),
        (4, dense([3, 2, 258]), [1, 2, 0]),
        (8, dense([1, 130, 31]), [0, 2, 1]),
    ];
    share_out(&cases, |device, (bytes, layout, axes)| match bytes {
        1 => permutes::<u8>(device, layout, axes),
        2 => permutes::<u16>(device, layout, axes),
        4 => permutes::<u32>(device, layout, axes),
        _ => permutes::<u64>(device, layout, axes),
    });
}

fn is_frugal<T: Int>(rows: usize, columns: usize) {
    assert_frugal(2 * size_of::<T>() * rows * columns, |device| {
        let (input, mut out) = (device.zeros::<T>(rows * columns)?, device.alloc::<T>(rows * columns)?);
        transpose(device, TensorMutArg::new(&mut out, [columns, rows])?, TensorArg::new(&input, [rows, columns])?)
    });
}

#[test]
fn both_sides_are_wide_and_no_banks_conflict() {
    is_frugal::<u32>(128, 256);
    is_frugal::<u16>(128, 256);
    is_frugal::<u16>(3, 2048);
    is_frugal::<u16>(2048, 3);
    is_frugal::<u8>(3, 2048);
    is_frugal::<u32>(1024, 3);
}

#[test]
fn elements_need_not_fill_words() {
    share_out(&[[3, 200], [200, 4]], |device, [rows, columns]| {
        let values: Vec<_> = (0..rows * columns).map(|at| [at as u8, (at >> 8) as u8, 7]).collect();
        let (input, mut out) = (device.upload(&values)?, device.alloc(values.len())?);
        transpose(device, TensorMutArg::new(&mut out, [columns, rows])?, TensorArg::new(&input, [rows, columns])?)?;
        assert_same(&out.to_vec()?, &view(&values, [columns, rows], [1, columns]));
        Ok(())
    });
}
