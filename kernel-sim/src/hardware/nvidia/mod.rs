//! NVIDIA's chips, after the PTX ISA.

pub(super) mod matrix;
pub(super) mod ptx;
pub(crate) mod tensor_map;
mod warp;
pub(crate) mod wgmma;
pub(super) mod wide;

use super::{Call, Intrinsic, PlaneInstruction, Register, Wait, axis, flushing, reciprocal_root};
use crate::sites::{Ordering, Scope, Space};

pub(super) const TRIPLE: &str = "nvptx64-nvidia-cuda";
pub(super) const DATA_LAYOUT: &str = "e-i64:64-i128:128";
pub(super) const KERNEL_CONVENTION: u32 = 71;
/// Without a cluster launch, a block is a cluster by itself.
pub(super) const SCOPES: &[(&str, Scope)] = &[
    ("singlethread", Scope::Thread),
    ("block", Scope::Block),
    ("cluster", Scope::Block),
    ("device", Scope::Device),
    ("", Scope::Device),
];

pub(super) fn intrinsic(capability: u32, call: &Call<'_>) -> Option<Intrinsic> {
    let parts: Vec<&str> = call.name.strip_prefix("llvm.nvvm.")?.split('.').collect();
    Some(match parts[..] {
        ["read", "ptx", "sreg", ref register @ ..] => special_register(register, call.block)?,
        [function, "approx", ref rest @ ..] => {
            Intrinsic::Approximation(approximation(function, rest.contains(&"ftz"))?)
        }
        ["isspacep", "local"] => Intrinsic::PointsInto(Space::Private),
        ["isspacep", "shared"] => Intrinsic::PointsInto(Space::Shared),
        ["membar", "cta"] => Intrinsic::Fence(Ordering::BOTH, Scope::Block),
        ["membar", "gl" | "sys"] => Intrinsic::Fence(Ordering::BOTH, Scope::Device),
        ["nanosleep"] => Intrinsic::Nothing,
        ["exit"] => Intrinsic::Exit,
        ["barrier", "cta", "sync", "aligned", "all"] | ["barrier", "cta", "sync", "all"]
            if call.constants == [Some(0)] =>
        {
            Intrinsic::Plane(PlaneInstruction::waiting(Wait::Barrier, true))
        }
        ["ldmatrix", "sync", "aligned", "m8n8", count, ref form @ ..] => {
            Intrinsic::Plane(matrix::load(capability, count, form)?)
        }
        _ => Intrinsic::Plane(warp::instruction(capability, &parts)?),
    })
}

fn special_register(name: &[&str], block: [u32; 3]) -> Option<Intrinsic> {
    /// The lanes below this one, itself, and those above, as chosen.
    extern "C" fn lanes<const BELOW: bool, const OWN: bool, const ABOVE: bool>(lane: u32, _: u32, _: u32) -> u32 {
        let own = 1_u32 << lane;
        (own - 1) * u32::from(BELOW) + own * u32::from(OWN) + (!(own - 1) - own) * u32::from(ABOVE)
    }
    Some(match *name {
        ["tid", along] => Intrinsic::Register(Register::Thread(axis(along)?)),
        ["ntid", along] => Intrinsic::Constant(block[axis(along)?]),
        ["ctaid", along] => Intrinsic::Register(Register::Block(axis(along)?)),
        ["nctaid", along] => Intrinsic::Register(Register::BlockCount(axis(along)?)),
        ["laneid"] => Intrinsic::Register(Register::Lane),
        ["warpsize"] => Intrinsic::Constant(32),
        ["lanemask", "lt"] => Intrinsic::OfLane(lanes::<true, false, false>),
        ["lanemask", "le"] => Intrinsic::OfLane(lanes::<true, true, false>),
        ["lanemask", "eq"] => Intrinsic::OfLane(lanes::<false, true, false>),
        ["lanemask", "ge"] => Intrinsic::OfLane(lanes::<false, true, true>),
        ["lanemask", "gt"] => Intrinsic::OfLane(lanes::<false, false, true>),
        _ => return None,
    })
}

fn approximation(function: &str, flushes: bool) -> Option<fn(f64) -> f64> {
    Some(match (function, flushes) {
        ("ex2", false) => f64::exp2,
        ("ex2", true) => |x| flushing(x, f64::exp2),
        ("lg2", false) => f64::log2,
        ("lg2", true) => |x| flushing(x, f64::log2),
        ("rcp", true) => |x| flushing(x, f64::recip),
        ("rsqrt", false) => reciprocal_root,
        ("rsqrt", true) => |x| flushing(x, reciprocal_root),
        ("sqrt", false) => f64::sqrt,
        ("sqrt", true) => |x| flushing(x, f64::sqrt),
        ("sin", false) => f64::sin,
        ("sin", true) => |x| flushing(x, f64::sin),
        ("cos", false) => f64::cos,
        ("cos", true) => |x| flushing(x, f64::cos),
        _ => return None,
    })
}
