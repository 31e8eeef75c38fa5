//! Where each thread is, in three dimensions.

use biplane::prelude::*;
use biplane_conformance::on_each_device;

#[kernel]
fn report_places(out: &mut [[u32; 8]]) {
    let digits = |x: usize, y: usize, z: usize| (x + 100 * y + 10_000 * z) as u32;
    out[grid::thread()] = [
        digits(block::thread_x(), block::thread_y(), block::thread_z()),
        digits(block::index_x(), block::index_y(), block::index_z()),
        digits(block::size_x(), block::size_y(), block::size_z()),
        digits(block::count_x(), block::count_y(), block::count_z()),
        digits(grid::thread_x(), grid::thread_y(), grid::thread_z()),
        digits(plane::lane(), plane::index(), plane::count()),
        digits(block::index(), block::count(), block::thread()),
        digits(grid::size(), 0, block::size()),
    ];
}

#[test]
fn every_index_counts_along_x_first() {
    let digits = |[x, y, z]: [usize; 3]| (x + 100 * y + 10_000 * z) as u32;
    let split = |i: usize, [x, y, _]: [usize; 3]| [i % x, i / x % y, i / x / y];
    on_each_device(|device| {
        for (blocks, block) in [([3, 2, 2], [7, 5, 3]), ([1, 1, 4], [1, 64, 2])] {
            let (count, size, width) = (blocks.iter().product(), block.iter().product::<usize>(), device.plane_width());
            let mut out = device.zeros(count * size)?;
            device.launch(Grid::new(blocks, block), report_places(&mut out))?;
            for (i, got) in out.to_vec()?.into_iter().enumerate() {
                let (b, t) = (i / size, i % size);
                let (index, thread) = (split(b, blocks), split(t, block));
                let in_grid = [0, 1, 2].map(|axis| index[axis] * block[axis] + thread[axis]);
                let in_plane = [t % width, t / width, size.div_ceil(width)];
                assert_eq!(
                    got,
                    [thread, index, block, blocks, in_grid, in_plane, [b, count, t], [count * size, 0, size]]
                        .map(digits)
                );
            }
        }
        Ok(())
    });
}

/// Each gives an element of the first row and one of the first column, from a buffer, a copy of it, and shared memory.
#[kernel]
fn row_and_column(matrix: &[[u64; 3]], seed: u32, out: &mut [[u64; 3]]) {
    let (i, local) = ((seed % 3) as usize, [matrix[0], matrix[1], matrix[2]]);
    let mut shared = block::shared::<[u64; 3], 3>();
    shared[block::thread()] = matrix[block::thread()];
    block::sync();
    out[grid::thread()] =
        [100 * matrix[0][i] + matrix[i][0], 100 * local[0][i] + local[i][0], 100 * shared[0][i] + shared[i][0]];
}

#[test]
fn one_index_with_two_strides_gives_two_elements() {
    on_each_device(|device| {
        let (matrix, mut out) = (device.upload(&[[11, 12, 13], [21, 22, 23], [31, 32, 33]])?, device.zeros(3)?);
        device.launch(Grid::new(1, 3), row_and_column(&matrix, 7, &mut out))?;
        assert_eq!(out.to_vec()?, [[1221; 3]; 3]);
        Ok(())
    });
}
