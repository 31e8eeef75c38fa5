//! A thread's block: its place, its barrier and its shared memory. Numbers count along x first, then y, then z.

use crate::{
    Argument, Atomic,
    atomic::AtomicNumber,
    device,
    intrinsic::{self, only_in_kernels},
};
pub use crate::{
    between_planes::{PlaneValues, exchange},
    shared_slice::SharedSlice,
};
use biplane_ir::{Axis, Index, Op, Scope};
use std::ops::{Deref, DerefMut};

/// This thread's number in its block, below [`size()`].
#[device(lower = |call| intrinsic::index(call, Index::LinearThread))]
pub fn thread() -> usize {
    only_in_kernels("block::thread")
}

/// The number of threads in a block. It is a constant of the compiled kernel.
#[device(lower = |call| intrinsic::size(call, |kernel| kernel.geometry.threads()))]
pub fn size() -> usize {
    only_in_kernels("block::size")
}

/// This block's number in the launch, below [`count()`].
#[device]
pub fn index() -> usize {
    (index_z() * count_y() + index_y()) * count_x() + index_x()
}

/// The number of blocks in the launch.
#[device]
pub fn count() -> usize {
    count_x() * count_y() * count_z()
}

macro_rules! along {
    ($($axis:ident: $thread:ident $size:ident $index:ident $count:ident;)*) => {$(
        #[doc = concat!("This thread's place in its block along ", stringify!($axis), ".")]
        #[device(lower = |call| intrinsic::index(call, Index::Thread(Axis::$axis)))]
        pub fn $thread() -> usize {
            only_in_kernels(concat!("block::", stringify!($thread)))
        }

        #[doc = concat!("The number of threads in a block along ", stringify!($axis), ".")]
        #[device(lower = |call| intrinsic::size(call, |kernel| kernel.geometry.block[Axis::$axis as usize]))]
        pub fn $size() -> usize {
            only_in_kernels(concat!("block::", stringify!($size)))
        }

        #[doc = concat!("This block's place in the launch along ", stringify!($axis), ".")]
        #[device(lower = |call| intrinsic::index(call, Index::Block(Axis::$axis)))]
        pub fn $index() -> usize {
            only_in_kernels(concat!("block::", stringify!($index)))
        }

        #[doc = concat!("The number of blocks in the launch along ", stringify!($axis), ".")]
        #[device(lower = |call| intrinsic::index(call, Index::BlockCount(Axis::$axis)))]
        pub fn $count() -> usize {
            only_in_kernels(concat!("block::", stringify!($count)))
        }
    )*};
}

along! {
    X: thread_x size_x index_x count_x;
    Y: thread_y size_y index_y count_y;
    Z: thread_z size_z index_z count_z;
}

/// Waits for the block's threads, and makes what each wrote before it visible to all.
///
/// Every thread of the block must reach it. A kernel in which that cannot be proved is refused.
#[device(lower = |call| Ok(call.builder().emit(Op::Barrier, &[], &[]).into_vec()))]
pub fn sync() {
    only_in_kernels("block::sync")
}

/// States that a value is the same in every thread of the block, where that cannot be proved. The simulator checks it.
#[device(lower = |call| intrinsic::uniform(call, Scope::Block))]
pub fn uniform<T: Argument>(_value: T) -> T {
    only_in_kernels("block::uniform")
}

/// Asks the code generator to give a thread about so many registers at most, so that more blocks share a processor.
///
/// The count is a constant, and holds for the whole kernel. It changes no result, but values that do not fit are spilled.
#[device(lower = |call| {
    let count = call.variant(0)?;
    call.builder().limit_registers(count);
    Ok(Vec::new())
})]
pub fn limit_registers(_count: usize) {
    only_in_kernels("block::limit_registers")
}

/// What shared memory can hold: plain data, for which any bits are a value, and atomics.
#[diagnostic::on_unimplemented(
    message = "shared memory cannot hold `{Self}`, because it starts with unspecified bits",
    note = "use numbers, arrays of them, atomics, or a struct that is `bytemuck::Pod`"
)]
pub trait Shareable: Sized + 'static {}

#[diagnostic::do_not_recommend]
impl<T: bytemuck::Pod> Shareable for T {}
impl<T: AtomicNumber> Shareable for Atomic<T> {}

/// An array that the threads of a block share. It dereferences to `[T; N]`.
#[device]
pub struct Shared<T: 'static, const N: usize>(&'static mut [T; N]);

/// An array that the threads of a block share, with unspecified values at first.
///
/// Each call that remains once functions are inlined is one array, the same in every round of a loop.
/// [`SharedSlice`] has a length that each launch chooses.
#[device(plain = T, lower = |call| Ok(vec![call.builder().shared(size_of::<[T; N]>() as u64, align_of::<T>() as u32)]))]
pub fn shared<T: Shareable, const N: usize>() -> Shared<T, N> {
    only_in_kernels("block::shared")
}

#[device]
impl<T, const N: usize> Deref for Shared<T, N> {
    type Target = [T; N];

    fn deref(&self) -> &[T; N] {
        self.0
    }
}

#[device]
impl<T, const N: usize> DerefMut for Shared<T, N> {
    fn deref_mut(&mut self) -> &mut [T; N] {
        self.0
    }
}
