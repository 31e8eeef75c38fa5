//! Tensor maps, which the driver encodes for each launch.

use crate::{assert_clean, assert_error, open};
use biplane_ir::{
    Access, Builder, ParamKind, Scalar,
    asynchronous::{AsyncOp, Window},
    tile::{Arrangement, TileLayout},
};
use biplane_runtime::{Buffer, Call, Grid, Result, SliceMutArg};
use biplane_stand_in::StandIn;

/// Adds a tile of `f32` to a matrix of 20 columns, whose rows are 24 apart.
fn storing(out: &mut Buffer<u32>, rows: u64) -> Call<'_> {
    // SAFETY: a launch checks the map against the slice, and the stand-in runs nothing.
    let mut call = unsafe {
        Call::new("storing", |launch, _| {
            let mut b = Builder::new("storing", launch);
            let out = b.param("out", ParamKind::Buffer(Access::Write));
            let [len, rows] = ["out.len", "rows"].map(|name| b.param(name, ParamKind::Scalar(Scalar::U64)));
            let layout = TileLayout::new(&b, Scalar::F32, [8, 16], Arrangement::Best)?;
            let (tile, [zero, one, columns, stride]) = (b.shared(512, 512), [0_u64, 1, 20, 24].map(|n| b.constant(n)));
            let (sizes, strides) = ([columns, rows, one, one, one], [one, stride, zero, zero, zero]);
            let window = Window { data: out, len, known_len: zero, start: zero, sizes, strides, corner: [zero; 5] };
            b.issue(AsyncOp::StoreTile { layout, adds: true }, &[vec![tile], window.operands()].concat());
            Ok(b.finish())
        })
    };
    out.push(&mut call);
    call.push_scalar(rows.into());
    call
}

#[test]
fn launches_and_graphs_pass_maps_that_stay_in_their_slices() -> Result<()> {
    let stand_in = StandIn::load();
    {
        let (device, grid) = (open(&stand_in, "cuda", 1)?, Grid::new(1, 32));
        let (mut out, mut graph) = (device.zeros(4 * 24 + 20)?, device.graph());
        device.launch(grid, storing(&mut out, 5))?;
        device.launch(grid, storing(&mut out, 0))?;
        assert_error(device.launch(grid, storing(&mut out, 6)), &["`out`", "element 140", "length 116"]);
        let node = graph.launch(grid, storing(&mut out, 5))?;
        device.replay(&mut graph)?;
        graph.set_scalar(node, "rows", 7_u64)?;
        assert_error(device.replay(&mut graph), &["element 164"]);
        device.sync()?;
        // The stand-in keeps the first bytes of each argument, and its maps start with a mark.
        let maps: Vec<_> = stand_in.machine().launched.iter().map(|launch| launch.arguments[3].to_le_bytes()).collect();
        assert_eq!(maps, [*b"tile map"; 3]);
        let map = stand_in.machine().launched[0].long_arguments[0].clone();
        let tensor = biplane_sim::decode_tensor_map(&map.try_into().unwrap()).unwrap();
        assert_eq!((tensor.added_as, tensor.sizes, tensor.strides[0]), (Some(Scalar::F32), [20, 5, 1, 1, 1], 96));
    }
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn a_small_map_loses_the_bit_that_blackwells_drivers_set_wrongly() -> Result<()> {
    let stand_in = StandIn::load();
    stand_in.machine().cards[1].capability = [10, 0];
    let device = open(&stand_in, "cuda", 1)?;
    let mut out = device.zeros(2000 * 24)?;
    [5, 2000].into_iter().try_for_each(|rows| device.launch(Grid::new(1, 32), storing(&mut out, rows)))?;
    device.sync()?;
    let bits: Vec<_> = stand_in.machine().launched.iter().map(|launch| launch.long_arguments[0][10] >> 5 & 1).collect();
    assert_eq!(bits, [0, 1]);
    Ok(())
}
