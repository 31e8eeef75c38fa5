//! Does 64-bit integer arithmetic in 32 bits wherever the result is the same. A card's registers have 32.

use super::rewrite::{Rewriter, rewrite};
use crate::{Binary, Inst, Kernel, Label, Op, Pure, Scalar, Type, Value, Values, analysis::Knowledge};
use rustc_hash::FxHashMap;

pub(super) fn narrow(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "narrow");
    let (knowledge, mut narrower) = (Knowledge::new(&kernel), Narrower::default());
    rewrite(kernel, knowledge, &mut |rewriter, inst| narrower.inst(rewriter, inst))
}

#[derive(Default)]
struct Narrower {
    /// Each construct's new results and parameters.
    receivers: FxHashMap<Label, [Values; 2]>,
}

impl Narrower {
    fn inst(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
        if let Some(label) = inst.op.label() {
            return self.construct(rewriter, inst, label);
        }
        if let Some(receivers) = inst.op.jump_target().and_then(|label| self.receivers.get(&label)) {
            let args = pass(rewriter, &inst.args, &receivers[usize::from(matches!(inst.op, Op::Continue(_)))]);
            rewriter.b.emit(inst.op.clone(), &args, &[]);
            return;
        }
        match inst.op {
            Op::Pure(op, _) if let Some(value) = narrowed(rewriter, op, inst) => {
                rewriter.replace(&inst.results, &[value])
            }
            _ => rewriter.put(inst, inst.op.clone()),
        }
    }

    fn construct(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst, label: Label) {
        let [results, params] = [&inst.results[..], inst.op.params()].map(|values| {
            let narrow = |&value: &Value| {
                let fits = is_wide(rewriter.b.kernel.ty(value))
                    && rewriter.tracker.bounds_at_definition(value).fits(Scalar::U32);
                if fits { rewriter.b.fresh(Scalar::U32.into()) } else { value }
            };
            values.iter().map(narrow).collect::<Values>()
        });
        let args = if params.is_empty() { rewriter.args(inst) } else { pass(rewriter, &inst.args, &params) };
        self.receivers.insert(label, [results.clone(), params.clone()]);
        let mut op = inst.op.map_regions(|position, region| {
            rewriter.inside(inst, position, |rewriter| {
                receive(rewriter, inst.op.params(), &params);
                rewriter.each(region, &mut |rewriter, inner| self.inst(rewriter, inner));
            })
        });
        if let Op::Loop { params: old, .. } = &mut op {
            *old = params;
        }
        rewriter.b.push(Inst { op, args, results: results.clone(), loc: inst.loc });
        receive(rewriter, &inst.results, &results);
    }
}

fn is_wide(ty: Type) -> bool {
    matches!(ty, Type::Scalar(Scalar::U64 | Scalar::I64))
}

/// `value` as the type of `like`.
fn convert_like(rewriter: &mut Rewriter<Knowledge>, value: Value, like: Value) -> Value {
    rewriter.b.kernel.ty(like).scalar().map_or(value, |scalar| rewriter.b.convert(value, scalar))
}

fn pass(rewriter: &mut Rewriter<Knowledge>, old: &[Value], receivers: &[Value]) -> Values {
    old.iter().zip(receivers).map(|(&arg, &receiver)| convert_like(rewriter, rewriter.get(arg), receiver)).collect()
}

fn receive(rewriter: &mut Rewriter<Knowledge>, old: &[Value], new: &[Value]) {
    let widened: Values = old.iter().zip(new).map(|(&old, &new)| convert_like(rewriter, new, old)).collect();
    rewriter.replace(old, &widened);
}

fn narrowed(rewriter: &mut Rewriter<Knowledge>, op: Pure, inst: &Inst) -> Option<Value> {
    use Binary::*;
    let (result, kernel) = (inst.results[0], &rewriter.b.kernel);
    let fits = |value: &Value| is_wide(kernel.ty(*value)) && rewriter.tracker.bounds(*value).fits(Scalar::U32);
    let is_count = |value: Value| (0..32).contains(&rewriter.tracker.bounds(value).hi) && fits(&value);
    let exact = match op {
        // The low bits of these depend on the operands' low bits alone.
        Pure::Binary(Add | Sub | Mul | And | Or | Xor) | Pure::Select => fits(&result),
        Pure::Binary(Shl) => fits(&result) && is_count(inst.args[1]),
        Pure::Binary(Shr) => fits(&inst.args[0]) && is_count(inst.args[1]),
        Pure::Binary(Div | Rem | Min | Max | SaturatingSub) => inst.args.iter().all(fits) && fits(&result),
        Pure::Compare(_) | Pure::Convert => inst.args.iter().all(fits),
        _ => false,
    };
    if !exact {
        return None;
    }
    let ty = kernel.ty(result);
    let mut args = rewriter.args(inst);
    for arg in &mut args {
        if is_wide(rewriter.b.kernel.ty(*arg)) {
            *arg = rewriter.b.convert(*arg, Scalar::U32);
        }
    }
    let value = rewriter.b.pure(op, &args, if is_wide(ty) { Scalar::U32.into() } else { ty });
    Some(convert_like(rewriter, value, result))
}
