//! The least that a kernel must know of a launch, if it cannot compile knowing nothing.

use crate::compile::Variant;
use biplane_ir::{Magnitude, ParamKind, Specialization};

/// Forgetting one thing.
#[derive(Clone, Copy)]
enum Loss {
    Grid,
    /// Any narrower class of an argument.
    Magnitude(usize, Magnitude),
    /// All but so many of an argument's trailing zeros.
    Zeros(usize, u8),
}

/// Whether all that `general` assumes holds of `launch`.
pub(super) fn covers(general: &Specialization, launch: &Specialization) -> bool {
    let (mut facts, most) = (general.facts.iter().zip(&launch.facts), general.geometry.max_blocks);
    facts.all(|(assumed, has)| assumed.trailing_zeros <= has.trailing_zeros && has.magnitude <= assumed.magnitude)
        && launch.geometry.max_blocks.into_iter().zip(most).all(|(has, most)| has <= most)
}

/// What `general` assumes, and that buffers are aligned as a sample's are.
pub(super) fn with_addresses(general: &Specialization, sample: &Variant) -> Specialization {
    let mut launch = general.clone();
    for (facts, argument) in launch.facts.iter_mut().zip(&sample.arguments) {
        if let ParamKind::Buffer(_) = argument.kind {
            facts.trailing_zeros = argument.facts.trailing_zeros;
        }
    }
    launch
}

/// The facts of a launch that compiles, without each one that it can spare.
pub(super) fn least_facts(sample: &Variant) -> Specialization {
    let (mut launch, positions) = (sample.specialization(), 0..sample.arguments.len());
    forget(sample, &mut launch, &[Loss::Grid]);
    for class in [Magnitude::Any, Magnitude::Large, Magnitude::Small] {
        let narrower = positions.clone().filter(|&at| launch.facts[at].magnitude < class);
        let losses = Vec::from_iter(narrower.map(|at| Loss::Magnitude(at, class)));
        forget(sample, &mut launch, &losses);
    }
    // A launch knows whether 4, 8 or 16 divides a number.
    for zeros in [0, 2, 3] {
        let aligned = positions.clone().filter(|&at| launch.facts[at].trailing_zeros > zeros);
        let losses = Vec::from_iter(aligned.map(|at| Loss::Zeros(at, zeros)));
        forget(sample, &mut launch, &losses);
    }
    launch
}

/// Most facts can be spared, so it tries many at once, and halves them after a failure.
fn forget(sample: &Variant, launch: &mut Specialization, losses: &[Loss]) {
    let mut fewer = launch.clone();
    for &loss in losses {
        match loss {
            Loss::Grid => fewer.geometry = sample.general().geometry,
            Loss::Magnitude(at, class) => fewer.facts[at].magnitude = class,
            Loss::Zeros(at, zeros) => fewer.facts[at].trailing_zeros = zeros,
        }
    }
    if fewer == *launch || sample.try_preparing(&fewer).is_ok() {
        *launch = fewer;
    } else if losses.len() > 1 {
        losses.chunks(losses.len().div_ceil(2)).for_each(|half| forget(sample, launch, half));
    }
}
