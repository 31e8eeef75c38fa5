//! Runs any operation on strided tensors of any type, and compares it with the reference.

use biplane::{
    Buffer, Device, Number, bf16, device, f16,
    fp8::{F8E4M3, F8E4M3Fnuz},
    fuse,
};
use biplane_ops::{
    Result,
    contraction::{At, Body, Factor, Operation, Plan, View, ViewMut, load_with, store_with},
};
use biplane_reference::{
    Tolerance, assert_close,
    contraction::{Axis, Fold, Nest, indices},
};
use fastrand::Rng;

/// A type of operand, with the type of its results.
pub trait Tested: Factor {
    type Result: Number;

    fn exactly(value: f64) -> Self;
}

macro_rules! tested {
    ($($factor:ty => $result:ty, $convert:expr;)*) => {$(
        impl Tested for $factor {
            type Result = $result;

            fn exactly(value: f64) -> Self {
                $convert(value as f32)
            }
        }
    )*};
}

tested! {
    f32 => f32, f32::from;
    bf16 => bf16, bf16::from_f32;
    f16 => f32, f16::from_f32;
    f64 => f64, f64::from;
    i8 => i32, i8::from_f32;
    F8E4M3 => f32, F8E4M3::from_f32;
    F8E4M3Fnuz => f32, F8E4M3Fnuz::from_f32;
}

/// Where a tensor's elements are in their buffer.
#[derive(Clone, Debug)]
pub struct Placed {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub start: usize,
}

impl Placed {
    /// With the axes in `order` from the slowest to the fastest, and `gap` elements after each row.
    pub fn new(shape: &[usize], order: &[usize], gap: usize, start: usize) -> Self {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for (place, &axis) in order.iter().rev().enumerate() {
            strides[axis] = stride;
            stride = stride * shape[axis].max(1) + if place == 0 { gap } else { 0 };
        }
        Self { shape: shape.into(), strides, start }
    }

    pub fn dense(shape: &[usize]) -> Self {
        Self::new(shape, &(0..shape.len()).collect::<Vec<_>>(), 0, 0)
    }

    /// With the second axis as the fastest.
    pub fn channels_last(shape: &[usize]) -> Self {
        Self::new(shape, &[0].into_iter().chain(2..shape.len()).chain([1]).collect::<Vec<_>>(), 0, 0)
    }

    /// Of each element from the first, in row-major order.
    fn offsets(&self) -> Vec<usize> {
        let offset = |at| indices(at, &self.shape).iter().zip(&self.strides).map(|(index, by)| index * by).sum();
        (0..self.shape.iter().product()).map(offset).collect()
    }
}

/// An operation on particular tensors.
#[derive(Clone, Debug)]
pub struct Case {
    pub operation: Operation,
    pub reference: Nest,
    /// The operands, and then the result.
    pub tensors: Vec<Placed>,
    /// Whether each of the two operands and the result has a closure that shows what it was told.
    pub is_fused: bool,
}

impl Case {
    /// With a reference that is read from the operation's maps.
    pub fn of_maps(operation: Operation, extents: &[usize], tensors: Vec<Placed>) -> Self {
        let maps = operation.maps();
        let axis = |operand: usize, axis: usize| {
            let (index, before) =
                (&maps.operands()[operand][axis], if operand == 0 { operation.padding()[axis][0] } else { 0 });
            let terms = index.terms.iter().map(|term| (term.position, term.factor.into())).collect();
            Axis { len: tensors[operand].shape[axis], terms, start: i64::from(index.constant) - before as i64 }
        };
        let operands =
            maps.operands().iter().enumerate().map(|(at, map)| (0..map.len()).map(|each| axis(at, each)).collect());
        let result = maps.result().iter().map(|index| index.as_loop().unwrap()).collect();
        let reference =
            Nest { extents: extents.into(), operands: operands.collect(), result, fold: fold(operation.body()) };
        Self { operation, reference, tensors, is_fused: false }
    }

    /// On dense tensors, with the extents in the order of the maps' loops.
    pub fn einsum(text: &str, extents: &[usize]) -> Self {
        let operation = Operation::einsum(text).unwrap();
        let maps = operation.maps().operands().iter().map(Vec::as_slice).chain([operation.maps().result()]);
        let shapes = maps.map(|map| map.iter().map(|index| extents[index.as_loop().unwrap()]).collect::<Vec<_>>());
        let tensors = shapes.map(|shape| Placed::dense(&shape)).collect();
        Self::of_maps(operation, extents, tensors)
    }

    /// What a closure of the tensor in a slot must be told at a point.
    fn at(&self, slot: usize, counters: &[usize], offset: usize) -> At {
        let (nest, mut flat) = (&self.reference, [0; 4]);
        for (at, (&extent, &counter)) in nest.extents.iter().zip(counters).enumerate() {
            let uses = |axes: &Vec<Axis>| axes.iter().any(|axis| axis.terms.iter().any(|term| term.0 == at));
            let group = match (nest.result.contains(&at), nest.operands.get(1).is_some_and(uses)) {
                (false, _) => 3,
                (true, false) => 1,
                (true, true) => 2 * usize::from(!uses(&nest.operands[0])),
            };
            flat[group] = flat[group] * extent + counter;
        }
        let [batch, m, n, k] = flat;
        At { batch, row: [m, k, m][slot], column: [k, n, n][slot], offset }
    }

    /// Runs the plan that `schedule` makes of the cost model's, and gives it back. Sums of its small whole numbers are
    /// exact in any order. It also checks that nothing round the result is written.
    pub fn check<T: Tested>(&self, device: &Device, schedule: &mut dyn FnMut(Plan) -> Result<Plan>) -> Result<Plan> {
        let (count, mut random) = (self.tensors.len() - 1, Rng::with_seed(7));
        let offsets: Vec<_> = self.tensors.iter().map(Placed::offsets).collect();
        let len =
            |tensor: usize| self.tensors[tensor].start + offsets[tensor].iter().max().map_or(0, |last| last + 1) + 3;
        let values: Vec<Vec<f64>> =
            (0..count).map(|at| (0..len(at)).map(|_| random.i8(-3..=3).into()).collect()).collect();
        let upload = |values: &Vec<f64>| device.upload(&values.iter().copied().map(T::exactly).collect::<Vec<_>>());
        let buffers = values.iter().map(upload).collect::<biplane::Result<Vec<Buffer<T>>>>()?;
        let mut result = device.upload(&vec![UNTOUCHED.cast::<T::Result>(); len(count)])?;

        let starts: Vec<_> = buffers.iter().zip(&self.tensors).map(|(all, placed)| all.slice(placed.start..)).collect();
        let view = |at: usize| {
            let Placed { shape, strides, .. } = &self.tensors[at];
            View::with_strides(&starts[at], shape, strides)
        };
        let (Placed { shape, strides, start }, a, b) = (&self.tensors[count], view(0)?, view(count - 1)?);
        let mut rest = result.slice_mut(*start..);
        let mut c = ViewMut::with_strides(&mut rest, shape, strides)?;
        let masked = fuse!(|element: T, at: At| if digest(at) == 0 { T::default() } else { element });
        let shifted = fuse!(|sum: T::Sum, at: At| (sum + digest(at).cast::<T::Sum>()).cast::<T::Result>());
        let (operation, fused_a, fused_b) = (&self.operation, load_with(a, masked), load_with(b, masked));
        let plan = schedule(match (count, self.is_fused) {
            (1, false) => operation.plan(device, a, c.reborrow()),
            (_, false) => operation.plan(device, (a, b), c.reborrow()),
            (1, true) => operation.plan(device, fused_a, store_with(c.reborrow(), shifted)),
            (_, true) => operation.plan(device, (fused_a, fused_b), store_with(c.reborrow(), shifted)),
        }?)?;
        println!("{plan:?} on {:?}, as {}", self.tensors, std::any::type_name::<T>());
        match (count, self.is_fused) {
            (1, false) => plan.run(device, a, c),
            (_, false) => plan.run(device, (a, b), c),
            (1, true) => plan.run(device, fused_a, store_with(c, shifted)),
            (_, true) => plan.run(device, (fused_a, fused_b), store_with(c, shifted)),
        }?;
        let is_whole = T::Sum::from_f32(0.5) == T::Sum::ZERO;
        let expected = self.expected(&values, &offsets, len(count), is_whole);
        let tolerance = if is_whole {
            Tolerance::EXACT
        } else {
            Tolerance::rounding_to::<T::Result>(if self.is_fused { 1e-6 } else { 0.0 })
        };
        assert_close(&plan, &result.to_vec()?, &expected, tolerance);
        Ok(plan)
    }

    /// All of the result's buffer.
    fn expected(&self, values: &[Vec<f64>], offsets: &[Vec<usize>], len: usize, is_whole: bool) -> Vec<f64> {
        let (count, mut expected) = (values.len(), vec![UNTOUCHED; len]);
        let load = |operand: usize, position: usize, counters: &[usize]| {
            let offset = offsets[operand][position];
            let is_masked = self.is_fused && digest(self.at(operand, counters, offset)) == 0;
            if is_masked { 0.0 } else { values[operand][self.tensors[operand].start + offset] }
        };
        for (element, &offset) in offsets[count].iter().enumerate() {
            let total = self.reference.element(element, load);
            let shift = if self.is_fused { digest(self.at(2, &self.reference.counters(element), offset)) } else { 0 };
            expected[self.tensors[count].start + offset] =
                if is_whole { (total as i32).wrapping_add(shift as i32).into() } else { total + shift as f64 };
        }
        expected
    }
}

const UNTOUCHED: f64 = 77.0;

/// A number under 7 that each field changes.
#[device]
fn digest(at: At) -> usize {
    (at.batch + 2 * at.row + 3 * at.column + 5 * at.offset) % 7
}

pub fn fold(body: Body) -> Fold {
    match body {
        Body::Sum => Fold::Sum,
        Body::Max => Fold::Max,
        Body::Min => Fold::Min,
        Body::Mean => Fold::Mean,
        Body::MeanWithoutPadding => Fold::MeanOfInside,
    }
}

/// Runs each of some checks on one of the tested devices, which take turns. Compiling is most of a check's cost.
///
/// With `BIPLANE_DEVICE`, that device runs them all.
#[track_caller]
pub fn spread<C>(checks: impl IntoIterator<Item = C>, run: impl Fn(&Device, &C) -> Result<()>) {
    let (checks, turn) = (checks.into_iter().collect::<Vec<_>>(), std::cell::Cell::new(0));
    let is_named = std::env::var_os("BIPLANE_DEVICE").is_some_and(|name| !name.is_empty());
    let devices = if is_named { 1 } else { biplane_conformance::TESTED_TARGETS.len() };
    // Tests with few checks start on different devices.
    let first = std::panic::Location::caller().line() as usize;
    biplane_conformance::try_each_device(|device| {
        let skipped = (first + turn.replace(turn.get() + 1)) % devices;
        checks.iter().skip(skipped).step_by(devices).try_for_each(|check| run(device, check))
    });
}
