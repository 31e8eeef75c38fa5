//! What each chip can do. Other code asks these descriptions instead of naming a vendor.

mod amd;
mod element;
mod features;
mod group;
mod layout;
mod matrix;
mod mfma;
mod mma_sync;
mod nvidia;
pub(crate) mod swizzle;
mod typical;
mod wmma;

pub use amd::AmdFamily;
pub use element::Element;
pub use features::Feature;
pub use group::GroupInstruction;
pub use layout::Layout;
pub use matrix::{MatrixInstruction, Role};
pub use typical::TypicalCard;

use std::{fmt, hash};

/// A chip that kernels are compiled for.
pub struct Target {
    /// The vendor's name for it, which is also LLVM's: `sm_90a`, `gfx942`.
    pub name: &'static str,
    /// Its instruction set.
    pub isa: Isa,
    /// Lanes in a plane.
    pub plane_width: u32,
    /// The most threads in a block.
    pub max_block_threads: u32,
    /// The most threads in a block along x, y and z.
    pub max_block: [u32; 3],
    /// The most bytes of shared memory that a block can have.
    pub max_shared_bytes: u64,
    /// The most of them that a kernel can declare. A launch must ask for more.
    pub max_declared_shared_bytes: u64,
    /// The banks of shared memory, each 4 bytes wide.
    pub shared_banks: u32,
    /// Where the standard swizzle would leave conflicts in them.
    pub(crate) swizzles: &'static [swizzle::Swizzle],
    /// Padded rows are an odd multiple of so many 16-byte chunks apart: of two, where lanes that read a fragment's
    /// neighbouring chunks are served together.
    pub(crate) padding_chunks: u32,
    /// The most bytes of local memory that a thread can have.
    pub max_local_bytes: u64,
    /// The most bytes of arguments.
    pub max_argument_bytes: usize,
    /// Its native and virtual matrix instructions. Among those for the same types, the best is first.
    pub matrix_instructions: &'static [&'static MatrixInstruction],
    /// Whether it has the 8×8 forms of [`Op::LoadMatrices`](crate::Op::LoadMatrices).
    pub loads_matrices: bool,
    /// Whether it has the 4×16 form.
    pub loads_columns: bool,
}

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// NVIDIA's PTX.
    Ptx {
        /// The compute capability, as `10 * major + minor`.
        capability: u32,
        /// Whether later chips run this PTX too.
        portable: bool,
    },
    /// AMD's machine code.
    AmdGpu(AmdFamily),
}

impl Target {
    /// Every target that is not just [like another](Self::like).
    pub fn all() -> impl Iterator<Item = &'static Self> {
        nvidia::TARGETS.iter().chain(&amd::TARGETS)
    }

    /// [Those](Self::all), and then the chips that are like them.
    pub fn supported() -> impl Iterator<Item = &'static Self> {
        Self::all().chain(amd::KIN.iter().map(|(chip, _)| chip))
    }

    /// The name of the one among [`all`](Self::all) that has this description: `gfx1100` for `gfx1101` and for itself.
    /// The two do not run each other's code.
    pub fn like(&self) -> &'static str {
        amd::KIN.iter().find(|(chip, _)| chip == self).map_or(self.name, |&(_, name)| name)
    }

    /// Whether it is only made as the graphics of a processor.
    pub fn is_integrated(&self) -> bool {
        amd::INTEGRATED.contains(&self.name)
    }

    /// The target with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::supported().find(|target| target.name == name)
    }

    /// The newest PTX target that runs on a card of this compute capability (`10 * major + minor`).
    ///
    /// The later chips of sm_100a's family, such as 10.3, get that target. 10.1 is of another family.
    pub fn for_capability(card: u32) -> Option<&'static Self> {
        let card = if matches!(card, 102..110) { 100 } else { card };
        nvidia::TARGETS.iter().rfind(|target| {
            matches!(target.isa, Isa::Ptx { capability, portable } if capability == card || portable && capability < card)
        })
    }

    /// The greatest alignment that an allocation of shared memory can have.
    pub fn max_shared_align(&self) -> u64 {
        match self.isa {
            // From 9.0 on, a block's own memory starts at 1024, whatever it asks for. Older chips' PTX runs there too.
            Isa::Ptx { .. } => 1024,
            Isa::AmdGpu(_) => self.max_shared_bytes,
        }
    }

    /// The most blocks of this size along x, y and z.
    #[inline]
    pub fn max_blocks(&self, block: [u32; 3]) -> [u32; 3] {
        let limits = [i32::MAX as u32, u16::MAX.into(), u16::MAX.into()];
        match self.isa {
            Isa::Ptx { .. } => limits,
            // A dispatch counts the threads along each axis in 32 bits.
            Isa::AmdGpu(_) => [0, 1, 2].map(|axis| limits[axis].min(u32::MAX / block[axis].max(1))),
        }
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Target {}

impl hash::Hash for Target {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
