//! Reductions along axes.

use crate::support::{Layout, Sample, assert_frugal, assert_same, refusal, share_out, written};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::{assert_mentions, try_each_device};
use biplane_ops::{Reduction, Result, argmax, argmin, fold, max, mean, min, sum};
use biplane_reference::{
    Tolerance, assert_close,
    primitives::{first_extreme, groups},
};
use std::cmp::Ordering::{Greater, Less};

/// An input, and the shape of the result.
fn shapes() -> Vec<(Layout<3>, [usize; 3])> {
    let (dense, strided) = (Layout::dense, Layout::strided);
    vec![
        (dense([1, 1, 1]), [1, 1, 1]),
        (dense([1, 1, 3]), [1, 1, 1]),
        (dense([3, 5, 7]), [3, 5, 7]),
        (dense([1, 1, 40_003]), [1, 1, 1]),
        (dense([1, 2, 9001]).from(1), [1, 2, 1]),
        (dense([3, 3, 601]), [3, 3, 1]),
        (dense([1, 3, 40_003]), [1, 3, 1]),
        (dense([3, 100, 8]), [3, 100, 1]),
        (dense([1, 11, 776]), [1, 11, 1]),
        (dense([1, 301, 3]), [1, 301, 1]),
        (dense([1, 600, 136]), [1, 1, 136]),
        (dense([3, 2, 301]), [1, 2, 301]),
        (dense([1, 9000, 3]), [1, 1, 3]),
        (dense([5, 70, 8]), [5, 1, 8]),
        (dense([90, 3, 200]), [1, 3, 1]),
        (strided([7, 4, 30], [1, 7, 28]), [7, 1, 1]),
        (strided([6, 5, 16], [1, 6, 30]), [1, 5, 1]),
        (strided([1, 5, 21], [0, 24, 1]), [1, 5, 1]),
        (strided([4, 50, 6], [6, 0, 1]), [4, 1, 6]),
    ]
}

#[test]
fn sums_take_each_element_once() {
    share_out(&shapes(), |device, (layout, result)| {
        let input = Sample::<bf16, 3>::new(device, layout, 5)?;
        let found = written::<f32, 3>(device, Layout::dense(result), |out| sum(device, out, input.arg()))?;
        let total = |group: &Vec<bf16>| group.iter().fold(0.0, |sum, element| sum + element.to_f32());
        assert_same(&found, &groups(&input.values, layout.shape, result).iter().map(total).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn argmax_takes_the_first_of_the_greatest_or_the_first_nan() {
    share_out(&shapes()[1..], |device, (layout, result)| {
        let mut random = fastrand::Rng::with_seed(6);
        let scale = layout.reach() as u32 / result.iter().product::<usize>() as u32 + 2;
        let element = |_| if random.u32(..2 * scale) == 0 { f32::NAN } else { random.u32(..scale / 2) as f32 };
        let input = Sample::<f32, 3>::with(device, layout, element)?;
        let found = written::<i64, 3>(device, Layout::dense(result), |out| argmax(device, out, input.arg()))?;
        let first = |group: &Vec<f32>| first_extreme(group, Greater) as i64;
        assert_same(&found, &groups(&input.values, layout.shape, result).iter().map(first).collect::<Vec<_>>());
        Ok(())
    });
}

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;
const ROWS: [[f32; 4]; 5] = [[4.0, NAN, 9.0, NAN], [-INF; 4], [INF; 4], [-0.0, 0.0, -0.0, 0.0], [2.0, -INF, INF, -INF]];

#[test]
fn argmax_of_nans_and_infinities_is_the_same_at_every_plane_width() {
    try_each_device(|device| -> Result<()> {
        let input = Sample::<f32, 3>::with(device, Layout::strided([1, 5, 4], [0, 4, 1]).from(1), |at| {
            ROWS.as_flattened()[at.saturating_sub(1)]
        })?;
        assert_eq!(
            written::<i64, 3>(device, Layout::dense([1, 5, 1]), |out| argmax(device, out, input.arg()))?,
            [1, 0, 0, 0, 2]
        );
        Ok(())
    });
}

#[test]
fn the_other_reductions_pass_on_nans_and_infinities() {
    share_out(&["max", "min", "argmin", "mean"], |device, name| {
        let input = Sample::<f16, 2>::with(device, Layout::dense([5, 4]), |at| f16::from_f32(ROWS.as_flattened()[at]))?;
        let (out, input) = (Layout::dense([5, 1]), input.arg());
        let (found, right) = match name {
            "max" => (written(device, out, |out| max(device, out, input))?, [NAN, -INF, INF, 0.0, INF]),
            "min" => (written(device, out, |out| min(device, out, input))?, [NAN, -INF, INF, 0.0, -INF]),
            "mean" => (written(device, out, |out| mean(device, out, input))?, [NAN, -INF, INF, 0.0, NAN]),
            _ => {
                let found = written::<u8, 2>(device, out, |out| argmin(device, out, input))?;
                (found.into_iter().map(f16::from).collect(), ROWS.map(|row| first_extreme(&row, Less) as f32))
            }
        };
        assert_close(name, &found, &right.map(f64::from), Tolerance::EXACT);
        Ok(())
    });
}

#[test]
fn a_callers_reduction_takes_several_tensors_and_gives_several() {
    share_out(&[[3, 10_000], [40, 12]], |device, [rows, len]| {
        let (values, weights) = (
            Sample::<i8, 2>::new(device, Layout::dense([rows, len]), 7)?,
            Sample::<i32, 1>::new(device, Layout::dense([len]), 8)?,
        );
        let reduction = Reduction {
            identity: [0; 2],
            fold: fuse!(|[dot, moment]: [i64; 2], (value, weight): (i8, i32), position: usize| {
                [dot + i64::from(i32::from(value) * weight), moment + i64::from(value) * position as i64]
            }),
            combine: fuse!(|a: [i64; 2], b: [i64; 2]| [a[0] + b[0], a[1] + b[1]]),
            finish: fuse!(|[dot, moment]: [i64; 2]| (dot as i32, moment)),
        };
        let (mut dots, mut moments) = (device.alloc(rows)?, device.alloc(rows)?);
        let out = (TensorMutArg::new(&mut dots, [rows, 1])?, TensorMutArg::new(&mut moments, [rows, 1])?);
        fold(device, out, (values.arg(), weights.arg()), reduction)?;
        for ((row, dot), moment) in values.values.chunks(len).zip(dots.to_vec()?).zip(moments.to_vec()?) {
            assert_eq!(
                dot,
                row.iter().zip(&weights.values).map(|(&value, weight)| i32::from(value) * weight).sum::<i32>()
            );
            assert_eq!(moment, row.iter().zip(0..).map(|(&value, position)| i64::from(value) * position).sum::<i64>());
        }
        Ok(())
    });
}

#[test]
fn nothing_has_a_sum_but_no_greatest() {
    share_out(&[()], |device, ()| {
        let (empty, out) = (Sample::<f16, 2>::new(device, Layout::dense([3, 0]), 0)?, Layout::dense([3, 1]));
        assert_same(&written::<f16, 2>(device, out, |out| sum(device, out, empty.arg()))?, &[f16::ZERO; 3]);
        assert!(written::<f16, 2>(device, out, |out| mean(device, out, empty.arg()))?.iter().all(|mean| mean.is_nan()));
        assert_eq!(written(device, Layout::dense([1, 0]), |out| max(device, out, empty.arg()))?, []);
        let message = |queued: Result<()>| refusal(device, queued);
        assert_mentions(
            &message(written(device, out, |out| max(device, out, empty.arg())).map(drop)),
            &["max", "empty"],
        );

        let long = Sample::<f16, 2>::new(device, Layout::dense([3, 257]), 0)?;
        let narrow = written::<u8, 2>(device, out, |out| argmin(device, out, long.arg()));
        assert_mentions(&message(narrow.map(drop)), &["argmin", "256", "u8"]);
        let misshapen = written::<f16, 2>(device, Layout::dense([2, 1]), |out| sum(device, out, long.arg()));
        assert_mentions(&message(misshapen.map(drop)), &["sum", "[2, 1]", "[3, 1]"]);
        let endless = long.arg().restride([1 << 30; 2], [0; 2])?;
        let endless = written::<f16, 2>(device, Layout::dense([1, 1]), |out| sum(device, out, endless));
        assert_mentions(&message(endless.map(drop)), &["2^48"]);
        Ok(())
    });
}

#[test]
fn each_byte_is_read_once_in_wide_accesses() {
    for (shape, result) in [([1, 1, 1 << 16], [1, 1, 1]), ([1, 64, 1024], [1, 64, 1]), ([1, 512, 128], [1, 1, 128])] {
        assert_frugal(2 << 16, |device| {
            let (input, mut out) = (device.zeros::<bf16>(1 << 16)?, device.alloc::<f32>(result.iter().product())?);
            sum(device, TensorMutArg::new(&mut out, result)?, TensorArg::new(&input, shape)?)
        });
    }
}
