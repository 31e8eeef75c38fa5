//! Operations that summarise each row of a matrix and then use the summary, and the means to write another.
//!
//! A kernel gives [`Rows::run`] four closures, and the host launches it through a [`Plan`]. It then serves rows of any
//! length on every card, and reads each once if it fits on chip. This one scales each row to a length of one:
//!
//! ```
//! use biplane::{prelude::*, tensor::{Tensor, TensorArg, TensorMut, TensorMutArg}};
//! use biplane_ops::rows::{Plan, Rows, Schedule, Work, merge_sums};
//!
//! #[kernel]
//! fn unit_rows(mut rows: Rows<'_>, #[comptime] schedule: Schedule, x: Tensor<'_, f32, 2>, mut y: TensorMut<'_, f32, 2>) {
//!     rows.run(
//!         schedule,
//!         &mut y,
//!         |part, _| [part.load(x)],
//!         |part, [x]| [part.dot(|at| x.get(at), |at| x.get(at))],
//!         merge_sums,
//!         |part, y, [x], [squares], _| part.store(y, |at| x.get(at) / squares.sqrt()),
//!     );
//! }
//!
//! let device = Device::open()?;
//! let (x, mut y) = (device.upload(&[3.0, 4.0, 0.0, -2.0])?, device.alloc(4)?);
//! let (x, mut out) = (TensorArg::new(&x, [2, 2])?, TensorMutArg::new(&mut y, [2, 2])?);
//! Plan::choose(device.properties(), Work::of(&x).beside(&[out.view()])).launch(&device, |grid, rows, schedule| {
//!     device.launch(grid, unit_rows(rows, schedule, x, out.reborrow()))
//! })?;
//! assert_eq!(y.to_vec()?, [0.6, 0.8, 0.0, -1.0]);
//! # Ok::<(), biplane_ops::Error>(())
//! ```

pub(crate) mod cross_entropy;
pub(crate) mod norm;
pub(crate) mod norm_backward;
mod part;
mod plan;
mod run;
pub(crate) mod softmax;
mod summaries;
mod team;
mod waiting;

pub use part::{ByColumn, Part, Values};
pub use plan::{MAX_SLOTS, MAX_SUMMARY, Plan, Schedule, Stage, Work};
pub use run::{Rows, RowsArg};
pub use summaries::{exponentials, merge_exponentials, merge_moments, merge_sums, moments, softmax_factor};
