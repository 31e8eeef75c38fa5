//! The cards that a recipe lists kernels for.

use super::refusal;
use crate::{Properties, Result, bundle::format, error::targets};
use biplane_ir::target::{Target, TypicalCard};

/// What operations choose their kernels by. Each field is as in a device's [`Properties`].
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub struct Card {
    /// Its chip.
    pub target: &'static Target,
    /// Tuned configurations are found by this.
    pub model: String,
    /// Its multiprocessors, or compute units.
    pub processors: u32,
    /// The threads that each holds at once.
    pub threads_per_processor: u32,
    /// The size of its memory.
    pub memory_bytes: u64,
    /// The size of its second-level cache.
    pub cache_bytes: u64,
}

impl Card {
    /// A common card of the target with this name, or of the one that it is [like](Target::like).
    pub fn typical(name: &str) -> Result<Self> {
        let unknown = || refusal(format_args!("`{name}` is no target; there are {}", targets(|_| true)));
        let (target, model) = (Target::named(name).ok_or_else(unknown)?, format!("a typical {name}"));
        let TypicalCard { processors, threads_per_processor, memory_bytes, cache_bytes, .. } = target.typical_card();
        Ok(Self { target, model, processors, threads_per_processor, memory_bytes, cache_bytes })
    }

    pub(super) fn stored(&self) -> format::Card {
        let Self { processors, threads_per_processor, memory_bytes, cache_bytes, .. } = *self;
        format::Card { model: self.model.clone(), processors, threads_per_processor, memory_bytes, cache_bytes }
    }
}

impl From<&Properties> for Card {
    fn from(device: &Properties) -> Self {
        let Properties { target, processors, threads_per_processor, memory_bytes, cache_bytes, .. } = *device;
        Self { target, model: device.model.clone(), processors, threads_per_processor, memory_bytes, cache_bytes }
    }
}
