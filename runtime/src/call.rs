//! A kernel with its arguments, ready to launch.

use crate::slice::{Part, Slice, SliceMut, Span};
use biplane_ir::{Access, Constant, Kernel, Specialization};
use bytemuck::Pod;
use smallvec::SmallVec;

/// Builds a kernel's IR for what a launch knows, and for the values of its compile-time parameters.
///
/// The pointer identifies the kernel in a device's cache, so the result must depend on the arguments alone.
pub type BuildFn = fn(&Specialization, comptime: &[u64]) -> Result<Kernel, Box<dyn std::error::Error + Send + Sync>>;

/// A kernel with its arguments. It borrows its buffers until it is launched.
#[must_use = "a kernel does nothing until it is launched, as in `device.launch(grid, kernel(..))`"]
pub struct Call<'a> {
    pub(crate) name: &'static str,
    pub(crate) build: BuildFn,
    pub(crate) args: SmallVec<[Arg<'a>; 12]>,
    pub(crate) comptime: SmallVec<[u64; 6]>,
    /// What the launch adds to the kernel's own shared memory.
    pub(crate) shared_bytes: u64,
    #[cfg(feature = "foreign")]
    pub(crate) foreign: Option<&'a std::sync::Arc<crate::foreign::Declared>>,
}

/// One argument. A slice stands for two parameters of the IR.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
    Scalar(Constant),
    Fixed(Constant),
    /// A `u64` that is 1, which the kernel is compiled for.
    One,
    Slice(Span<'a>, Access),
    /// A slice of memory that no buffer stands for, and whose uses are so not ordered.
    Raw(Part, Access),
}

impl<'a> Call<'a> {
    /// Starts a call with no arguments.
    ///
    /// # Safety
    ///
    /// Whatever their values, each kernel that `build` gives must access only the slices that are pushed, within
    /// their lengths and as elements of the size that is pushed, and write only buffers that it declares as written.
    /// A launch checks the rest: the number and kinds of the parameters.
    #[inline]
    pub unsafe fn new(name: &'static str, build: BuildFn) -> Self {
        Self {
            name,
            build,
            args: SmallVec::new(),
            comptime: SmallVec::new(),
            shared_bytes: 0,
            #[cfg(feature = "foreign")]
            foreign: None,
        }
    }

    /// The kernel's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Adds the argument for one scalar parameter: a number of up to 64 bits.
    #[inline]
    pub fn push_scalar(&mut self, value: Constant) {
        push(&mut self.args, Arg::Scalar(value));
    }

    /// The same for a number that the kernel's safety rests on, and that a graph so cannot change.
    #[inline]
    pub fn push_fixed(&mut self, value: Constant) {
        push(&mut self.args, Arg::Fixed(value));
    }

    /// The same for a stride. The kernel is compiled for whether it is 1.
    #[inline]
    pub fn push_stride(&mut self, stride: usize) {
        push(&mut self.args, if stride == 1 { Arg::One } else { Arg::Fixed(stride.into()) });
    }

    /// Gives each block more shared memory, and says where it starts in [`biplane_ir::Builder::launch_shared`].
    #[inline]
    pub fn reserve_shared(&mut self, bytes: u64) -> u64 {
        let start = self.shared_bytes.checked_next_multiple_of(biplane_ir::SHARED_ALIGN.into()).unwrap_or(u64::MAX);
        self.shared_bytes = start.saturating_add(bytes);
        start
    }

    /// Adds the arguments for a slice that the kernel reads, as [`SliceArg::push`] does for a borrow of one.
    #[inline]
    pub fn push_slice<T>(&mut self, slice: Slice<'a, T>) {
        push(&mut self.args, Arg::Slice(slice.span, Access::Read));
    }

    /// The same for a slice that the kernel may write.
    #[inline]
    pub fn push_slice_mut<T>(&mut self, slice: SliceMut<'a, T>) {
        push(&mut self.args, Arg::Slice(slice.span, Access::Write));
    }

    /// Adds a value that the kernel is compiled for. It is no parameter of the IR.
    #[inline]
    pub fn push_comptime(&mut self, value: u64) {
        push(&mut self.comptime, value);
    }
}

/// A call that outgrows its inline room is a library's, with a hundred arguments or more, so it grows in great steps.
#[inline(always)]
fn push<A: smallvec::Array>(list: &mut SmallVec<A>, item: A::Item) {
    if list.len() == list.capacity() {
        list.reserve(15 * list.len());
    }
    list.push(item);
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").field("name", &self.name).field("comptime", &self.comptime).finish_non_exhaustive()
    }
}

/// What a kernel's `&[T]` parameter takes: a borrow of a buffer, or of a slice of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not device memory that a kernel can read as `&[{T}]`",
    label = "expected `&buffer` or `&buffer.slice(..)`, with elements of `{T}`",
    note = "`device.upload(&values)` puts host values in a buffer"
)]
pub trait SliceArg<'a, T: Pod>: Sized {
    /// The elements.
    fn into_slice(self) -> Slice<'a, T>;

    /// Adds the arguments for two parameters: the buffer, then its length in elements as a `u64`.
    #[inline]
    fn push(self, call: &mut Call<'a>) {
        call.push_slice(self.into_slice());
    }
}

/// What a kernel's `&mut [T]` or `&[Atomic<T>]` parameter takes: a mutable borrow of a buffer, or of a slice of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not device memory that a kernel can write as `&mut [{T}]`",
    label = "expected `&mut buffer` or `&mut buffer.slice_mut(..)`, with elements of `{T}`",
    note = "`device.upload(&values)` and `device.zeros(len)` make buffers"
)]
pub trait SliceMutArg<'a, T: Pod>: Sized {
    /// The elements.
    fn into_slice_mut(self) -> SliceMut<'a, T>;

    /// Adds the arguments for two parameters: the buffer, then its length in elements as a `u64`.
    #[inline]
    fn push(self, call: &mut Call<'a>) {
        call.push_slice_mut(self.into_slice_mut());
    }
}
