//! The bytes of one plain type as another.

use crate::device;
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{Binary, Builder, Constant, Pure, Scalar, Type, Value};
use bytemuck::Pod;

/// The first bytes of a value as another type, followed by zeros if that is the larger.
///
/// Code that is generic over its elements uses it to see their bits, or to move them as words.
///
/// ```
/// assert_eq!(biplane::reinterpret::<f32, [u16; 3]>(1.0), [0, 0x3f80, 0]);
/// ```
#[device(lower = lower)]
pub fn reinterpret<T: Pod, U: Pod>(value: T) -> U {
    let (mut result, bytes) = (U::zeroed(), size_of::<T>().min(size_of::<U>()));
    bytemuck::bytes_of_mut(&mut result)[..bytes].copy_from_slice(&bytemuck::bytes_of(&value)[..bytes]);
    result
}

/// Each number of a plain value, with its first bit. They lie in order, with no gaps.
fn placed(types: impl IntoIterator<Item = Type>) -> Vec<(u32, Scalar)> {
    let mut end = 0;
    let place = |scalar: Scalar| {
        end += scalar.bits();
        (end - scalar.bits(), scalar)
    };
    types.into_iter().filter_map(Type::scalar).map(place).collect()
}

fn same_bits(b: &mut Builder, value: Value, from: Scalar, to: Scalar) -> Value {
    if from.is_float() || to.is_float() { b.bitcast(value, to) } else { b.convert(value, to) }
}

fn lower(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let (parts, targets, b) = (call.arg(0), placed(call.result_types()), call.builder());
    let sources = placed(parts.iter().map(|&part| b.kernel().ty(part)));
    let assemble = |(first, to): (u32, Scalar)| {
        // LLVM sees through a vector that two neighbours of one load were a word already, and not through shifts.
        if let Some(at) = sources.iter().position(|&(start, from)| start == first && from.bits() == 16)
            && to.bits() == 32
            && sources.get(at + 1).is_some_and(|next| next.1 == sources[at].1)
        {
            let pair = b.pure(Pure::Vector, &parts[at..at + 2], Type::Vector(sources[at].1, 2));
            return b.bitcast(pair, to);
        }
        let mut bits = b.constant(Constant::new(to.unsigned(), 0));
        for (&part, &(start, from)) in parts.iter().zip(&sources) {
            if start < first + to.bits() && first < start + from.bits() {
                let piece = same_bits(b, part, from, from.unsigned());
                let piece = b.binary_with(Binary::Shr, piece, first.saturating_sub(start).into());
                let piece = b.convert(piece, to.unsigned());
                let piece = b.binary_with(Binary::Shl, piece, start.saturating_sub(first).into());
                bits = b.binary(Binary::Or, bits, piece);
            }
        }
        same_bits(b, bits, to.unsigned(), to)
    };
    Ok(targets.into_iter().map(assemble).collect())
}
