//! Checks that are merged, taken out of loops or voted on still report what Rust would.

use biplane::prelude::*;
use biplane_conformance::{assert_mentions, failure, on_each_device};

fn out_of_bounds(len: usize, index: usize) -> String {
    format!("the len is {len} but the index is {index}")
}

#[kernel]
fn copy_four(from: &[f32], to: &mut [f32]) {
    for j in 0..4 {
        to[4 * grid::thread() + j] = from[4 * grid::thread() + j];
    }
}

#[test]
fn merged_checks_report_the_first_that_fails() {
    on_each_device(|device| {
        for (from_len, to_len, len) in [(6, 8, 6), (8, 5, 5), (7, 6, 6), (7, 7, 7)] {
            let (from, mut to) = (device.zeros(from_len)?, device.zeros(to_len + 8)?);
            let message = failure(device, Grid::new(1, 2), copy_four(&from, &mut to.slice_mut(0..to_len)));
            assert_mentions(&message, &[&out_of_bounds(len, len)]);
        }
        Ok(())
    });
}

#[kernel]
fn sum_column(matrix: &[u32], rows: usize, stride: usize, stop_at: u32, out: &mut [u32]) {
    let column = grid::thread();
    let mut sum = 0;
    for row in 0..rows {
        let value = matrix[row * stride + column];
        if value == stop_at {
            break;
        }
        sum += value;
    }
    out[column] = sum;
}

#[test]
fn a_check_taken_out_of_a_loop_fails_only_if_its_round_is_reached() {
    on_each_device(|device| {
        let (matrix, mut out) = (device.upload(&(0..30).collect::<Vec<u32>>())?, device.zeros(1)?);
        let grid = Grid::new(1, 1);
        device.launch(grid, sum_column(&matrix, 5, 7, 99, &mut out))?;
        assert_eq!(out.to_vec()?, [7 + 14 + 21 + 28]);
        // Nine rows would run past the end, but the loop stops in its fourth.
        device.launch(grid, sum_column(&matrix, 9, 7, 21, &mut out))?;
        assert_eq!(out.to_vec()?, [7 + 14]);
        assert_mentions(&failure(device, grid, sum_column(&matrix, 9, 7, 99, &mut out)), &[&out_of_bounds(30, 35)]);
        // The index wraps back into range, as it does in a release build.
        device.launch(grid, sum_column(&matrix, 1, usize::MAX, 99, &mut out))?;
        assert_mentions(
            &failure(device, grid, sum_column(&matrix, 3, 1 << 63, 99, &mut out)),
            &[&out_of_bounds(30, 1 << 63)],
        );
        Ok(())
    });
}

#[kernel]
fn sum_picked(picks: &[u32], rounds: usize, weights: &[u32], table: &[u32], out: &mut [u32]) {
    let own = picks[grid::thread() * rounds..][..rounds].iter().map(|&pick| pick as usize);
    out[grid::thread()] = plane::sum(own.map(|pick| weights[pick] * table[pick]).sum::<u32>());
}

#[test]
fn indices_that_are_checked_after_their_loop_report_the_first_that_fails() {
    on_each_device(|device| {
        let (values, mut out) = (device.upload(&(0..9).collect::<Vec<u32>>())?, device.zeros(2)?);
        let mut run = |picks: [u32; 6], rounds, [weights, table]: [usize; 2]| {
            let (picks, weights, table) = (device.upload(&picks)?, values.slice(..weights), values.slice(..table));
            device.launch(Grid::new(1, 2), sum_picked(&picks, rounds, &weights, &table, &mut out))?;
            out.to_vec()
        };
        assert_eq!(run([1, 2, 3, 4, 0, 6], 3, [7, 9])?, [66; 2]);
        assert_eq!(run([9; 6], 0, [0, 0])?, [0; 2]);
        for (picks, lens, (len, index)) in [
            ([1, 2, 3, 4, 0, 7], [7, 9], (7, 7)),
            ([0, 0, 0, 1, 8, u32::MAX], [9, 7], (7, 8)),
            ([0, 0, 0, 11, 8, 0], [9, 7], (9, 11)),
            ([0; 6], [9, 0], (0, 0)),
        ] {
            assert_mentions(&run(picks, 3, lens).unwrap_err().to_string(), &[&out_of_bounds(len, index)]);
        }
        Ok(())
    });
}

#[kernel]
fn gather_between_barriers(table: &[u32], picks: &[u32], out: &mut [u32]) {
    let mut tile = block::shared::<u32, 128>();
    let t = block::thread();
    let mut value = 0;
    if t % 2 == 1 {
        value = table[picks[t] as usize];
    }
    tile[t] = plane::max(value);
    block::sync();
    out[t] = tile[127 - t] / table[0];
}

#[test]
fn a_fault_before_a_barrier_or_a_shuffle_ends_the_launch_cleanly() {
    on_each_device(|device| {
        let (table, mut out) = (device.upload(&[1_u32, 5])?, device.zeros(128)?);
        let mut picks = [1_u32; 128];
        picks[70] = 1000;
        device.launch(Grid::new(1, 128), gather_between_barriers(&table, &device.upload(&picks)?, &mut out))?;
        assert_eq!(out.to_vec()?, [5; 128]);
        picks[71] = 2000;
        let message =
            failure(device, Grid::new(1, 128), gather_between_barriers(&table, &device.upload(&picks)?, &mut out));
        assert_mentions(&message, &[&out_of_bounds(2, 2000), "thread 71"]);
        let zeros = device.zeros(128)?;
        let message = failure(device, Grid::new(1, 128), gather_between_barriers(&zeros, &zeros, &mut out));
        assert_mentions(&message, &["attempt to divide by zero"]);
        Ok(())
    });
}

#[kernel]
fn copy_rows(from: &[u32], to: &mut [u32], columns: usize, shift: usize) {
    for column in (block::thread()..columns).step_by(block::size()) {
        to[block::index() * columns + column] = from[block::index() * columns + column + shift];
    }
}

#[test]
fn checks_that_the_host_makes_are_made_for_every_launch_and_replay() {
    on_each_device(|device| {
        let (from, mut to) = (device.upload(&(0..51).collect::<Vec<u32>>())?, device.zeros(55)?);
        let grid = Grid::new(5, 4);
        assert_eq!(copy_rows(&from, &mut to, 9, 1).compile(device.target(), grid)?.ir.checks(), []);
        device.launch(grid, copy_rows(&from, &mut to, 9, 1))?;
        assert_eq!(to.to_vec()?[..45], (1..46).collect::<Vec<_>>());
        // Each of these is compiled alike, and one element too far.
        for (grid, columns, shift) in [(grid, 9, 7), (Grid::new(17, 4), 3, 1), (Grid::new(3, 4), 17, 1)] {
            assert_mentions(
                &failure(device, grid, copy_rows(&from, &mut to, columns, shift)),
                &[&out_of_bounds(51, 51)],
            );
        }

        let mut graph = device.graph();
        let node = graph.launch(grid, copy_rows(&from, &mut to, 9, 6))?;
        device.replay(&mut graph)?;
        assert_eq!(to.to_vec()?[44], 50);
        graph.set_scalar(node, "shift", 7_usize)?;
        let replayed = device.replay(&mut graph).and_then(|()| device.sync());
        assert_mentions(&replayed.unwrap_err().to_string(), &[&out_of_bounds(51, 51)]);
        Ok(())
    });
}

const UNPROVED: u32 = line!() + 8;

#[kernel(no_runtime_checks)]
fn add_where_proved(x: &[u32], y: &mut [u32], #[comptime] guarded: bool) {
    let i = grid::thread();
    if guarded && x.len() < y.len() || i >= y.len() {
        return;
    }
    y[i] += x[i];
}

#[test]
fn a_kernel_can_insist_on_having_no_checks() {
    on_each_device(|device| {
        let (x, mut y) = (device.upload(&[3; 5])?, device.upload(&[4; 5])?);
        device.launch(Grid::cover(5), add_where_proved(&x, &mut y, true))?;
        assert_eq!(y.to_vec()?, [7; 5]);
        let message = failure(device, Grid::cover(5), add_where_proved(&x, &mut y, false));
        assert_mentions(&message, &["no_runtime_checks", &format!("checks.rs:{UNPROVED}:"), "index out of bounds"]);
        Ok(())
    });
}
