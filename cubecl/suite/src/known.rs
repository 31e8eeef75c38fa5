//! The tests that do not simply pass. Any other outcome fails the run, so a test cannot start to skip itself unseen.

use crate::Outcome::{self, Flagged, Partial, Passed, Skipped};
use biplane::{Device, DeviceKind, Feature};

pub const FILE: &str = file!();

/// They test memory, or that nothing is launched.
const WITHOUT_KERNELS: [&str; 9] = [
    "a_new_threads_first_allocation_honors_its_allocation_mode",
    "an_allocation_too_large_for_the_device_fails_at_the_read",
    "test_create_empty_tensor",
    "test_kernel_load_file",
    "test_launch_with_comptime_name_disambiguation",
    "test_launch_zero_cube_count",
    "test_read_empty_tensor",
    "test_read_lazy",
    "test_a_zero_cube_count_launch_does_not_untaint_its_outputs",
];

/// A test's name without its modules, its outcome, and the devices on which it has that. The manual says why.
type Exception = (&'static str, Outcome, fn(&Device) -> bool);

const EXCEPTIONS: &[Exception] = &[
    ("test_barrier_memcpy_async_one_load", Flagged, is_simulated),
    ("test_finished_sync_cube", Flagged, is_simulated),
    ("test_sync_plane", Flagged, |device| is_simulated(device) && device.plane_width() == 32),
    ("test_sync_storage_over_a_stale_copy", Flagged, is_simulated),
    ("test_atomic_load_float", Partial, |device| !device.target().has(Feature::WideAtomicAccesses)),
    ("test_atomic_store_float", Partial, |device| !device.target().has(Feature::WideAtomicAccesses)),
    ("test_atomic_swap_float", Partial, |device| !device.target().has(Feature::WideAtomicUpdates)),
    ("test_cmma_manual", Partial, |_| true),
    ("test_cube_mma_simple", Partial, |device| device.plane_width() == 64),
    ("test_cube_mma_simple_tensor", Partial, |device| device.plane_width() == 64),
    ("test_barrier_async_copy", Skipped, |device| !device.target().has(Feature::AsyncCopies)),
    ("test_cmma_manual_ldmatrix", Skipped, |device| !device.target().loads_matrices),
    ("test_cmma_simple_tf32", Skipped, |device| !device.target().matrix_summary().contains("tf32")),
    ("test_cmma_scaled", Skipped, |_| true),
    ("test_cmma_scaled_fp4", Skipped, |_| true),
    ("test_cluster_meta", Skipped, |device| !device.target().has(Feature::Clusters)),
    ("test_tensormap_load", Skipped, |_| true),
    ("test_tensormap_load_im2col", Skipped, |_| true),
    ("test_tensormap_metadata", Skipped, |_| true),
    ("test_tensormap_store", Skipped, |_| true),
    ("test_all_reduce_sync_collective", Skipped, |_| true),
    ("test_to_client", Skipped, |device| !is_simulated(device) && Device::cards().is_ok_and(|cards| cards.len() < 2)),
];

/// With the feature `every-type`, the starts of more names. `$` is the end.
const OF_OTHER_TYPES: [(&str, Outcome); 8] = [
    // Four of these are 8 bytes, which every card moves atomically; or 32, which none does.
    ("f16_ty::test_atomic", Passed),
    ("bf16_ty::test_atomic", Passed),
    ("f64_ty::test_atomic_load", Partial),
    ("f64_ty::test_atomic_store", Partial),
    ("f64_ty::test_atomic_swap", Partial),
    // CubeCL has no such tests.
    ("f64_ty::test_vector_index$", Skipped),
    ("u64_ty::test_const_match", Skipped),
    ("u64_ty::test_saturating", Skipped),
];

fn is_simulated(device: &Device) -> bool {
    device.properties().kind == DeviceKind::Simulator
}

fn own_name(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

/// Whether a test that launched nothing, and printed this, has done its work.
pub fn needs_no_kernel(path: &str, output: &str) -> bool {
    WITHOUT_KERNELS.contains(&own_name(path)) || own_name(path) == "test_to_client" && output.contains("Moving data")
}

/// Whether it is a test of products that an older chip lacks.
fn lacks_product(name: &str, device: &Device) -> bool {
    let lacks = |element| !device.target().matrix_summary().contains(element);
    let is_product = name.contains("mma_") && name != "test_cmma_unsupported_fragment";
    is_product && (lacks("f16") || lacks("bf16") && (name.contains("bf16") || name.contains("manual")))
}

pub fn expected(path: &str, device: &Device) -> Outcome {
    if lacks_product(own_name(path), device) {
        return Skipped;
    }
    let exception = EXCEPTIONS.iter().find(|(name, _, applies)| *name == own_name(path) && applies(device));
    let of_other_type = OF_OTHER_TYPES.iter().find(|(start, _)| format!("{path}$").starts_with(start));
    of_other_type.map(|known| known.1).or(exception.map(|known| known.1)).unwrap_or(Passed)
}

/// The tests that do not pass everywhere.
pub fn names() -> impl Iterator<Item = &'static str> {
    EXCEPTIONS.iter().map(|&(name, ..)| name)
}
