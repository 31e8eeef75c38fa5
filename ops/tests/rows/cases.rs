//! The shapes that reach each schedule, and their sharing out among the targets.

use biplane::{
    Buffer, Device, Float, Number,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::{TESTED_TARGETS, try_each_device};
use biplane_ops::Result;
use biplane_reference::{Tolerance, assert_close, random, widen};
use std::env;

/// Runs a test for each case on one of the targets, which `BIPLANE_SIM_SEED` moves on. A device that `BIPLANE_DEVICE`
/// names gets every case, and with `BIPLANE_EVERY_CASE` so does each target.
pub fn rotate<C: Copy + std::fmt::Debug>(first: usize, cases: &[C], test: impl Fn(&Device, C) -> Result<()>) {
    let seed: usize = env::var("BIPLANE_SIM_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap_or(0) as usize % 6);
    let takes_all =
        ["BIPLANE_DEVICE", "BIPLANE_EVERY_CASE"].iter().any(|name| env::var(name).is_ok_and(|value| !value.is_empty()));
    try_each_device(|device| {
        let is_due = |at: usize| takes_all || TESTED_TARGETS[(first + seed + at) % 6] == device.target().name;
        cases.iter().enumerate().filter(|&(at, _)| is_due(at)).try_for_each(|(_, &case)| {
            println!("  {case:?}");
            test(device, case)
        })
    });
}

/// A matrix on the device, with what it held at first.
pub struct Matrix<T: Float> {
    pub buffer: Buffer<T>,
    pub shape: [usize; 2],
    pub values: Vec<f64>,
}

impl<T: Float> Matrix<T> {
    /// Each element comes from its row, its column and a random number from -1 to 1.
    pub fn new(device: &Device, shape: [usize; 2], seed: u64, value: impl Fn([usize; 2], f64) -> f64) -> Result<Self> {
        let numbers = random::<f64>(shape[0] * shape[1], seed).into_iter().enumerate();
        let values: Vec<T> = numbers.map(|(at, random)| value([at / shape[1], at % shape[1]], random).cast()).collect();
        Ok(Self { buffer: device.upload(&values)?, shape, values: widen(&values) })
    }

    pub fn random(device: &Device, shape: [usize; 2], seed: u64) -> Result<Self> {
        Self::new(device, shape, seed, |_, random| random)
    }

    /// Every second row is special, as far as there are rows: its first two thirds -∞, a NaN, +∞, all -∞.
    pub fn spoilt(device: &Device, shape: [usize; 2], scale: f64) -> Result<Self> {
        Self::new(device, shape, 1, |[row, column], random| match row {
            1 if column < 2 * shape[1] / 3 => f64::NEG_INFINITY,
            3 if column == shape[1] - 1 => f64::NAN,
            5 if column == shape[1] / 2 => f64::INFINITY,
            7 => f64::NEG_INFINITY,
            _ => scale * random,
        })
    }

    pub fn blank(device: &Device, shape: [usize; 2]) -> Result<Self> {
        Ok(Self { buffer: device.alloc(shape[0] * shape[1])?, shape, values: Vec::new() })
    }

    pub fn read(&self) -> TensorArg<'_, T, 2> {
        TensorArg::new(&self.buffer, self.shape).unwrap()
    }

    pub fn write(&mut self) -> TensorMutArg<'_, T, 2> {
        TensorMutArg::new(&mut self.buffer, self.shape).unwrap()
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.shape[1]..][..self.shape[1]]
    }

    /// Asserts that each row is now right, to one rounding and this much more.
    #[track_caller]
    pub fn assert_rows(&self, what: &str, error: Tolerance, right: impl Fn(usize) -> Vec<f64>) -> Result<()> {
        // The least step of `f16` is 6e-8.
        let rounding = Tolerance::rounding_to::<T>(if T::MAX.to_f32() < 1e5 { 3e-8 } else { 0.0 });
        let (absolute, relative) = (rounding.absolute + error.absolute, rounding.relative + error.relative);
        let right: Vec<_> = (0..self.shape[0]).flat_map(right).collect();
        let what = format!("{what} of {} {:?}", std::any::type_name::<T>(), self.shape);
        assert_close(what, &self.buffer.to_vec()?, &right, Tolerance { absolute, relative });
        Ok(())
    }
}

pub fn absolute(absolute: f64) -> Tolerance {
    Tolerance { absolute, relative: 0.0 }
}
