//! What tells kernels apart from one program to the next.
//!
//! Names, types and addresses cannot: two closures or two versions of a function may share any of them. So a kernel is
//! known by what it does, as the hash of the IR that the front end gives it when nothing is known of the arguments.

use super::{Form, Variant};
use crate::Result;
use biplane_ir::{Geometry, Kernel, Specialization};
use std::hash::{Hash, Hasher};
use xxhash_rust::xxh3::xxh3_128;

/// A hash of 128 bits that is the same in every process.
pub(crate) fn digest(value: impl Hash) -> u128 {
    /// Gathering the many small pieces is quicker than hashing each.
    struct Pieces(Vec<u8>);
    impl Hasher for Pieces {
        #[inline]
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            xxh3_128(&self.0) as u64
        }
    }
    let mut pieces = Pieces(Vec::new());
    value.hash(&mut pieces);
    xxh3_128(&pieces.0)
}

impl Variant {
    /// What holds of every launch with this target and block size.
    pub(crate) fn general(&self) -> Specialization {
        let (target, block) = (self.target, self.shape.block);
        Specialization { target, geometry: Geometry { block, max_blocks: target.max_blocks(block) }, facts: Vec::new() }
    }

    /// A hash of what is known of the kernel without building it. Two programs' calls of one kernel have the same.
    pub(crate) fn outline(&self) -> u128 {
        /// A greater word may be the address of a closure's code, which differs between programs.
        const NO_ADDRESS: u64 = 1 << 16;
        let words = Vec::from_iter(self.comptime.iter().map(|&word| word.min(NO_ADDRESS)));
        digest((self.name, self.target, self.shape.block, words))
    }

    /// The kernel's fingerprint, and whatever else is wanted of its general IR.
    pub(crate) fn identify<T: Send>(&self, inspect: impl FnOnce(&Kernel) -> T + Send) -> Result<(u128, T)> {
        self.on_compiler_thread(|| {
            let kernel = self.built(&self.general(), Form::Object)?.without_folders();
            Ok((digest(&kernel), inspect(&kernel)))
        })
    }
}
