//! Inputs, and the comparison of results.

use biplane::Number;
use std::fmt;

/// Numbers from -1 to 1 that depend only on the seed.
pub fn random<T: Number>(len: usize, seed: u64) -> Vec<T> {
    let mut generator = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| (2.0 * generator.f64() - 1.0).cast()).collect()
}

/// The same numbers as `f64`s.
pub fn widen<T: Number>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.cast()).collect()
}

/// How far a result may be from the right one: `absolute + relative × |right|`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    /// None at all.
    pub const EXACT: Self = Self { absolute: 0.0, relative: 0.0 };

    /// One rounding to `T`, after `f32` arithmetic whose errors add up to `absolute` at most.
    pub fn rounding_to<T: Number>(absolute: f64) -> Self {
        let rounds_away = |step: &f64| (1.0 + step).cast::<T>() == T::ONE;
        let half_step = std::iter::successors(Some(0.5), |step| Some(step / 2.0)).find(rounds_away).unwrap_or(0.0);
        Self { absolute, relative: half_step + 4.0 * f64::from(f32::EPSILON) }
    }

    /// A NaN matches only a NaN, and an infinity only itself.
    pub fn admits(self, found: f64, right: f64) -> bool {
        if right.is_finite() {
            (found - right).abs() <= self.absolute + self.relative * right.abs()
        } else {
            found == right || found.is_nan() && right.is_nan()
        }
    }
}

/// The first way in which a result is wrong.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Mismatch {
    Length { found: usize, right: usize },
    Element { index: usize, found: f64, right: f64 },
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Length { found, right } => write!(f, "there are {found} elements, not {right}"),
            Self::Element { index, found, right } => write!(f, "element {index} is {found}, not {right}"),
        }
    }
}

impl std::error::Error for Mismatch {}

/// Compares a result with the right one.
pub fn compare<T: Number>(found: &[T], right: &[f64], tolerance: Tolerance) -> Result<(), Mismatch> {
    if found.len() != right.len() {
        return Err(Mismatch::Length { found: found.len(), right: right.len() });
    }
    let mut pairs = found.iter().map(|found| found.cast::<f64>()).zip(right).enumerate();
    match pairs.find(|&(_, (found, &right))| !tolerance.admits(found, right)) {
        Some((index, (found, &right))) => Err(Mismatch::Element { index, found, right }),
        None => Ok(()),
    }
}

/// [`compare`], for tests.
///
/// # Panics
/// If the result is wrong.
#[track_caller]
pub fn assert_close<T: Number>(what: impl fmt::Display, found: &[T], right: &[f64], tolerance: Tolerance) {
    if let Err(mismatch) = compare(found, right, tolerance) {
        panic!("{what}: {mismatch}");
    }
}
