//! Tensor maps whose numbers come from views, fields and arithmetic on the arguments.

use crate::hopper;
use biplane::{
    Result,
    barrier::Barriers,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMut, TensorMutArg},
    tile::Tile,
    tma::{self, View},
};
use biplane_conformance::{assert_mentions, failure};

#[device]
fn move_tile(from: (&[u32], View), to: (&mut [u32], View)) {
    let (tile, full) = (Tile::<u32, 8, 32>::shared(), Barriers::<1>::new(1).at(0));
    if block::thread() == 0 {
        full.arrive_expecting(1024);
        tma::load(tile, from.0, from.1, [0, 0], full);
        full.wait(0);
        tma::store(tile, to.0, to.1, [0, 0]);
        tma::wait_for_stores::<0>();
    }
}

#[kernel(no_runtime_checks)]
fn copy(from: Tensor<'_, u32, 4>, mut to: TensorMut<'_, u32, 4>) {
    let layer = [block::index_y(), block::index_x()];
    move_tile(from.matrix(layer), to.matrix_mut(layer));
}

#[test]
fn heads_move_between_layouts() -> Result<()> {
    let device = hopper();
    let (x, mut y) = (device.upload(&(0..2 * 5 * 3 * 20).collect::<Vec<u32>>())?, device.zeros(2 * 3 * 5 * 20)?);
    let from = TensorArg::new(&x, [2, 5, 3, 20])?.permute([0, 2, 1, 3])?;
    device.launch(Grid::new([4, 3], 32), copy(from, TensorMutArg::new(&mut y, [2, 3, 5, 20])?))?;
    let element = |at: u32| at / 300 * 300 + at / 20 % 5 * 60 + at / 100 % 3 * 20 + at % 20;
    assert_eq!(y.to_vec()?, (0..600).map(element).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn the_host_knows_which_views_can_be_mapped() -> Result<()> {
    let (device, grid) = (hopper(), Grid::new(1, 32));
    let (x, mut y) = (device.upload(&(0..64).collect::<Vec<u32>>())?, device.zeros(16)?);
    let view = |strides| TensorArg::with_strides(&x, [1, 1, 2, 8], strides);
    let mut to = TensorMutArg::new(&mut y, [1, 1, 2, 8])?;
    for bad in [view([0, 0, 9, 1])?, view([0, 0, 4, 1])?, view([0, 0, 16, 2])?, view([0, 0, 8, 1])?.slice(3, 2..8)?] {
        assert!(bad.mappable().is_none() && device.launch(grid, copy(bad, to.reborrow())).is_err(), "{bad:?}");
    }
    device.launch(grid, copy(view([7, 1, 12, 1])?.mappable().unwrap(), to.mappable().unwrap()))?;
    assert_eq!(y.to_vec()?, (0..8).chain(12..20).collect::<Vec<_>>());
    Ok(())
}

#[device(host = PackedArg)]
struct Packed<'a> {
    data: &'a [u32],
    skipped: u32,
    quads: u32,
}

/// The matrix is what follows some quads of a slice, unless the slice is shorter than that.
#[kernel]
fn copy_rest(from: Packed<'_>, to: &mut [u32], view: View) {
    let (first, columns) = (4 * from.skipped as usize, 4 * from.quads as usize);
    if first <= from.data.len() {
        let rest = &from.data[first..];
        move_tile((rest, View::new(rest.len() / columns, columns)), (to, view));
    }
}

#[test]
fn a_launch_computes_what_the_kernel_would() -> Result<()> {
    let (device, grid, view) = (hopper(), Grid::new(1, 32), View::new(4, 8).with_start(4));
    let (x, mut y) = (device.upload(&(0..40).collect::<Vec<u32>>())?, device.zeros(36)?);
    let from = |skipped, quads| PackedArg { data: x.slice(..), skipped, quads };
    device.launch(grid, copy_rest(from(11, 2), &mut y, view))?;
    assert_eq!(y.to_vec()?, [0; 36]);
    device.launch(grid, copy_rest(from(3, 2), &mut y, view))?;
    assert_eq!(y.to_vec()?, [0; 4].into_iter().chain(12..36).chain([0; 8]).collect::<Vec<_>>());
    assert_mentions(&failure(&device, grid, copy_rest(from(3, 0), &mut y, view)), &["divide by zero"]);
    assert_mentions(
        &failure(&device, grid, copy_rest(from(3, 2), &mut y, view.with_start(8))),
        &["`to`", "element 40"],
    );
    Ok(())
}

#[test]
fn a_store_never_spills_past_the_end_of_a_row() -> Result<()> {
    let (device, grid) = (hopper(), Grid::new(1, 32));
    let (x, mut y) = (device.upload(&[1; 16])?, device.zeros(16)?);
    let mut to = TensorMutArg::new(&mut y, [1, 1, 2, 8])?.slice(3, 0..6)?;
    assert!(to.mappable().is_none());
    assert_mentions(
        &failure(&device, grid, copy(TensorArg::new(&x, [1, 1, 2, 8])?, to)),
        &["16 bytes", "rows have 24"],
    );
    assert_eq!(y.to_vec()?, [0; 16]);
    Ok(())
}
