//! Translates a prepared kernel into one LLVM function, instruction by instruction.

mod assembly;
mod control;
mod entry;
mod lines;
mod memory;
mod round;
mod survey;

use crate::{
    arithmetic::{self, Licence},
    convert::convert,
    emitter::{Emitter, Val},
    error::Error,
    plane::{self, Lanes},
    vendor::{Issue, Vendor},
};
use biplane_ir::{Inst, Kernel, Op, ParamKind, Prepared, Pure, Scalar, Scope, Value};
use inkwell::basic_block::BasicBlock;

/// Fills the emitter's module with the kernel.
pub(crate) fn kernel(e: &Emitter<'_>, vendor: &dyn Vendor, kernel: &Prepared, symbol: &str) {
    let survey = survey::Survey::of(kernel);
    let function = entry::declare(e, vendor, kernel, &survey, symbol);
    let lines = lines::Lines::new(e, function, kernel);
    let entry = e.current_block();
    let (values, lanes) = entry::read_leaves(e, vendor, kernel, function);
    let params = function.get_param_iter().zip(&kernel.params);
    let maps = params.filter(|(_, param)| param.kind == ParamKind::TensorMap).map(|(map, _)| map).collect();
    let mut lowering = Lowering { e, maps, vendor, kernel, survey, lines, entry, lanes, values, jumps: Vec::new() };
    lowering.body();
}

struct Lowering<'a, 'c> {
    e: &'a Emitter<'c>,
    vendor: &'a dyn Vendor,
    kernel: &'a Kernel,
    survey: survey::Survey,
    lines: lines::Lines<'c>,
    entry: BasicBlock<'c>,
    lanes: Lanes<'a, 'c>,
    maps: Vec<Val<'c>>,
    /// By [`Value::index`].
    values: Vec<Option<Val<'c>>>,
    /// For each construct that encloses the current instruction, outermost first.
    jumps: Vec<control::Jumps<'c>>,
}

impl<'c> Lowering<'_, 'c> {
    fn value(&self, value: Value) -> Val<'c> {
        self.values[value.index()].unwrap_or_else(|| {
            self.e.fail(Error::Malformed(format!("a use of {value} before its definition")));
            self.e.poison(self.e.ty(self.kernel.ty(value)))
        })
    }

    fn define(&mut self, values: &[Value], lowered: impl IntoIterator<Item = Val<'c>>) {
        for (value, lowered) in values.iter().zip(lowered) {
            self.values[value.index()] = Some(lowered);
        }
    }

    /// The type of a value that the verifier has found to be a scalar.
    fn scalar(&self, value: Option<&Value>) -> Scalar {
        value.and_then(|&value| self.kernel.ty(value).scalar()).unwrap_or(Scalar::Bool)
    }

    fn region(&mut self, region: &[Inst]) {
        for inst in region {
            self.lines.enter(self.e, self.kernel.location(inst.loc));
            let args: Vec<_> = inst.args.iter().map(|&arg| self.value(arg)).collect();
            self.instruction(inst, &args);
        }
    }

    fn instruction(&mut self, inst: &Inst, args: &[Val<'c>]) {
        let (e, vendor) = (self.e, self.vendor);
        let result = match inst.op {
            Op::Pure(op, wrap) => Some(self.pure(op, Licence { wrap, fast_math: self.kernel.fast_math }, inst, args)),
            Op::Local { bytes, align } => Some(self.local(bytes, align)),
            Op::Load { align } => Some(self.load(inst, args[0], align)),
            Op::Store { align } => return self.store(inst, [args[0], args[1]], align),
            Op::Atomic(op, ordering, scope) => self.atomic(inst, (op, ordering, scope), args),
            Op::Fence(ordering, scope) => return vendor.fence(e, ordering, scope),
            Op::Witness(scope) => {
                // The optimiser keeps an annotation in its place, and the code generators drop it.
                let (unnamed, of_block) = (e.poison(e.pointer_type(0)), e.constant(u32::from(scope > Scope::Plane)));
                e.call("llvm.annotation.i64.p0", args[0].get_type(), &[args[0], unnamed, unnamed, of_block]);
                None
            }
            Op::Assembly(ref assembly) => return self.user_assembly(inst, assembly, args),
            Op::Async(op) => {
                let results: Vec<_> = inst.results.iter().map(|&result| e.ty(self.kernel.ty(result))).collect();
                let results =
                    vendor.issue(e, &Issue { op, args, results: &results, kernel: self.kernel, maps: &self.maps });
                return self.define(&inst.results, results);
            }
            Op::Barrier => return vendor.barrier(e),
            Op::Plane(op) => {
                let all_active = self.kernel.constant(inst.args[0]) == Some(true.into());
                let (active, scalar) = ((!all_active).then_some(args[0]), self.scalar(inst.args.get(1)));
                plane::Operation { vendor, lanes: &self.lanes, active, scalar }.lower(op, &args[1..])
            }
            Op::Mma(instruction) => Some(vendor.multiply_accumulate(e, instruction, [args[0], args[1], args[2]])),
            Op::LoadMatrices { transposed } => {
                let Some(words) = vendor.load_matrices(e, args[0], inst.results.len() as u32, transposed) else {
                    return e.fail(Error::Malformed(format!("a load of matrices for {}", self.kernel.target)));
                };
                let ty = e.ty(self.kernel.ty(inst.results[0]));
                let parts: Vec<_> = words.into_iter().map(|word| self.settle(inst, e.bitcast(word, ty))).collect();
                return self.define(&inst.results, parts);
            }
            Op::If { label, ref then, ref otherwise } => return self.branch(inst, label, args[0], [then, otherwise]),
            Op::Block { label, ref body } => return self.block(inst, label, body),
            Op::Loop { label, ref params, ref body, .. } => return self.repeat(inst, label, params, args, body),
            Op::Break(label) => return self.jump_out(label, args),
            Op::Continue(label) => return self.jump_back(label, args),
            Op::Unreachable => e.built(e.builder.build_unreachable()).and(None),
            Op::LoadFragment(..)
            | Op::WholePlane
            | Op::AssumeUniform(_)
            | Op::Check(_)
            | Op::Print(_)
            | Op::IsSimulated
            | Op::PollFault
            | Op::GridBarrier => {
                return e.fail(Error::Malformed(format!("{:?}, which preparing a kernel removes", inst.op)));
            }
        };
        self.define(&inst.results, result);
    }

    fn pure(&self, op: Pure, licence: Licence, inst: &Inst, args: &[Val<'c>]) -> Val<'c> {
        let (e, scalar) = (self.e, self.scalar(inst.args.first()));
        let result = self.kernel.ty(inst.results[0]);
        match op {
            Pure::Unary(op) => arithmetic::unary(e, self.vendor, op, scalar, args[0], licence),
            Pure::Binary(op) => arithmetic::binary(e, op, scalar, [args[0], args[1]], licence),
            Pure::Compare(op) => arithmetic::compare(e, op, scalar, [args[0], args[1]]),
            Pure::MulAdd => licence.float(e, e.call_overloaded("llvm.fma", args)),
            Pure::Exact(op) => self.pure(op.plain(), Licence::default(), inst, args),
            Pure::Select => e.select(args[0], args[1], args[2]),
            Pure::Convert => {
                let to = self.scalar(inst.results.first());
                let widens_index = scalar.is_int() && to.is_int() && [scalar.bits(), to.bits()] == [32, 64];
                convert(e, if widens_index { self.detach(args[0]) } else { args[0] }, scalar, to)
            }
            Pure::Bitcast => e.bitcast(args[0], e.ty(result)),
            Pure::Offset { stride } => e.offset(args[0], args[1], stride, self.scalar(inst.args.get(1)).is_signed()),
            Pure::Vector => e.vector(e.ty(result), args),
            Pure::Extract(index) => e.extract(args[0], index.into()),
        }
    }
}
