//! The cards that a recipe lists kernels for.

use super::refusal;
use crate::{Properties, Result, bundle::format, error::targets};
use biplane_ir::target::Target;

/// For each target, a common card: its processors as its driver counts them, their threads, and its GiB and cache MiB.
///
/// They are what drivers report, or else from ROCm's table of GPU specifications. On RDNA a processor is two compute
/// units, and of a card with several dies HIP reports one die's cache.
const TYPICAL: [(&str, [u32; 4]); 14] = [
    ("sm_75", [40, 1024, 15, 4]),       // T4
    ("sm_80", [108, 2048, 80, 40]),     // A100
    ("sm_86", [82, 1536, 24, 6]),       // RTX 3090
    ("sm_89", [128, 1536, 24, 72]),     // RTX 4090
    ("sm_90a", [132, 2048, 80, 50]),    // H100 SXM
    ("sm_100a", [148, 2048, 178, 126]), // B200
    ("sm_120", [170, 1536, 31, 96]),    // RTX 5090
    ("gfx90a", [110, 2048, 64, 8]),     // Half an MI250X
    ("gfx942", [304, 2048, 192, 4]),    // MI300X
    ("gfx950", [256, 2048, 288, 4]),    // MI355X
    ("gfx1030", [40, 2048, 16, 4]),     // RX 6900 XT
    ("gfx1100", [48, 2048, 24, 6]),     // RX 7900 XTX
    ("gfx1151", [20, 2048, 64, 2]),     // Radeon 8060S
    ("gfx1201", [32, 2048, 16, 8]),     // RX 9070 XT
];

/// What operations choose their kernels by. Each field is as in a device's [`Properties`].
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Card {
    pub target: &'static Target,
    /// Tuned configurations are found by this.
    pub model: String,
    pub processors: u32,
    pub threads_per_processor: u32,
    pub memory_bytes: u64,
    pub cache_bytes: u64,
}

impl Card {
    /// A common card of the target with this name, or of the one that it is [like](Target::like).
    pub fn typical(name: &str) -> Result<Self> {
        let known = Target::named(name)
            .and_then(|target| Some((target, TYPICAL.iter().find(|(own, _)| *own == target.like())?)));
        let (target, &(_, [processors, threads_per_processor, memory, cache])) =
            known.ok_or_else(|| refusal(format_args!("`{name}` is no target; there are {}", targets(|_| true))))?;
        let (model, memory_bytes, cache_bytes) =
            (format!("a typical {name}"), u64::from(memory) << 30, u64::from(cache) << 20);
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
