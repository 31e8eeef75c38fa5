//! From a kernel as it was built to one that a back end can lower.

mod annotate;
mod batch_gathers;
mod convergence;
mod dead;
mod faults;
mod fragments;
mod grid_barrier;
mod head_start;
mod hoist;
mod launch_checks;
mod merge_checks;
mod narrow;
mod narrow_steps;
mod poll;
mod predicate;
mod prints;
mod promote;
mod refine;
mod renewal;
mod rewrite;
mod simplify;
#[cfg(test)]
mod tests;
mod tile_copies;
mod unroll;

pub use unroll::MAX_UNROLLED_ROUNDS;

use crate::{
    Error, Kernel, LaunchValues, Op, Precondition, SharedLayout,
    report::{self, Message},
    verify::verify,
    walk,
};
use simplify::simplify;

/// A verified kernel that a back end can lower instruction by instruction.
///
/// Every convergent instruction is under control that is uniform in the plane, the operations marked "gone once
/// prepared" are gone, and the last two parameters are those of [`report`](crate::report).
#[derive(Clone, Debug)]
pub struct Prepared {
    kernel: Kernel,
    checks: Vec<Message>,
    precondition: Precondition,
    cooperative: bool,
    early_reads: Option<Vec<u32>>,
}

impl Prepared {
    /// What the kernel can report.
    pub fn messages(&self) -> &[Message] {
        &self.kernel.messages
    }

    /// What the kernel can print. Unless that is nothing, it has the parameters of [`output`](crate::output).
    pub fn prints(&self) -> &[crate::output::Print] {
        &self.kernel.prints
    }

    /// What every launch must satisfy.
    pub fn precondition(&self) -> &Precondition {
        &self.precondition
    }

    /// The checks that threads make, in the order of the source.
    pub fn checks(&self) -> &[Message] {
        &self.checks
    }

    /// Whether it has a grid barrier, so that all the blocks of a launch must be resident at once.
    pub fn is_cooperative(&self) -> bool {
        self.cooperative
    }

    /// If it may start before earlier launches end: the positions of the buffers that those must not write.
    pub fn early_reads(&self) -> Option<&[u32]> {
        self.early_reads.as_deref()
    }

    /// The shared memory that a block uses, apart from what a launch adds.
    pub fn shared_bytes(&self) -> u64 {
        SharedLayout::of(&self.kernel).bytes
    }
}

impl std::ops::Deref for Prepared {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

/// Verifies and optimises a kernel, predicates what diverges, and turns checks into fault reports.
pub fn prepare(kernel: Kernel) -> Result<Prepared, Error> {
    run_passes(kernel, None)
}

/// As [`prepare`], but without the checks that are sure to pass in this launch and those like it. The result is safe
/// only in launches for which its [precondition](Prepared::precondition) holds.
pub fn prepare_for(kernel: Kernel, sample: LaunchValues<'_>) -> Result<Prepared, Error> {
    run_passes(kernel, Some(sample))
}

fn run_passes(mut kernel: Kernel, sample: Option<LaunchValues<'_>>) -> Result<Prepared, Error> {
    verify(&kernel, "as built")?;
    crate::assembly::settle_simulation(&mut kernel);
    let kernel = flatten(faults::persevere::mark(kernel))?;
    let kernel = flatten(checked(refine::refine(kernel), "after refining")?)?;
    unroll::require_unrolled(&kernel)?;
    convergence::check_convergence(&kernel)?;

    let (kernel, expanded) = tile_copies::expand_tile_copies(kernel)?;
    let kernel = if expanded { flatten(checked(kernel, "after expanding copies")?)? } else { kernel };
    let kernel = checked(fragments::expand_fragment_loads(kernel), "after expanding fragments")?;
    let kernel = simplify(refine::refine(simplify(kernel)));
    if kernel.no_runtime_checks
        && let checks = remaining_checks(&kernel)
        && !checks.is_empty()
    {
        return Err(Error::ChecksRemain(checks));
    }
    let (kernel, precondition) = match sample {
        Some(sample) => launch_checks::move_checks_to_host(kernel, sample),
        None => (kernel, Precondition::default()),
    };
    let checks = remaining_checks(&kernel);
    let (mut kernel, hoisted) = hoist::hoist_checks(kernel);
    if hoisted {
        kernel = simplify(refine::refine(simplify(checked(kernel, "after hoisting checks")?)));
    }
    let (mut kernel, batched) = batch_gathers::batch_gathers(kernel);
    if batched {
        kernel = simplify(refine::refine(simplify(checked(kernel, "after batching gathers")?)));
    }
    kernel = checked(merge_checks::merge_checks(kernel), "after merging checks")?;
    poll::poll_in_waiting_loops(&mut kernel);
    let (kernel, log) = prints::add_params(kernel);
    let (kernel, cooperative) = grid_barrier::expand_grid_barriers(report::add_params(kernel));
    let mut kernel = prints::expand_prints(kernel, log);
    if kernel.perseveres {
        kernel = checked(faults::persevere::persevere(kernel), "after guarding accesses")?;
        kernel = simplify(refine::refine(simplify(promote::promote(kernel).0)));
        convergence::check_convergence(&kernel)?;
    }
    let kernel = renewal::retire_before_renewal(kernel);
    let kernel = checked(narrow::narrow(kernel), "after narrowing")?;
    let kernel = annotate::annotate(simplify(kernel));
    let kernel = checked(narrow_steps::narrow_steps(kernel), "after narrowing steps")?;

    let (mut kernel, masked) = predicate::predicate(convergence::use_uniformity(kernel));
    if masked {
        kernel = simplify(promote::promote(checked(kernel, "after predication")?).0);
    }
    let mut kernel = faults::lower_faults(kernel);
    dead::remove_dead_values(&mut kernel);
    let early_reads = head_start::bound_head_start(&mut kernel);
    verify(&kernel, "once prepared")?;
    check_resources(&kernel)?;
    Ok(Prepared { kernel, checks, precondition, cooperative, early_reads })
}

/// Verifies between passes, in debug builds.
fn checked(kernel: Kernel, stage: &'static str) -> Result<Kernel, Error> {
    if cfg!(debug_assertions) {
        verify(&kernel, stage)?;
    }
    Ok(kernel)
}

/// Promotes and unrolls for as long as one gives the other something to do.
fn flatten(mut kernel: Kernel) -> Result<Kernel, Error> {
    let mut changed = true;
    while changed {
        (kernel, changed) = promote::promote(checked(simplify(kernel), "after simplifying")?);
        if !changed {
            (kernel, changed) = unroll::unroll(kernel)?;
        }
        kernel = checked(kernel, "after promoting or unrolling")?;
    }
    Ok(kernel)
}

/// The checks that no proof has removed, in the order of the source. An unrolled or inlined one counts once.
fn remaining_checks(kernel: &Kernel) -> Vec<Message> {
    let mut left = Vec::new();
    walk(&kernel.body, &mut |inst| {
        if let Op::Check(id) = inst.op {
            left.push(kernel.message(id));
        }
    });
    crate::sort::by_key(&mut left, |message| (&message.location.file, message.location.line, message.location.column));
    left.dedup();
    left.into_iter().cloned().collect()
}

/// The size of an allocation with its padding.
fn padded(bytes: u64, align: u32) -> u64 {
    bytes.checked_next_multiple_of(align.into()).unwrap_or(u64::MAX)
}

fn check_resources(kernel: &Kernel) -> Result<(), Error> {
    let mut local = 0_u64;
    walk(&kernel.body, &mut |inst| {
        if let Op::Local { bytes, align } = inst.op {
            local = local.saturating_add(padded(bytes, align));
        }
    });
    let arguments = kernel.argument_ranges().last().map_or(0, |range| range.end);
    let shared = SharedLayout::of(kernel);
    Error::limit("bytes of shared memory", shared.bytes, kernel.target.max_shared_bytes)?;
    Error::limit("bytes of alignment in shared memory", shared.align.into(), kernel.target.max_shared_align())?;
    Error::limit("bytes of local memory in each thread", local, kernel.target.max_local_bytes)?;
    Error::limit("bytes of arguments", arguments as u64, kernel.target.max_argument_bytes as u64)
}
