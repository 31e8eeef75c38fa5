//! CubeCL's exported tests, as a table.
//!
//! They take long to compile, so this crate knows nothing of Biplane: the tests get whatever clients they are lent.

// It takes the place of the standard `#[test]` too, which a few of the tests have.
#[macro_use]
extern crate test_log;

mod lent;

pub use lent::lend;

/// One test.
pub struct Case {
    path: &'static str,
    /// Whether CubeCL marks it `#[ignore]`.
    pub is_ignored: bool,
    /// Runs it on the clients that were last [lent](lend). It panics if it fails.
    pub run: fn(),
}

impl Case {
    /// Its name, as `cargo test` would show it.
    pub fn name(&self) -> &'static str {
        self.path.split_once("::exported::").map_or(self.path, |(_, name)| name)
    }
}

/// Every test, in no order.
#[linkme::distributed_slice]
pub static CASES: [Case];

#[allow(unused_imports, reason = "the macros import the same names again and again")]
mod exported {
    use crate::lent::Lent as TestRuntime;

    #[cfg(feature = "every-type")]
    use half::{bf16, f16};

    #[cfg(not(feature = "every-type"))]
    cubecl_core::testgen_all!();
    #[cfg(feature = "every-type")]
    cubecl_core::testgen_all!(f32: [f16, bf16, f32, f64], i32: [i8, i16, i32, i64], u32: [u8, u16, u32, u64]);

    // A runtime asks for these by themselves.
    cubecl_core::testgen_complex_validation!();
    cubecl_core::testgen_launch_dynamic_count!();
    cubecl_core::testgen_value_form_literals!();
}
