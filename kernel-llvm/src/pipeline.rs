//! The passes that optimise a kernel: those of `default<O3>` that matter to one function with no calls.

use crate::{
    emitter::space,
    error::{Error, Result},
    strides,
    vendor::Vendor,
};
use biplane_ir::{Kernel, Op, Source, Type, contains};
use inkwell::{
    llvm_sys::core,
    module::{Linkage, Module},
    passes::PassBuilderOptions,
    targets::{TargetData, TargetMachine},
    values::AsValueRef,
};

const COMBINE: &str = "instcombine<no-verify-fixpoint>";

/// Unrolls loops of constant length, and turns local arrays into registers.
const UNROLL: &[&str] = &[
    "sroa",
    "infer-address-spaces",
    "simplifycfg",
    "early-cse<memssa>",
    "loop-mssa(loop-rotate,licm)",
    // `indvars` widens no counter here, because both vendors say that 64-bit addition costs more.
    "loop(indvars,loop-deletion,loop-unroll-full)",
    "sroa",
    "infer-address-spaces",
    "simplifycfg",
];

const SIMPLIFY: &[&str] = &[
    "early-cse",
    "correlated-propagation",
    // Before any `instcombine`, which would fold `(i ^ 5) * 4 + 1` into one `xor`, and hide that accesses are neighbours.
    "separate-const-offset-from-gep",
    // Its search for loads, like `dse`, is quadratic in unrolled code. `early-cse` finds nearly as much.
    "gvn<no-memdep>",
    COMBINE,
    "simplifycfg",
    "early-cse<memssa>",
    "loop-mssa(licm,simple-loop-unswitch<nontrivial>)",
    "loop-unroll<O3>",
    "sroa",
    "simplifycfg",
    COMBINE,
    "adce",
    "infer-alignment",
];

/// Last, so that the simulator sees the accesses that the card makes.
const WIDEN: &str = "function(load-store-vectorizer)";

/// Passes and their options get renamed. An LLVM later than this that refuses the list runs [`STANDARD`] instead.
const NEWEST_TESTED: u32 = 23;
const STANDARD: &str = "function(sroa,infer-address-spaces),default<O3>,function(infer-address-spaces)";

/// Whether a loop may carry an unspecified pointer, as that of a `None`. Where no round gives it an address, LLVM 22's
/// `infer-address-spaces` crashes on the phis, which `sccp` removes.
fn carries_no_address(kernel: &Kernel) -> bool {
    let is_none = |value| kernel.ty(value) == Type::Pointer && kernel.source(value) == Source::Unspecified;
    contains(&kernel.body, &|inst| {
        matches!(inst.op, Op::Loop { .. } | Op::Store { .. }) && inst.args.iter().copied().any(is_none)
    })
}

pub(crate) fn optimize(
    module: &Module<'_>,
    machine: &TargetMachine,
    vendor: &dyn Vendor,
    kernel: &Kernel,
) -> Result<()> {
    biplane_ir::span!(DEBUG, "optimise");
    let mut passes = [UNROLL, SIMPLIFY, vendor.function_passes()].concat().join(",");
    if carries_no_address(kernel) {
        passes = passes.replace("infer-address-spaces", "sccp,infer-address-spaces");
    }
    let last = [&[WIDEN, "globaldce"], vendor.module_passes()].concat().join(",");
    let major = crate::load()?.version().major;
    without_speculation(module, || {
        with_narrow_registers(module, || run(module, machine, &format!("function({passes})"), major))?;
        strides::unify(module);
        run(module, machine, &last, major)
    })
}

/// Both vendors' data layouts call 64-bit integers native, which no card's are. LLVM then widens the 32-bit arithmetic
/// between two wide values, and later cannot tell that a product of such results has narrow operands.
fn with_narrow_registers<T>(module: &Module<'_>, passes: impl FnOnce() -> T) -> T {
    let set = |layout: &str| module.set_data_layout(&TargetData::create(layout).get_data_layout());
    let layout = module.get_data_layout().as_str().to_string_lossy().into_owned();
    let narrow =
        layout.split('-').map(|part| part.strip_suffix(":64").filter(|_| part.starts_with('n')).unwrap_or(part));
    set(&narrow.collect::<Vec<_>>().join("-"));
    let outcome = passes();
    set(&layout);
    outcome
}

/// LLVM reads a shared word ahead of its condition where that cannot trap, and the simulator could not tell such a
/// read from a race. A weak declaration may be missing, so LLVM makes no such read of one.
fn without_speculation<T>(module: &Module<'_>, passes: impl FnOnce() -> T) -> T {
    let shared = || {
        let variables = module.get_globals();
        variables.filter(|variable| variable.as_pointer_value().get_type().get_address_space() == space::SHARED.into())
    };
    for variable in shared() {
        // SAFETY: it is a global variable, and null takes its initialiser away.
        unsafe { core::LLVMSetInitializer(variable.as_value_ref(), std::ptr::null_mut()) };
        variable.set_linkage(Linkage::ExternalWeak);
    }
    let outcome = passes();
    for variable in shared() {
        let ty = variable.get_value_type().into_array_type();
        // The array of no size is the launch's.
        if ty.is_empty() {
            variable.set_linkage(Linkage::External);
        } else {
            variable.set_initializer(&ty.get_undef());
            variable.set_linkage(Linkage::Internal);
        }
    }
    outcome
}

fn run(module: &Module<'_>, machine: &TargetMachine, passes: &str, major: u32) -> Result<()> {
    let run = |passes| module.run_passes(passes, machine, PassBuilderOptions::create());
    // LLVM runs nothing unless it understands the whole list.
    let outcome = run(passes).or_else(|message| if major > NEWEST_TESTED { run(STANDARD) } else { Err(message) });
    outcome.map_err(|message| Error::llvm("optimise the kernel", message.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{context::Context, machine::Machine};
    use biplane_ir::target::Target;

    #[test]
    fn only_a_later_llvm_may_lack_a_pass() {
        let context = Context::new().unwrap();
        let (module, machine) =
            (context.llvm.create_module(""), Machine::take(Target::named("sm_80").unwrap()).unwrap());
        assert!(run(&module, &machine, "renamed", NEWEST_TESTED).unwrap_err().to_string().contains("renamed"));
        run(&module, &machine, "renamed", NEWEST_TESTED + 1).unwrap();
    }
}
