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
fn indices_that_a_loop_loads_report_the_first_that_fails() {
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
fn look_up_each(picks: &[i32], table: &[u32], out: &mut [u32], first: i32, step: i32) {
    let (mut sum, mut at) = (0_u32, 0);
    for (out, &pick) in out.iter_mut().zip(picks) {
        sum = sum.wrapping_mul(3) + table[pick as usize];
        *out = sum + (first + at) as u32;
        at += step;
    }
}

#[test]
fn rounds_that_are_checked_together_keep_their_order() {
    on_each_device(|device| {
        let (table, mut out) = (device.upload(&[5, 1, 8, 2, 9, 4, 7])?, device.zeros(23)?);
        let mut run = |picks: &[i32]| {
            device.launch(Grid::new(1, 1), look_up_each(&device.upload(picks)?, &table, &mut out, 100, -2))?;
            out.to_vec()
        };
        let picks: Vec<_> = (0..23).map(|at| at * 3 % 7).collect();
        let sums = picks.iter().scan(0_u32, |sum, &pick| {
            *sum = sum.wrapping_mul(3).wrapping_add([5, 1, 8, 2, 9, 4, 7][pick as usize]);
            Some(*sum)
        });
        let wanted: Vec<_> = sums.zip(0..).map(|(sum, at)| sum + 100 - 2 * at).collect();
        for len in [1, 2, 3, 5, 7, 9, 15, 23] {
            assert_eq!(run(&picks[..len])?[..len], wanted[..len]);
        }
        for at in 0..23 {
            // Each later index is further out.
            let (mut picks, bad) = (picks.clone(), if at % 2 == 0 { 7 } else { -9 });
            picks[at..].fill(-1);
            picks[at] = bad;
            assert_mentions(&run(&picks).unwrap_err().to_string(), &[&out_of_bounds(7, bad as usize)]);
        }
        Ok(())
    });
}

#[kernel]
fn count_then_meet(picks: &[u32], rounds: usize, table: &[u32], out: &mut [u32]) {
    let (mut sum, mut meetings) = (0, 0);
    for &pick in &picks[block::thread() * rounds..][..rounds] {
        sum += table[pick as usize];
        meetings += 1;
    }
    let mut tile = block::shared::<u32, 2>();
    for _ in 0..meetings {
        tile[block::thread()] = sum;
        block::sync();
        sum += tile[1 - block::thread()];
        block::sync();
    }
    out[block::thread()] = sum;
}

#[test]
fn a_count_stays_uniform_beside_indices_that_are_not() {
    on_each_device(|device| {
        let (picks, mut out) = (device.upload(&[[0; 9], [1; 9]].concat())?, device.zeros(2)?);
        device.launch(Grid::new(1, 2), count_then_meet(&picks, 9, &device.upload(&[1, 2])?, &mut out))?;
        assert_eq!(out.to_vec()?, [27 << 8; 2]);
        Ok(())
    });
}

#[kernel]
fn sum_twelve(picks: &[u32], table: &[u32], out: &mut [u32]) {
    let mut sum = 0;
    for at in 0..12 {
        sum += table[picks[at] as usize];
    }
    // The checks before imply that of `table[0]`, so it must not go before the first of them.
    out[0] = sum + table[table[0] as usize];
}

#[test]
fn indices_that_are_loaded_ahead_report_the_first_that_fails() {
    on_each_device(|device| {
        let (table, mut out) = (device.upload(&[2, 10, 100])?, device.zeros(1)?);
        let mut run = |picks: [u32; 12], len| {
            device.launch(Grid::new(1, 1), sum_twelve(&device.upload(&picks)?, &table.slice(..len), &mut out))?;
            out.to_vec()
        };
        assert_eq!(run(std::array::from_fn(|at| at as u32 % 3), 3)?, [4 * 112 + 100]);
        assert_mentions(&run([0; 12], 0).unwrap_err().to_string(), &[&out_of_bounds(0, 0)]);
        for first in 0..12 {
            let picks = std::array::from_fn(|at| if at < first { 1 } else { 3 + at as u32 });
            assert_mentions(&run(picks, 3).unwrap_err().to_string(), &[&out_of_bounds(3, 3 + first)]);
        }
        Ok(())
    });
}

#[kernel]
fn add_columns(x: &[u32], y: &mut [u32], rows: usize, stride: usize) {
    let column = grid::thread() + 1;
    for row in 0..rows {
        y[row * stride + column] = x[row * stride + column - 1] + 2 * x[row * stride + column + 1];
    }
}

#[test]
fn addresses_that_share_a_stride_reach_their_elements() {
    on_each_device(|device| {
        let (x, mut y) = (device.upload(&(0..35).collect::<Vec<u32>>())?, device.zeros(35)?);
        device.launch(Grid::new(1, 3), add_columns(&x, &mut y, 7, 5))?;
        let wanted = (0..35).map(|at| if (1..4).contains(&(at % 5)) { 3 * at + 1 } else { 0 });
        assert_eq!(y.to_vec()?, wanted.collect::<Vec<_>>());
        // In 32 bits, the fifth row would be the first again.
        let message = failure(device, Grid::new(1, 1), add_columns(&x, &mut y, 5, 1 << 30));
        assert_mentions(&message, &[&out_of_bounds(35, 1 << 30)]);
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
