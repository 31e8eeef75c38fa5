//! The building blocks that kernels call.

use crate::support::{Layout, Sample, assert_frugal, assert_same, share_out, written};
use biplane::{
    prelude::*,
    tensor::{Tensor, TensorMut},
};
use biplane_conformance::{on_each_device, planes};
use biplane_ops::chunk;
use biplane_ops::collective::{
    block_exclusive_scan, block_inclusive_scan, block_reduce, plane_exclusive_scan, plane_inclusive_scan, plane_reduce,
};

/// `x -> scale * x + shift`, and whether an odd number were composed. Composing them does not commute.
#[device]
#[derive(Clone, Copy)]
struct Affine {
    scale: u16,
    shift: u64,
    odd: bool,
}

#[device]
impl Affine {
    fn numbered(number: usize) -> Self {
        Self { scale: 2 * number as u16 + 3, shift: number as u64 * 0x1234_5679, odd: true }
    }

    fn then(self, next: Self) -> Self {
        let shift = u64::from(self.shift as u16).wrapping_mul(next.scale.into()).wrapping_add(next.shift);
        Self { scale: self.scale.wrapping_mul(next.scale), shift, odd: self.odd != next.odd }
    }

    fn digest(self) -> [u16; 3] {
        [self.scale, self.shift as u16, u16::from(self.odd)]
    }
}

/// Each thread's results. The loop has them use their shared memory again.
#[kernel]
fn all_collectives(results: &mut [[[u16; 3]; 8]], rounds: usize) {
    let then = |a: Affine, b: Affine| a.then(b);
    for round in 0..rounds {
        let (own, initial) = (Affine::numbered(block::thread() + round), Affine::numbered(7));
        let (inclusive, total) = block_inclusive_scan(own, then);
        let (exclusive, carried) = block_exclusive_scan(own, initial, then);
        let (lanes, up_to, below) =
            (plane_reduce(own, then), plane_inclusive_scan(own, then), plane_exclusive_scan(own, initial, then));
        let all = [lanes, up_to, below, block_reduce(own, then), inclusive, total, exclusive, carried];
        results[block::thread()] = all.map(|result| result.digest());
    }
}

#[test]
fn collectives_keep_the_order_of_threads_in_any_block() {
    on_each_device(|device| {
        let sizes = match device.target().name {
            "sm_90a" => [1024, 33],
            "gfx942" => [256, 97],
            "sm_80" => [1, 96],
            "gfx950" => [1024, 43],
            "gfx1100" => [32, 353],
            _ => [128, 7],
        };
        for threads in sizes {
            let mut results = device.alloc(threads)?;
            device.launch(Grid::new(1, threads), all_collectives(&mut results, 2))?;
            let results = results.to_vec()?;
            let total = |initial: Option<usize>, range: std::ops::Range<usize>| {
                let numbers = initial.into_iter().chain(range.map(|thread| thread + 1));
                numbers.map(Affine::numbered).reduce(Affine::then).unwrap().digest()
            };
            let (all, carried) = (total(None, 0..threads), total(Some(7), 0..threads));
            for plane in planes(device, threads) {
                for t in plane.clone().step_by(threads / 100 * 2 + 1) {
                    let lanes =
                        [total(None, plane.clone()), total(None, plane.start..t + 1), total(Some(7), plane.start..t)];
                    assert_eq!(results[t][..3], lanes, "thread {t} of {threads}");
                    let block = [all, total(None, 0..t + 1), all, total(Some(7), 0..t), carried];
                    assert_eq!(results[t][3..], block, "thread {t} of {threads}");
                }
            }
        }
        Ok(())
    });
}

#[kernel]
fn see_bits(from: &[[f32; 3]], halves: &mut [[bf16; 5]], wide: &mut [[i64; 2]]) {
    (halves[0], wide[0]) = (biplane::reinterpret(from[0]), biplane::reinterpret(from[0]));
}

#[test]
fn reinterpreting_cuts_and_pads_as_on_the_host() {
    on_each_device(|device| {
        let value = [-1.7_f32, 3.1e-9, -77.3];
        let (mut halves, mut wide) = (device.alloc(1)?, device.alloc(1)?);
        device.launch(Grid::new(1, 1), see_bits(&device.upload(&[value])?, &mut halves, &mut wide))?;
        let words = value.map(|number| i64::from(number.to_bits()));
        assert_eq!(wide.to_vec()?, [[words[0] | words[1] << 32, words[2]]]);
        assert_eq!(halves.to_vec()?[0].map(bf16::to_bits), biplane::reinterpret::<_, [u16; 5]>(value));
        Ok(())
    });
}

/// Each element gets the sum of its chunk, in which those past the end count 100.
#[kernel]
fn sum_chunks(from: Tensor<'_, f32, 1>, mut to: TensorMut<'_, f32, 1>) {
    let start = 4 * grid::thread();
    chunk::store(&mut to, start, [chunk::load::<f32, 4>(from, start, 100.0).iter().sum(); 4]);
}

fn sums_chunks(device: &Device, layout: Layout<1>) -> biplane_ops::Result<()> {
    let from = Sample::<f32, 1>::new(device, layout, 1)?;
    let found = written(device, layout, |to| Ok(device.launch(Grid::new(1, 256), sum_chunks(from.arg(), to))?))?;
    let sums = |chunk: &[f32]| vec![chunk.iter().sum::<f32>() + 100.0 * (4 - chunk.len()) as f32; chunk.len()];
    assert_same(&found, &from.values.chunks(4).flat_map(sums).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn chunks_are_wide_where_they_can_be_and_stop_at_the_end() {
    share_out(
        &[Layout::dense([0]), Layout::dense([7]), Layout::dense([9]).from(1), Layout::strided([6], [3])],
        sums_chunks,
    );
    assert_frugal(2 * 4 * 1023, |device| sums_chunks(device, Layout::dense([1023])));
}
