//! Tests of the lowering to LLVM, on IR that is built by hand.
//!
//! With `BIPLANE_DUMP=DIR`, each kernel that gets as far as machine code is written there, for outside tools.

mod arithmetic;
mod code;
mod groups;
mod kernels;
mod matrices;
mod memory;
mod planes;
mod support;
