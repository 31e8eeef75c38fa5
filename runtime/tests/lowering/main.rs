//! Tests of the lowering to LLVM, on IR that is built by hand.
//!
//! If `BIPLANE_DEVICE` names a card, the results of each kernel that it can run come from there.
//!
//! With `BIPLANE_DUMP=DIR`, each kernel that gets as far as machine code is written there, for outside tools.

mod arithmetic;
mod card;
mod code;
mod groups;
mod kernels;
mod matrices;
mod memory;
mod planes;
mod support;
