//! Tuning an operation, on the tuner's own tensors.

use super::{
    Direct, Operation, Plan, Schedule,
    fusion::{Closure, Operands, Output, SumOf},
    job::{Facts, Tensors},
    plan::unpack,
};
use crate::{
    Result,
    tiled::{self, At, Factor, Operand},
    tune::{Tuner, Tuning},
};
use biplane::{
    Buffer, Device, Number, Stream,
    bytemuck::{self, Pod},
    fp8::{F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz},
    mma::{Element, catalogue::Element as Kind},
};

/// Made-up operands repeat after so many elements: a prime, which no stride is likely to divide.
const PERIOD: usize = 65521;
/// Of a large result, so many stretches of so many elements are checked.
const STRETCHES: usize = 256;
const STRETCH: usize = 4096;

impl Operation {
    /// Tries [its candidates](Plan::candidates), and stores the winner for these types and this class of shape.
    ///
    /// The tensors only show their shapes. The result is never written, and an operand is read only if it has a
    /// closure. Such operands and the captures of closures should hold values like the real ones, since each candidate's
    /// result is checked against that of the direct schedule.
    pub fn tune<'a, I: Operands<'a>>(
        &self,
        tuner: &Tuner<'_>,
        operands: I,
        result: impl Output<'a, SumOf<'a, I::Left>>,
    ) -> Result<Tuning<Schedule>> {
        let (layouts, tensors) = unpack(operands, result);
        tune(tuner, &self.plan_for(tuner.device(), I::COUNT, layouts, &tensors)?, tensors)
    }
}

fn tune<A: Element, B: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    tuner: &Tuner<'_>,
    plan: &Plan,
    tensors: Tensors<
        '_,
        A,
        B,
        O,
        impl Closure<fn(A, At) -> F>,
        impl Closure<fn(B, At) -> G>,
        impl Closure<fn(F::Sum, At) -> O>,
    >,
) -> Result<Tuning<Schedule>> {
    let (device, facts, Tensors { left, right, output }) = (tuner.device(), &plan.job.facts, tensors);
    // A view that is not aligned starts one element into the tuner's buffer.
    let skips = facts.is_aligned.map(|is_aligned| usize::from(!is_aligned));
    let lens = [0, 1, 2].map(|slot| skips[slot] + facts.layouts[slot].reach());
    let make_data = || {
        let (a, b) = (stand_in(device, &left, lens[0], skips[0])?, stand_in(device, &right, lens[1], skips[1])?);
        Ok((a, b, device.zeros::<O>(lens[2])?))
    };
    let (function, is_plain) = (output.function, output.is_plain());
    let run = |stream: &Stream, schedule: &Schedule, (a, b, c): &mut (Buffer<A>, Buffer<B>, Buffer<O>)| {
        let tensors = Tensors {
            left: Operand { data: a.slice(skips[0]..), ..left },
            right: Operand { data: b.slice(skips[1]..), ..right },
            output: tiled::Output { data: c.slice_mut(skips[2]..), function, is_plain },
        };
        plan.with_schedule(schedule.clone())?.launch(stream, tensors)
    };
    let expected = {
        let (mut data, stream) = (make_data()?, device.stream()?);
        run(&stream, &Schedule::Direct(Direct::choose(&plan.job)), &mut data)?;
        sample(&stream, &data.2)?
    };
    let admits = tolerance::<O>(facts, plan.operation().0.tf32, &expected);
    let is_right = |data: &(_, _, Buffer<O>)| Ok(sample(device, &data.2)?.iter().zip(&expected).all(&admits));
    tuner.tune(&plan.key(), &plan.candidates(), make_data, run, is_right)
}

/// A buffer in an operand's place: a copy if a closure gives its bits their meaning, and otherwise random numbers.
fn stand_in<T: Element, L>(device: &Device, operand: &Operand<'_, T, L>, len: usize, skip: usize) -> Result<Buffer<T>> {
    let mut buffer = device.alloc(len)?;
    if !operand.is_plain() {
        device.copy(&mut buffer.slice_mut(skip..), &operand.data.slice(..len - skip))?;
        return Ok(buffer);
    }
    // Any sign and fraction, with the exponent of a number near 1.
    let (free, fixed): (u64, u64) = match T::kind() {
        Some(Kind::F16) => (0x83ff, 0x3800),
        Some(Kind::BF16) => (0x807f, 0x3f00),
        Some(Kind::F32) => (0x807f_ffff, 0x3f00_0000),
        Some(Kind::F64) => (0x800f_ffff_ffff_ffff, 0x3fe0 << 48),
        Some(kind) if kind.is_fp8() => (0x83, 0x38),
        _ => (u64::MAX, 0),
    };
    let (mut random, mut filled) = (fastrand::Rng::with_seed(len as u64), len.min(PERIOD));
    let mut next =
        || bytemuck::pod_read_unaligned(&u128::from(random.u64(..) & free | fixed).to_le_bytes()[..size_of::<T>()]);
    device.write(&mut buffer.slice_mut(..filled), &(0..filled).map(|_| next()).collect::<Vec<T>>())?;
    while filled < len {
        let ((done, mut rest), count) = (buffer.split_at_mut(filled), filled.min(len - filled));
        device.copy(&mut rest.slice_mut(..count), &done.slice(..count))?;
        filled += count;
    }
    Ok(buffer)
}

/// All of a small result. Of a large one, stretches from its start to its end.
fn sample<O: Element>(stream: &Stream, result: &Buffer<O>) -> Result<Vec<f64>> {
    let mut elements = vec![O::default(); result.len().min(STRETCHES * STRETCH)];
    if elements.len() == result.len() {
        stream.read(result, &mut elements)?;
    } else {
        for (index, stretch) in elements.chunks_mut(STRETCH).enumerate() {
            let start = index * (result.len() - STRETCH) / (STRETCHES - 1);
            stream.read(&result.slice(start..start + STRETCH), stretch)?;
        }
    }
    Ok(elements.into_iter().map(value).collect())
}

fn value<O: Element>(element: O) -> f64 {
    fn bits<T: Pod>(element: impl Pod) -> T {
        bytemuck::cast(element)
    }
    match O::kind() {
        Some(Kind::F8E4M3) => bits::<F8E4M3>(element).to_f32().into(),
        Some(Kind::F8E5M2) => bits::<F8E5M2>(element).to_f32().into(),
        Some(Kind::F8E4M3Fnuz) => bits::<F8E4M3Fnuz>(element).to_f32().into(),
        Some(Kind::F8E5M2Fnuz) => bits::<F8E5M2Fnuz>(element).to_f32().into(),
        _ => bits::<O::Raw>(element).cast(),
    }
}

/// Whether a result is as near to the expected one as two orders of adding, and two roundings, can leave it.
fn tolerance<O: Element>(facts: &Facts, tf32: bool, expected: &[f64]) -> impl Fn((&f64, &f64)) -> bool + use<O> {
    let noise = match facts.kinds {
        [.., Some(Kind::I32)] => 0.0,
        [.., Some(Kind::F64)] => 1e-11,
        // Matrix instructions keep fewer bits of these products and sums.
        [left, ..] if tf32 || left.is_some_and(Kind::is_fp8) => 1e-2,
        _ => 1e-3,
    };
    let (relative, absolute) = match O::kind() {
        Some(Kind::F64) => (f64::EPSILON, 0.0),
        Some(Kind::F32) => (f32::EPSILON.into(), 0.0),
        Some(Kind::F16) => (1.0 / 1024.0, 0.0),
        Some(Kind::BF16) => (1.0 / 128.0, 0.0),
        Some(kind) if kind.is_fp8() => (0.25, 0.0),
        _ => (0.0, if noise > 0.0 { 1.0 } else { 0.0 }),
    };
    let greatest = expected.iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most));
    move |(found, expected)| {
        let is_near =
            expected.is_finite() && (found - expected).abs() <= absolute + noise * greatest + relative * expected.abs();
        is_near || found == expected || found.is_nan() && expected.is_nan()
    }
}
