//! What the editor has open. It is no module of this crate.

use biplane::prelude::*;

/// What every sum starts from.
const BIAS: f32 = 0.5;

#[device]
#[derive(Clone, Copy)]
pub struct Line {
    pub slope: f32,
    pub offset: f32,
}

#[device]
impl Line {
    /// The height at `x`.
    #[device(exact)]
    pub fn at(&self, x: f32) -> f32 {
        let rise = self.slope * x;
        // in a method
        rise + self.offset
    }
}

#[device]
pub trait Curve {
    fn height(&self, x: f32) -> f32;

    fn twice(&self, x: f32) -> f32 {
        let once = self.height(x);
        // in a trait
        once + self.height(once)
    }
}

#[device]
impl Curve for Line {
    fn height(&self, x: f32) -> f32 {
        self.at(x)
    }
}

/// Never negative.
#[device]
pub fn rectified(values: &[f32], line: Line) -> f32 {
    let number = line.at(values[0]);
    // in a function
    plane::max(number).max(BIAS)
}

#[kernel]
pub fn sums(values: &[f32], line: Line, out: &mut [f32], #[comptime] rounds: usize) {
    let mut number = BIAS + line.slope;
    #[unroll]
    for round in 0..rounds {
        number += rectified(&values[round..], line) + line.at(number) + line.twice(1.0);
    }
    // in a kernel
    assert!(number > 0.0, "{number} is too small");
    out[grid::thread()] = plane::sum(number.sqrt());
}

#[kernel]
pub fn mapped<T: Float>(out: &mut [T], f: impl Fn(T) -> T) {
    let item = f(out[0]);
    // in a generic kernel
    out[0] = item;
}

pub fn host(device: &Device, values: &Buffer<f32>, out: &mut Buffer<f32>, line: Line) -> biplane::Result<()> {
    // on the host
    device.launch(Grid::cover(3), mapped(&mut *out, fuse!([line: Line] |x: f32| line.at(x))))?;
    device.launch(Grid::cover(3), sums(values, line, out, 2))
}

#[device]
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    Scaled(f32),
}

#[device(host = RowsArg)]
pub struct Rows<'a, T: Number> {
    pub items: &'a [T],
    pub columns: usize,
}

#[device]
impl std::ops::Neg for Line {
    type Output = Self;
    fn neg(self) -> Self {
        Self { slope: -self.slope, ..self }
    }
}

#[kernel]
pub fn first(rows: Rows<'_, f32>, mode: Mode, out: &mut [f32]) {
    // beside a struct
    let mut tile = block::shared::<f32, 32>();
    tile[0] = 1.0;
    out[0] = match mode {
        Mode::Plain => rows.items[rows.columns],
        Mode::Scaled(by) => by * tile[0],
    };
}

pub fn launch_first(device: &Device, items: &Buffer<f32>, out: &mut Buffer<f32>) -> biplane::Result<()> {
    device.launch(Grid::new(1, 1), first(RowsArg { items: items.slice(..), columns: 2 }, Mode::Plain, out))
}
