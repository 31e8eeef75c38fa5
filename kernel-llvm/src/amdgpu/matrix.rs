//! MFMA and WMMA.

use crate::emitter::{Emitter, Val, space};
use biplane_ir::{
    Scalar,
    target::{Element, MatrixInstruction, Role},
};
use inkwell::values::{BasicValue, InstructionOpcode as Opcode};

pub(super) fn mfma<'c>(e: &Emitter<'c>, instruction: &MatrixInstruction, [a, b, c]: [Val<'c>; 3]) -> Val<'c> {
    let MatrixInstruction { m, n, k, elements: [left, right, sum], .. } = *instruction;
    let (bytes, slots) = (instruction.vector(Role::A).bytes(), instruction.slots(Role::A));
    let (words, integer) = (e.vector_type(Scalar::U32, bytes.div_ceil(4)), e.int_type(8 * bytes));
    // Each generation names and types its forms in a way of its own.
    let (types, factor) = match (left, bytes) {
        (Element::F16, 8) => ("f16".into(), a.get_type()),
        (Element::BF16, 4) => ("bf16".into(), e.vector_type(Scalar::U16, slots)),
        (Element::BF16, 8) => ("bf16.1k".into(), e.vector_type(Scalar::U16, slots)),
        (Element::F16 | Element::BF16, _) => (format!(".{left}"), a.get_type()),
        (Element::F32 | Element::F64, _) => (left.to_string(), e.scalar_type(left.scalar())),
        (Element::TF32, _) => (".xf32".into(), a.get_type()),
        (Element::I8, 4) => ("i8".into(), integer),
        (Element::I8, 8) => (".i8".into(), integer),
        (Element::I8, _) => (".i8".into(), words),
        (_, 8) => (format!(".{}.{}", fp8_name(left), fp8_name(right)), integer),
        _ => (format!(".f8f6f4.{0}.{0}", e.suffix(words)), words),
    };
    // With scales that are the constant zero, LLVM picks the form that has none. In the other forms, zeros say that no
    // lane passes its part of A or B on to others.
    let (kind, modifiers) = match bytes {
        32 => (".scale", vec![is_e5m2(left).into(), is_e5m2(right).into(), 0, 0, 0, 0]),
        _ => ("", vec![0_u32; 3]),
    };
    let sums = if instruction.slots(Role::C) == 1 { e.scalar_type(sum.scalar()) } else { c.get_type() };
    let mut args = vec![e.bitcast(a, factor), e.bitcast(b, factor), e.bitcast(c, sums)];
    args.extend(modifiers.into_iter().map(|modifier| e.constant(modifier)));
    e.bitcast(e.call_convergent(&format!("llvm.amdgcn.mfma{kind}.{sum}.{m}x{n}x{k}{types}"), sums, &args), c.get_type())
}

pub(super) fn wmma<'c>(e: &Emitter<'c>, instruction: &MatrixInstruction, [a, b, c]: [Val<'c>; 3]) -> Val<'c> {
    let MatrixInstruction { m, n, k, elements: [left, right, sum], .. } = *instruction;
    let [slots, sum_slots] = [Role::A, Role::C].map(|role| instruction.slots(role));
    let carrier = |element: Element| if element == Element::BF16 { Scalar::U16 } else { element.scalar() };
    let (types, factor) = match left {
        Element::F16 | Element::BF16 => (left.to_string(), e.vector_type(carrier(left), slots)),
        Element::I8 => ("iu8".into(), e.vector_type(Scalar::U32, slots / 4)),
        _ => (format!("{}.{}", fp8_name(left), fp8_name(right)), e.vector_type(Scalar::U32, slots / 4)),
    };
    // Where each lane holds all of k, a 16-bit sum takes the low half of a register of its own.
    let spread = sum.bytes() == 2 && slots == k;
    let (halves, words) = (e.vector_type(Scalar::U16, sum_slots), e.vector_type(Scalar::U32, sum_slots));
    let sums = e.vector_type(carrier(sum), sum_slots << u32::from(spread));
    let before = if spread { e.cast(Opcode::ZExt, e.bitcast(c, halves), words) } else { c };
    let (a, b, before) = (e.bitcast(a, factor), e.bitcast(b, factor), e.bitcast(before, sums));
    let [signed, clamps, high_half] = [true, false, false].map(|flag| e.constant(flag));
    let args = match sum {
        Element::I32 => vec![signed, a, signed, b, before, clamps],
        Element::F32 => vec![a, b, before],
        _ => vec![a, b, before, high_half],
    };
    let name = format!("llvm.amdgcn.wmma.{sum}.{m}x{n}x{k}.{types}.{}.{}", e.suffix(sums), e.suffix(factor));
    let after = e.call_convergent(&name, sums, &args);
    e.bitcast(if spread { e.cast(Opcode::Trunc, e.bitcast(after, words), halves) } else { after }, c.get_type())
}

pub(super) fn load_columns<'c>(e: &Emitter<'c>, quarter_row: Val<'c>) -> Val<'c> {
    let address = e.to_space(quarter_row, space::SHARED);
    let column = e.call_convergent("llvm.amdgcn.ds.read.tr16.b64.v4i16", e.vector_type(Scalar::U16, 4), &[address]);
    // As for any read of shared memory, a barrier lies between this and the direct loads of what it reads.
    column.as_instruction_value().inspect(|&call| e.scope_direct_loads(call, "noalias"));
    column
}

fn is_e5m2(element: Element) -> bool {
    matches!(element, Element::F8E5M2 | Element::F8E5M2Fnuz)
}

fn fp8_name(element: Element) -> &'static str {
    if is_e5m2(element) { "bf8" } else { "fp8" }
}
