//! Inline assembly, and asking what a kernel is compiled for.
//!
//! ```
//! use biplane::{asm::{self, Isa}, prelude::*};
//!
//! #[device]
//! fn high_half(a: u32, b: u32) -> u32 {
//!     if asm::is_simulated() {
//!         return ((u64::from(a) * u64::from(b)) >> 32) as u32;
//!     }
//!     // SAFETY: each writes its result and nothing else.
//!     unsafe {
//!         match asm::isa() {
//!             Isa::Ptx => asm::ptx_pure("mul.hi.u32 {0}, {1}, {2};", (a, b)),
//!             Isa::AmdGpu => asm::amdgpu_pure("v_mul_hi_u32 {0}, {1}, {2}", (a, b)),
//!         }
//!     }
//! }
//! ```
//!
//! The text is a string literal. `{0}`, `{1}` and so on are registers: first those of the results, then those of the
//! inputs. `{{` and `}}` are braces, and all else goes to the assembler as it is. No result shares an input's register.

use crate::{bf16, device, f16, intrinsic::only_in_kernels};
use biplane_front::{Flow, Intrinsic};
use biplane_ir::{
    Assembly, Op, Value,
    target::{self, Target},
};

/// An instruction set.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// NVIDIA's.
    Ptx,
    /// AMD's.
    AmdGpu,
}

/// The instruction set that the kernel is compiled for. It is a constant, so a test of it costs nothing.
#[device(lower = |call| Ok(vec![constant(call, |target| u32::from(!is_ptx(target)))]))]
pub fn isa() -> Isa {
    only_in_kernels("asm::isa")
}

/// Whether the kernel is compiled for the target of this name, such as `"sm_90a"` or `"gfx942"`. It is a constant.
#[device(lower = compare_target)]
pub fn is_target(_name: &'static str) -> bool {
    only_in_kernels("asm::is_target")
}

/// Whether the simulator runs the kernel. It is a constant.
///
/// The simulator refuses assembly that it does not model, so this chooses a portable fallback.
#[device(lower = |call| Ok(vec![call.builder().is_simulated()]))]
pub fn is_simulated() -> bool {
    only_in_kernels("asm::is_simulated")
}

/// Runs PTX, which may read and write memory. It stays in order with the accesses round it.
///
/// # Safety
///
/// It must change no register but its results, end at its last line, and touch only memory that safe code here could.
#[device(lower = |call| emit(call, true, false))]
pub unsafe fn ptx<R: Results, I: Inputs>(_text: &'static str, _inputs: I) -> R {
    only_in_kernels("asm::ptx")
}

/// Runs PTX that only computes, and that so may be moved, merged or removed.
///
/// # Safety
///
/// As for [`ptx`], and its results must depend on its own lane's inputs alone.
#[device(lower = |call| emit(call, true, true))]
pub unsafe fn ptx_pure<R: Results, I: Inputs>(_text: &'static str, _inputs: I) -> R {
    only_in_kernels("asm::ptx_pure")
}

/// Runs AMD's instructions on vector registers. They may read and write memory, and stay in order with the accesses
/// round them.
///
/// # Safety
///
/// As for [`ptx`], except that it may change `vcc` and `scc`. It must itself wait for its loads, and leave the gaps
/// that the chip needs between instructions.
#[device(lower = |call| emit(call, false, false))]
pub unsafe fn amdgpu<R: Results, I: Inputs>(_text: &'static str, _inputs: I) -> R {
    only_in_kernels("asm::amdgpu")
}

/// Runs AMD's instructions that only compute, and that so may be moved, merged or removed.
///
/// # Safety
///
/// As for [`amdgpu`], and its results must depend on its own lane's inputs alone.
#[device(lower = |call| emit(call, false, true))]
pub unsafe fn amdgpu_pure<R: Results, I: Inputs>(_text: &'static str, _inputs: I) -> R {
    only_in_kernels("asm::amdgpu_pure")
}

/// What assembly can give: numbers of 16, 32 or 64 bits, and tuples and arrays of them.
#[diagnostic::on_unimplemented(
    message = "assembly cannot give `{Self}`",
    note = "its results are numbers of 16, 32 or 64 bits, alone or in tuples and arrays"
)]
pub trait Results {}

/// What assembly can take: the same, and references, each as a generic address of 64 bits.
#[diagnostic::on_unimplemented(
    message = "assembly cannot take `{Self}`",
    note = "its inputs are numbers of 16, 32 or 64 bits and references to sized types, alone or in tuples and arrays"
)]
pub trait Inputs {}

macro_rules! operands {
    ($($number:ty)*; $(($($member:ident)*))*) => {
        $(#[diagnostic::do_not_recommend] impl Results for $number {})*
        $(#[diagnostic::do_not_recommend] impl Inputs for $number {})*
        $(#[diagnostic::do_not_recommend] impl<$($member: Results),*> Results for ($($member,)*) {})*
        $(#[diagnostic::do_not_recommend] impl<$($member: Inputs),*> Inputs for ($($member,)*) {})*
    };
}

operands!(i16 i32 i64 isize u16 u32 u64 usize f16 bf16 f32 f64; () (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F));

impl<T: Results, const N: usize> Results for [T; N] {}
impl<T: Inputs, const N: usize> Inputs for [T; N] {}
impl<T> Inputs for &T {}
impl<T> Inputs for &mut T {}

fn is_ptx(target: &Target) -> bool {
    matches!(target.isa, target::Isa::Ptx { .. })
}

fn constant<T: Into<biplane_ir::Constant>>(call: &mut Intrinsic<'_>, of: impl FnOnce(&Target) -> T) -> Value {
    let answer = of(call.builder().kernel().target);
    call.builder().constant(answer)
}

fn compare_target(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let name = call.text(0)?;
    if Target::named(name).is_none() {
        let names: Vec<_> = Target::supported().map(|target| target.name).collect();
        return call.refuse(format!("there is no target `{name}`. They are {}", names.join(", ")));
    }
    Ok(vec![constant(call, |target| target.name == name)])
}

fn emit(call: &mut Intrinsic<'_>, is_ptx: bool, pure: bool) -> Flow<Vec<Value>> {
    let (inputs, results) = (call.arg(1), call.result_types());
    let assembly = Assembly::parse(call.text(0)?, results.len() + inputs.len(), is_ptx, pure);
    let assembly = assembly.or_else(|problem| call.refuse(problem))?;
    Ok(call.builder().emit(Op::Assembly(assembly), &inputs, &results).into_vec())
}
