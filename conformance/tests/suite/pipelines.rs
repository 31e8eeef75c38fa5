//! A pipeline brings the same tiles on every card, by whatever route.

use biplane::{
    Feature,
    pipeline::{Pipeline, View},
    prelude::*,
    schedule::{self, Class},
    tensor::{Tensor, TensorArg},
    tile::Tiles,
};
use biplane_conformance::{assert_mentions, failure, on_each_device};

const STEPS: usize = 5;

/// Writes out, one after another, the tiles down a diagonal of each layer, twice as many rows as columns at a time.
#[kernel]
fn diagonal<T: Number, const ROWS: usize, const COLUMNS: usize, const STAGES: usize>(
    x: &[T],
    out: &mut [T],
    view: View,
    layers: usize,
    layer_stride: usize,
) {
    let (tiles, mut pipeline) = (Tiles::<T, ROWS, COLUMNS, STAGES>::shared(), Pipeline::<STAGES>::new());
    for layer in 0..layers + 1 {
        let view = view.layer(layer, layers, layer_stride);
        pipeline.run(
            STEPS,
            |step, fill| fill.copy(tiles, x, view, [step * 7, step * 16]),
            |step, stage| {
                schedule::priority::<1>();
                for at in (block::thread()..ROWS * COLUMNS).step_by(block::size()) {
                    out[(layer * STEPS + step) * ROWS * COLUMNS + at] = tiles.at(stage).get(at / COLUMNS, at % COLUMNS);
                }
                schedule::group::<2>(Class::SharedRead);
                schedule::barrier();
            },
        );
    }
}

/// Checks the tiles, and gives the kernel's assembly.
fn check<T: Number, const ROWS: usize, const COLUMNS: usize, const STAGES: usize>(
    device: &Device,
    [layers, rows, columns, stride]: [usize; 4],
    threads: usize,
) -> biplane::Result<String> {
    let (layer_stride, view) = ((rows + 1) * stride, View::new(rows, columns).with_stride(stride));
    let x: Vec<T> = (0..layers * layer_stride).map(|i| T::from_f32((1 + i % 113) as f32)).collect();
    let element = |at: usize| {
        let (tile, within) = (at / (ROWS * COLUMNS), at % (ROWS * COLUMNS));
        let [layer, row, column] =
            [tile / STEPS, tile % STEPS * 7 + within / COLUMNS, tile % STEPS * 16 + within % COLUMNS];
        if layer < layers && row < rows && column < columns {
            x[layer * layer_stride + row * stride + column]
        } else {
            T::ZERO
        }
    };
    let expected: Vec<T> = (0..(layers + 1) * STEPS * ROWS * COLUMNS).map(element).collect();
    let (x, mut out, grid) = (device.upload(&x)?, device.upload(&vec![T::ONE; expected.len()])?, Grid::new(1, threads));
    device.launch(grid, diagonal::<T, ROWS, COLUMNS, STAGES>(&x, &mut out, view, layers, layer_stride))?;
    assert_eq!(out.to_vec()?, expected, "{layers} layers of {rows}×{columns} with stride {stride}");
    let call = diagonal::<T, ROWS, COLUMNS, STAGES>(&x, &mut out, view, layers, layer_stride);
    Ok(call.compile(device.properties().target, grid)?.module.text())
}

#[test]
fn aligned_tiles_take_the_best_route() {
    on_each_device(|device| {
        let (code, target) = (check::<f16, 16, 128, 3>(device, [2, 30, 104, 112], 128)?, device.properties().target);
        let routes = [
            (Feature::TensorCopies, "cp.async.bulk.tensor.3d"),
            (Feature::AsyncCopies, "cp.async.cg"),
            (Feature::DirectLoads, "global.load.lds"),
        ];
        let best = routes.iter().find(|route| target.has(route.0));
        assert_eq!(routes.iter().find(|route| code.contains(route.1)), best);
        assert_eq!(code.contains("sched.group.barrier") && code.contains("s.setprio"), target.name.starts_with("gfx"));
        // Empty matrices.
        check::<f16, 16, 128, 3>(device, [2, 0, 104, 112], 128)?;
        check::<f16, 16, 128, 3>(device, [0, 30, 104, 112], 128).map(drop)
    });
}

#[test]
fn any_shape_and_alignment_arrives() {
    on_each_device(|device| {
        check::<f16, 8, 32, 2>(device, [1, 21, 44, 52], 64)?;
        check::<u64, 8, 16, 2>(device, [1, 21, 44, 52], 64)?;
        check::<u8, 8, 32, 2>(device, [1, 21, 45, 47], 64)?;
        check::<f32, 5, 7, 4>(device, [1, 21, 45, 47], 43).map(drop)
    });
}

#[test]
fn a_matrix_must_lie_in_its_slice() {
    on_each_device(|device| {
        let (x, mut out) = (device.zeros::<f32>(32 * 32)?, device.zeros(2 * STEPS * 8 * 32)?);
        let mut error = |view| failure(device, Grid::new(1, 64), diagonal::<f32, 8, 32, 2>(&x, &mut out, view, 1, 0));
        assert_mentions(&error(View::new(33, 32)), &["ends at element 1056", "length 1024"]);
        assert_mentions(&error(View::new(2, 32).with_stride(16)), &["32 columns", "stride 16"]);
        assert_mentions(&error(View::new(usize::MAX, 32).with_stride(1 << 62)), &["out of range"]);
        Ok(())
    });
}

/// Writes out a tile of each matrix of a tensor with five axes, and of one past the end of the third.
#[kernel]
fn corners(x: Tensor<'_, u32, 5>, out: &mut [u32]) {
    let (tiles, layer) = (Tiles::<u32, 8, 32, 2>::shared(), [block::index_z(), block::index_y(), block::index_x()]);
    let (data, view) = x.matrix(layer);
    Pipeline::<2>::new().run(
        1,
        |_, fill| fill.copy(tiles, data, view, [2, 4]),
        |_, stage| {
            let first = 256 * ((2 * layer[0] + layer[1]) * 4 + layer[2]);
            out[first + block::thread()] = tiles.at(stage).get(block::thread() / 32, block::thread() % 32);
        },
    );
}

#[test]
fn tiles_of_strided_tensors_arrive() {
    on_each_device(|device| {
        let (x, grid) = (device.upload(&(1..=20_000).collect::<Vec<u32>>())?, Grid::new([4, 2, 2], 256));
        let (target, mut out) = (device.properties().target, device.zeros(16 * 256)?);
        // Heads inside rows, and a repeated batch; then columns that are not neighbours.
        for strides in [[0, 4000, 32, 128, 1], [9000, 4000, 1000, 1, 12]] {
            let tensor = TensorArg::with_strides(&x, [2, 2, 3, 8, 28], strides)?.slice(4, 4..28)?;
            let element = |at: usize| {
                let index = [at / 2048, at / 1024 % 2, at / 256 % 4, 2 + at / 32 % 8, 8 + at % 32];
                let offset: usize = index.iter().zip(strides).map(|(index, stride)| index * stride).sum();
                if index[2] < 3 && index[3] < 8 && index[4] < 28 { 1 + offset as u32 } else { 0 }
            };
            device.launch(grid, corners(tensor, &mut out))?;
            assert_eq!(out.to_vec()?, (0..16 * 256).map(element).collect::<Vec<_>>(), "{strides:?}");
            if target.has(Feature::TensorCopies) {
                let code = corners(tensor, &mut out).compile(target, grid)?.module.text();
                assert_eq!(code.contains("cp.async.bulk.tensor.5d"), strides[4] == 1);
            }
        }
        Ok(())
    });
}
