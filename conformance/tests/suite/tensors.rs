//! Strided views, and views that are checked once.

use biplane::{
    Result,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
};
use biplane_conformance::{assert_mentions, failure, on_each_device};

#[kernel]
fn add<T: Number>(a: Tensor<'_, T, 3>, b: Tensor<'_, T, 3>, mut sum: TensorMut<'_, T, 3>) {
    let index = [block::index(), block::thread_y(), block::thread_x()];
    sum[index] = a[index] + b.select::<2>(1, index[1]).row(index[0])[[index[2]]];
}

#[test]
fn views_are_permuted_sliced_and_broadcast() {
    on_each_device(|device| {
        let (a, b, mut out) =
            (device.upload(&Vec::from_iter(0..60))?, device.upload(&[100, 200, 300])?, device.zeros::<i32>(30)?);
        let a = TensorArg::new(&a, [3, 4, 5])?.permute([2, 0, 1])?.slice(0, 1..3)?;
        let b = TensorArg::new(&b, [3, 1])?.broadcast([2, 3, 4])?;
        let mut sum = TensorMutArg::with_strides(&mut out, [2, 3, 4], [15, 5, 1])?;
        device.launch(Grid::new(2, [4, 3]), add(a, b, sum.reborrow()))?;

        let mut graph = device.graph();
        let node = graph.launch(Grid::new(2, [4, 3]), add(a, b, sum.reborrow()))?;
        assert!(graph.set_scalar(node, "a.1.1[0]", 99_u64).is_err());

        // The element is in the buffer, but outside its axis.
        let message =
            failure(device, Grid::new(1, [1, 4]), add(a, b, TensorMutArg::new(&mut device.zeros(24)?, [2, 3, 4])?));
        assert_mentions(&message, &["tensors.rs:13", "axis 1 has length 3 but the index is 3"]);

        let element = |at: i32| if at % 5 == 4 { 0 } else { at / 5 % 3 * 120 + at % 5 * 5 + at / 15 + 101 };
        assert_eq!(out.to_vec()?, Vec::from_iter((0..30).map(element)));
        Ok(())
    });
}

#[test]
fn the_host_refuses_a_view_that_leaves_its_buffer_or_writes_twice() -> Result<()> {
    let (device, huge) = (Device::open()?, usize::MAX / 2 + 2);
    let (data, mut out) = (device.zeros::<u8>(12)?, device.zeros::<u8>(12)?);
    let whole = TensorArg::new(&data, [3, 4])?;
    for (error, words) in [
        (TensorArg::new(&data, [3, 5]).err(), "does not have 12"),
        (TensorArg::new(&data, [huge + 5, 2]).err(), "does not have 12"),
        (TensorArg::with_strides(&data, [3, 4], [3, 2]).err(), "reaches past 12"),
        (TensorArg::with_strides(&data, [3], [huge]).err(), "reaches past 12"),
        (TensorMutArg::with_strides(&mut out, [3, 4], [3, 1]).err(), "interleave"),
        (TensorMutArg::with_strides(&mut out, [2], [0]).err(), "interleave"),
        (whole.permute([1, 1]).err(), "once"),
        (whole.slice(1, 2..5).err(), "no range 2..5"),
        (whole.slice(2, 0..0).err(), "axis 2"),
        (whole.broadcast([6, 4]).err(), "broadcast"),
        (whole.broadcast([4]).err(), "broadcast"),
    ] {
        assert_mentions(&error.expect(words).to_string(), &[words]);
    }
    assert_eq!(TensorMutArg::with_strides(&mut out, [0, 4], [huge, 0])?.slice(1, 4..4)?.shape(), [0, 0]);
    Ok(())
}

/// Each thread doubles a tile of 2 × 4.
#[kernel(no_runtime_checks)]
fn double(from: Tensor<'_, f32, 2>, mut to: TensorMut<'_, f32, 2>) {
    let origin = [2 * block::index(), 4 * block::thread()];
    let Some(from) = from.get_tile(origin, [2, 4]) else { return };
    let Some(mut to) = to.get_tile_mut(origin, [2, 4]) else { return };
    for i in 0..2 {
        for j in 0..4 {
            to[[i, j]] = 2.0 * from[[i, j]];
        }
    }
}

/// Copies four elements from the place that a buffer gives.
#[kernel]
fn copy_run(from: Tensor<'_, f32, 1>, start: &[u32], mut to: TensorMut<'_, f32, 1>) {
    let from = from.tile([start[0] as usize], [4]).aligned_to(4);
    let mut to = to.tile_mut([start[0] as usize], [4]);
    let mut to = to.aligned_to_mut(4);
    for at in 0..4 {
        to[[at]] = from[[at]];
    }
}

#[test]
fn a_stated_alignment_is_checked_and_widens() {
    on_each_device(|device| {
        let (values, mut out) = (device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?, device.zeros(8)?);
        let (from, mut to) = (TensorArg::new(&values, [8])?, TensorMutArg::new(&mut out, [8])?);
        assert_eq!([0, 1, 4].map(|start| from.slice(0, start..8).unwrap().is_aligned()), [true, false, true]);
        let ([aligned, odd], grid) = ([device.upload(&[4])?, device.upload(&[2])?], Grid::new(1, 1));
        let code = copy_run(from, &aligned, to.reborrow()).compile(device.target(), grid)?.module.text();
        let is_wide = |access: &str| code.lines().any(|line| line.contains(access) && line.contains("align 16"));
        assert!(is_wide("load <4 x ") && is_wide("store <4 x "), "{code}");
        assert_mentions(&failure(device, grid, copy_run(from, &odd, to.reborrow())), &["element 2", "multiple of 4"]);
        device.launch(grid, copy_run(from, &aligned, to))?;
        assert_eq!(out.to_vec()?[4..], [5.0, 6.0, 7.0, 8.0]);
        Ok(())
    });
}

#[test]
fn a_tile_is_checked_once_and_a_stride_of_one_widens() {
    on_each_device(|device| {
        let (from, mut to, grid) =
            (device.upload(&Vec::from_iter((0..64).map(|i| i as f32)))?, device.zeros(64)?, Grid::new(5, 3));
        for (axes, [down, across]) in [([0, 1], [8, 1]), ([1, 0], [1, 8])] {
            let call = double(TensorArg::new(&from, [8, 8])?.permute(axes)?, TensorMutArg::new(&mut to, [8, 8])?);
            let code = call.compile(device.target(), grid)?.module.text();
            let wide = |access: &str| code.matches(&format!("{access} <4 x ")).count();
            assert_eq!([wide("load"), wide("store")], [if across == 1 { 2 } else { 0 }, 2], "{code}");
            device.launch(grid, call)?;
            assert_eq!(to.to_vec()?, Vec::from_iter((0..64).map(|i| 2.0 * (i / 8 * down + i % 8 * across) as f32)));
        }
        Ok(())
    });
}

#[device(host = PickArg)]
struct Pick<'a> {
    table: Tensor<'a, u32, 2>,
    rows: &'a [u32],
}

/// The row comes from memory, so its check stays; the loop has none.
#[kernel]
fn sum_rows(pick: Pick<'_>, sums: &mut [u32], first: usize) {
    let mut scratch = block::shared::<u32, 4>();
    let mut square = TensorMut::new(&mut scratch[..], [2, 2]);
    if let (Some(&row), Some(sum)) = (pick.rows.get(grid::thread()), sums.get_mut(grid::thread())) {
        let row = pick.table.row(row as usize);
        square.row_mut(1)[[block::thread()]] = (first..row.shape()[0]).map(|j| row[[j]]).sum();
        *sum = square.view().tile([1, 0], [1, 2])[[0, block::thread()]];
    }
}

#[kernel]
fn corner(table: Tensor<'_, u32, 2>, origin: [usize; 2], out: &mut [u32]) {
    out[0] = table.tile(origin, [2, 2])[[1, 1]];
}

#[test]
fn a_row_is_checked_once() {
    on_each_device(|device| {
        let (values, rows, mut sums) =
            (device.upload(&[1, 2, 3, 4, 5, 6])?, device.upload(&[1, 0, 2])?, device.zeros(2)?);
        let (table, grid) = (TensorArg::new(&values, [2, 3])?, Grid::new(1, 2));
        let call = sum_rows(PickArg { table, rows: rows.slice(..) }, &mut sums, 1);
        let checks = Vec::from_iter(
            call.compile_cautious(device.target(), grid)?.ir.checks().iter().map(|check| check.to_string()),
        );
        assert_eq!(checks, ["index out of bounds: axis _ has length _ but the index is _"]);
        device.launch(grid, call)?;
        assert_eq!(sums.to_vec()?, [11, 5]);
        let call = sum_rows(PickArg { table, rows: rows.slice(1..) }, &mut sums, 1);
        assert_mentions(&failure(device, grid, call), &["axis 0 has length 2 but the index is 2"]);
        for column in [2, usize::MAX] {
            let message = failure(device, Grid::new(1, 1), corner(table, [0, column], &mut sums));
            assert_mentions(&message, &[&format!("axis 1 has length 3 but the tile takes 2 from {column}")]);
        }
        Ok(())
    });
}
