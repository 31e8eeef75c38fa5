//! A pool of LLVM's target machines. One that has compiled before has its tables built, which saves milliseconds.

use crate::{
    error::{Error, Result},
    vendor,
};
use biplane_ir::target::Target;
use inkwell::{
    OptimizationLevel,
    module::Module,
    targets::{self, CodeModel, RelocMode, TargetMachine, TargetTriple},
};
use std::{
    mem::ManuallyDrop,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// With the features that it was made for.
struct Idle(&'static Target, TargetMachine, String);

// SAFETY: a target machine belongs to no thread or context, and the pool lends it to one thread at a time.
unsafe impl Send for Idle {}

fn pool() -> MutexGuard<'static, Vec<Idle>> {
    static POOL: Mutex<Vec<Idle>> = Mutex::new(Vec::new());
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A target machine on loan from the pool.
pub(crate) struct Machine(ManuallyDrop<Idle>);

impl Machine {
    /// LLVM must be loaded.
    pub fn take(target: &'static Target) -> Result<Self> {
        Self::with_features(target, vendor::of(target).features(&|_| false))
    }

    /// One that has all the features that a module's calls need.
    pub fn for_module(target: &'static Target, module: &Module<'_>) -> Result<Self> {
        let calls = |part: &str| {
            let mut declared = module.get_functions().filter(|function| function.count_basic_blocks() == 0);
            declared.any(|function| function.get_name().to_string_lossy().contains(part))
                || module.get_global_metadata_size(part) > 0
        };
        Self::with_features(target, vendor::of(target).features(&calls))
    }

    fn with_features(target: &'static Target, features: String) -> Result<Self> {
        let idle = {
            let mut pool = pool();
            pool.iter()
                .position(|idle| idle.0 == target && idle.2 == features)
                .map(|position| pool.swap_remove(position))
        };
        Ok(Self(ManuallyDrop::new(idle.map_or_else(|| create(target, features), Ok)?)))
    }
}

fn create(target: &'static Target, features: String) -> Result<Idle> {
    const STEP: &str = "set up the target";
    let vendor = vendor::of(target);
    let triple = TargetTriple::create(vendor.triple());
    let back_end =
        targets::Target::from_triple(&triple).map_err(|message| Error::llvm(STEP, message.to_string_lossy()))?;
    let level = OptimizationLevel::Default;
    let machine =
        back_end.create_target_machine(&triple, target.name, &features, level, RelocMode::PIC, CodeModel::Default);
    let machine = machine.ok_or_else(|| Error::llvm(STEP, target))?;
    machine.set_asm_verbosity(vendor.comments_assembly());
    Ok(Idle(target, machine, features))
}

impl std::ops::Deref for Machine {
    type Target = TargetMachine;

    fn deref(&self) -> &TargetMachine {
        &self.0.1
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        pool().push(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}
