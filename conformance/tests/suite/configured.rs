//! One instantiation of a kernel takes its sizes, instruction, arrangement and stages from `#[comptime]` arguments.

use biplane::{
    Feature,
    comptime::{define, placeholder, value},
    mma::{A, Accumulator, B, Fragment, Listed, Major, catalogue::Element},
    pipeline::{self, Pipeline, View},
    prelude::*,
    tile::{Best, Either, Plain, Run, Space, Tile, Tiles},
};
use biplane_conformance::{assert_mentions, failure, on_each_device};

const SIDE: usize = placeholder(0);
const STAGES: usize = placeholder(1);
const INSTRUCTION: usize = placeholder(2);
const SWIZZLES: usize = placeholder(3);
const DEPTH: usize = 96;
type Arranged = Either<SWIZZLES, Best, Plain>;

#[device]
#[derive(Clone, Copy)]
struct Setting {
    side: usize,
    stages: usize,
    instruction: usize,
    swizzles: bool,
    major: Major,
}

/// The last 32×32 part of `a × aᵀ`.
#[kernel]
fn square(a: &[f16], c: &mut [f32], #[comptime] setting: Setting) {
    define::<SIDE>(setting.side);
    define::<STAGES>(setting.stages);
    define::<INSTRUCTION>(setting.instruction);
    define::<SWIZZLES>(setting.swizzles as usize);
    let tiles = Tiles::<f16, SIDE, 32, STAGES, Arranged>::shared();
    let mut sum = Fragment::<Accumulator, f32, SIDE, SIDE, Listed<INSTRUCTION>>::fill(0.0);
    Pipeline::<STAGES>::new().run(
        DEPTH / 32,
        |step, fill| fill.copy(tiles, a, View::new(setting.side, DEPTH), [0, 32 * step]),
        |_, stage| {
            let left = Fragment::<A, f16, SIDE, 32, Listed<INSTRUCTION>>::load_tile(tiles.at(stage), 0, 0, Major::Row);
            // The closure is kept in memory, and what it took is still a constant.
            let right = Fragment::<B, f16, 32, SIDE, _>::load_tile(tiles.at(stage), 0, 0, setting.major);
            sum.accumulate(left, right);
        },
    );
    sum.part::<32, 32>((value::<SIDE>() / 32).pow(2) - 1).store(c, 32, Major::Row);
}

#[test]
fn the_host_picks_sizes_and_the_instruction() {
    on_each_device(|device| {
        let rows = device.target().matrix_instructions.iter().enumerate();
        let halves =
            rows.filter(|(_, row)| row.elements == [Element::F16, Element::F16, Element::F32] && row.blocks == 1);
        let halves: Vec<usize> = halves.map(|(position, _)| position).collect();
        let [Some(&first), Some(&last)] = [halves.first(), halves.last()] else {
            println!("skipped: no matrix instructions");
            return Ok(());
        };
        for (side, stages, instruction, swizzles) in [(32, 2, first, true), (64, 3, last, false)] {
            let element = |at: usize| (at * 7 % 11) as f32 - 5.0;
            let a = device.upload(&(0..side * DEPTH).map(|at| f16::from_f32(element(at))).collect::<Vec<_>>())?;
            let (mut c, setting) =
                (device.zeros(32 * 32)?, Setting { side, stages, instruction, swizzles, major: Major::Column });
            device.launch(Grid::new(1, device.plane_width()), square(&a, &mut c, setting))?;
            let at = |line: usize, k: usize| element((side - 32 + line) * DEPTH + k);
            let right = (0..32 * 32).map(|i| (0..DEPTH).map(|k| at(i / 32, k) * at(i % 32, k)).sum::<f32>());
            assert_eq!(c.to_vec()?, right.collect::<Vec<_>>());
        }
        Ok(())
    });
}

/// Each thread passes its run through a tile, and reverses it. Odd threads get zeros.
#[kernel]
fn reverse_runs(from: &[u16], to: &mut [u16], #[comptime] len: usize, #[comptime] copies: bool) {
    define::<SIDE>(len);
    let (tile, t) =
        (Space::<4096>::shared().tiles::<i16, 8, 64, 2, Best>(2048).at(1).reinterpret::<u16>(), block::thread());
    if copies {
        tile.start_copy::<SIDE>(t, len, from, t, t.is_multiple_of(2));
        pipeline::commit_copies();
        pipeline::wait_for_copies::<0>();
    } else {
        tile.write_run(t, len, if t.is_multiple_of(2) { Run::<u16, SIDE>::load(from, t) } else { Run::zeros() });
    }
    let run = tile.read_run::<SIDE>(t, len).map_indexed(|position, x| x + position as u16);
    Run::<u16, SIDE>::from_fn(|position| run.get(len - 1 - position)).store(to, t);
}

#[test]
fn runs_move_between_slices_and_tiles() {
    on_each_device(|device| {
        let (from, copies) = (device.upload(&Vec::from_iter(0..65))?, device.target().has(Feature::AsyncCopies));
        for (len, copies, first) in [(1, false, 0), (4, copies, 0), (8, copies, 1), (8, copies, 2), (16, false, 1)] {
            let mut to = device.zeros(4 * len)?;
            device.launch(Grid::new(1, 4), reverse_runs(&from.slice(first..), &mut to, len, copies))?;
            let right = (0..4 * len).map(|at| {
                let (run, position) = (at / len, len - 1 - at % len);
                (position + if run % 2 == 0 { first + run * len + position } else { 0 }) as u16
            });
            assert_eq!(to.to_vec()?, right.collect::<Vec<_>>());
        }
        let (mut to, grid) = (device.zeros(64)?, Grid::new(1, 4));
        assert_mentions(
            &failure(device, grid, reverse_runs(&from.slice(..23), &mut to, 8, false)),
            &["run 2 of 8", "23"],
        );
        assert_mentions(&failure(device, grid, reverse_runs(&from, &mut to, 3, false)), &["not 3"]);
        if !copies {
            assert_mentions(&failure(device, grid, reverse_runs(&from, &mut to, 8, true)), &["asynchronous copies"]);
        }
        Ok(())
    });
}

#[kernel]
fn misuse(out: &mut [f32], size: usize, #[comptime] mistake: u32) {
    match mistake {
        0 => out[0] = Tile::<f32, SIDE, 8>::shared().get(0, 0),
        1 => define::<SIDE>(size),
        2 => define::<8>(8),
        3 => out[0] = Space::<1024>::shared().tiles::<f32, 8, 32, 2, Best>(0).at(0).get(0, 0),
        4 => out[0] = Space::<4096>::shared().tiles::<f32, 8, 32, 1, Best>(8).at(0).get(0, 0),
        _ => {
            define::<SIDE>(8);
            define::<SIDE>(16);
        }
    }
}

#[test]
fn mistakes_are_refused() {
    on_each_device(|device| {
        let problems =
            ["used before", "must be a constant", "8 is a size", "end at byte 2048", "not at 8", "is 8 in this"];
        for (mistake, problem) in (0..).zip(problems) {
            let message = failure(device, Grid::new(1, 1), misuse(&mut device.zeros(1)?, 8, mistake));
            assert_mentions(&message, &[problem, "configured.rs"]);
        }
        Ok(())
    });
}

#[device]
fn adder(step: u32) -> impl Fn(u32) -> u32 {
    move |x| x + step
}

#[kernel]
fn add_either(values: &mut [u32]) {
    let add = if block::thread() == 0 { adder(1) } else { adder(2) };
    values[block::thread()] = add(10);
}

#[test]
fn returned_closures_may_take_different_constants() {
    on_each_device(|device| {
        let mut values = device.zeros(2)?;
        device.launch(Grid::new(1, 2), add_either(&mut values))?;
        assert_eq!(values.to_vec()?, [11, 12]);
        Ok(())
    });
}
