//! Refuses barriers and matrix instructions that not all threads are sure to reach, and picks the cheaper form of
//! plane operations where uniformity allows.

use super::rewrite::Rewriter;
use crate::{
    Binary, Builder, Error, Inst, Kernel, Label, Op, PlaneOp, Scope, Shuffle, Value,
    analysis::{Level, Uniformities},
};

pub(super) fn check_convergence(kernel: &Kernel) -> Result<(), Error> {
    crate::span!(TRACE, "convergence");
    check_region(kernel, &Uniformities::new(kernel), Label::KERNEL, &kernel.body)
}

fn check_region(kernel: &Kernel, uniformities: &Uniformities, label: Label, region: &[Inst]) -> Result<(), Error> {
    let (threads, width) = (kernel.geometry.threads(), kernel.target.plane_width);
    for (inst, control) in uniformities.controls(label, region) {
        if let Some(label) = inst.op.label() {
            inst.op.regions().try_for_each(|inner| check_region(kernel, uniformities, label, inner))?;
        }
        let (operation, scope) = match inst.op {
            Op::Barrier => ("barrier", Scope::Block),
            Op::GridBarrier => ("barrier", Scope::Device),
            Op::Mma(_) | Op::LoadMatrices { .. } => ("matrix instruction", Scope::Plane),
            Op::WholePlane => ("exchange of a fragment's elements", Scope::Plane),
            Op::LoadFragment(..) => ("fragment load", Scope::Plane),
            Op::Async(op) if let Some(demand) = op.convergence() => demand,
            _ => continue,
        };
        let at = kernel.location(inst.loc).clone();
        if scope == Scope::Plane && !kernel.geometry.planes_are_full(kernel.target) {
            return Err(Error::ShortPlane { at, threads, width });
        }
        let needed = match scope {
            Scope::Device => Level::Grid,
            Scope::Block if threads > width => Level::Block,
            _ => Level::Plane,
        };
        if control.level > needed {
            let condition = kernel.location(control.cause.unwrap_or(inst.loc)).clone();
            return Err(Error::DivergentControl { operation, scope, at, condition });
        }
        if matches!(inst.op, Op::LoadFragment(..))
            && inst.args.iter().any(|&arg| uniformities.value(arg) == Level::Varying)
        {
            return Err(Error::VaryingFragmentAddress { at });
        }
    }
    Ok(())
}

/// Drops votes and shuffles of what is already uniform, and makes claims of uniformity true within each plane.
pub(super) fn use_uniformity(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "convergence");
    let uniformities = Uniformities::new(&kernel);
    let (mut rewriter, body) = Rewriter::start(kernel, ());
    rewrite_region(&mut rewriter, &uniformities, Label::KERNEL, &body);
    rewriter.b.finish()
}

fn rewrite_region(rewriter: &mut Rewriter, uniformities: &Uniformities, label: Label, region: &[Inst]) {
    for (inst, control) in uniformities.controls(label, region) {
        rewriter.b.set_loc(inst.loc);
        let level = |arg: usize| uniformities.value(inst.args[arg]);
        match inst.op {
            Op::AssumeUniform(scope) => {
                let across_planes = scope > Scope::Plane && control.level <= Level::Block && level(0) > Level::Block;
                let value = rewriter.get(inst.args[0]);
                let value = claim(&mut rewriter.b, value, level(0) == Level::Varying, across_planes);
                rewriter.replace(&inst.results, &[value]);
            }
            Op::Plane(PlaneOp::Any | PlaneOp::First | PlaneOp::Shuffle(_)) if level(1) < Level::Varying => {
                rewriter.replace(&inst.results, &[rewriter.get(inst.args[1])]);
            }
            Op::Plane(PlaneOp::Shuffle(Shuffle::Index | Shuffle::Broadcast)) => {
                let shuffle = if level(2) < Level::Varying { Shuffle::Broadcast } else { Shuffle::Index };
                rewriter.put(inst, Op::Plane(PlaneOp::Shuffle(shuffle)));
            }
            ref op => {
                let label = op.label().unwrap_or(label);
                let op = op.map_regions(|_, inner| {
                    rewriter.region(|rewriter| rewrite_region(rewriter, uniformities, label, inner))
                });
                rewriter.put(inst, op);
            }
        }
    }
}

/// Gives the first lane's value, and leaves witnesses of what is not proved.
fn claim(b: &mut Builder, value: Value, within_plane: bool, across_planes: bool) -> Value {
    let first = if within_plane { b.plane(PlaneOp::First, &[value]).unwrap_or(value) } else { value };
    for (own, first) in b.words(value).into_iter().zip(b.words(first)) {
        if within_plane {
            let difference = b.binary(Binary::Xor, own, first);
            b.emit(Op::Witness(Scope::Plane), &[difference], &[]);
        }
        if across_planes {
            b.emit(Op::Witness(Scope::Block), &[own], &[]);
        }
    }
    first
}
