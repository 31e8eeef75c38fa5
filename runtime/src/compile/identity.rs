//! What tells kernels apart from one program to the next.
//!
//! Names, types and addresses cannot: two closures or two versions of a function may share any of them. So a kernel is
//! known by what it does, as the hash of the IR that the front end gives it when nothing is known of the arguments.

use super::{Form, Variant};
use crate::Result;
use biplane_ir::{Geometry, Kernel, Specialization};
use std::fmt::{self, Write};
use xxhash_rust::xxh3::Xxh3Default;

/// A hash of some text, which need never be held whole.
pub(crate) fn digest(text: fmt::Arguments<'_>) -> u128 {
    struct Sink(Xxh3Default);
    impl Write for Sink {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.update(text.as_bytes());
            Ok(())
        }
    }
    let mut sink = Sink(Xxh3Default::new());
    // The sink never fails.
    let _ = sink.write_fmt(text);
    sink.0.digest128()
}

impl Variant {
    /// What holds of every launch with this target and block size.
    pub(crate) fn general(&self) -> Specialization {
        let (target, block) = (self.target, self.shape.block);
        Specialization { target, geometry: Geometry { block, max_blocks: target.max_blocks(block) }, facts: Vec::new() }
    }

    /// The kernel's fingerprint, and whatever else is wanted of its general IR.
    pub(crate) fn identify<T: Send>(&self, inspect: impl FnOnce(&Kernel) -> T + Send) -> Result<(u128, T)> {
        self.on_compiler_thread(|| {
            let kernel = self.built(&self.general(), Form::Object)?.without_folders();
            Ok((digest(format_args!("{kernel:?}")), inspect(&kernel)))
        })
    }
}
