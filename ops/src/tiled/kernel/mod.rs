//! The kernels. rustc instantiates them once for each set of element types; a [`Plan`] gives all the rest.

mod block;
mod feed;
mod index;
mod plan;
mod producer;
mod products;
mod scratch;
mod specialised;
mod store;
mod tiling;

pub(super) use feed::MAX_RUNS;
pub(super) use index::{Access, Divisor, Form, Forms, Group, Loops, Range, SHORT_WINDOW, Span, Spanned};
pub(super) use plan::{Feed, GROUP_ROWS, Plan, QUAD, Route, Unit};
pub(super) use products::{LANES_ACROSS, MAX_GROUP_BANDS, MAX_THREAD_SIDE};
pub(super) use scratch::{combine, unfold};
pub(super) use specialised::register_shares;
pub(super) use tiling::{Mapped, Tiling};

use super::{At, Factor};
use biplane::{kernel, mma::Element};

/// Multiplies the factors that `make_left` and `make_right` give, and writes what `finish` makes of the sums.
#[kernel]
pub(super) fn product<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    left: &[S],
    right: &[T],
    result: &mut [O],
    loops: Loops,
    tiling: Tiling,
    #[comptime] plan: Plan,
    make_left: impl Fn(S, At) -> F,
    make_right: impl Fn(T, At) -> G,
    finish: impl Fn(F::Sum, At) -> O,
) {
    plan.define_sizes();
    if plan.has_producer {
        specialised::run_roles::<S, T, F, G, O>(left, right, result, loops, tiling, plan, &finish);
    } else {
        block::run_tile::<S, T, F, G, O>(left, right, result, loops, tiling, plan, &make_left, &make_right, &finish);
    }
}
