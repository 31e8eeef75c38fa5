//! Blocks that run at the same time on neighbouring processors, and reach each other's shared memory.

use crate::{
    Number, block, comptime, device,
    intrinsic::{issue, only_in_kernels},
};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Form, Known, Shape, Shapes},
};
use biplane_ir::{Binary, Op, Scalar, Value, asynchronous::AsyncOp};

/// `BLOCKS` neighbours along x, at most 8. A launch's blocks along x must be a multiple of that.
///
/// A block's shared memory is there for as long as another of its cluster can reach it.
#[derive(Clone, Copy, Debug)]
pub struct Cluster<const BLOCKS: usize>(());

impl<const BLOCKS: usize> Known for Cluster<BLOCKS> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        Some(Shape::new::<Self>(Form::Registers(|_| Ok(Vec::new())), |_| (0, Vec::new())))
    }
}

/// A row or column of a cluster that is taken as a grid: the `COUNT` blocks whose ranks differ only in
/// `rank / STRIDE % COUNT`. Of 4 blocks as 2×2, `Line<2, 1>` is a block's row and `Line<2, 2>` its column.
#[derive(Clone, Copy, Debug)]
pub struct Line<const COUNT: usize, const STRIDE: usize>(());

impl<const COUNT: usize, const STRIDE: usize> Known for Line<COUNT, STRIDE> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        Some(Shape::new::<Self>(Form::Registers(|_| Ok(Vec::new())), |_| (0, Vec::new())))
    }
}

impl<const BLOCKS: usize> Cluster<BLOCKS> {
    fn lower_join(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
        let b = call.builder();
        b.set_cluster(b.size(BLOCKS)? as u64)?;
        Ok(Vec::new())
    }

    fn lower_access<T: Number>(call: &mut Intrinsic<'_>, op: AsyncOp) -> Flow<Vec<Value>> {
        let writes = op == AsyncOp::StoreRemote;
        if !matches!(size_of::<T>(), 4 | 8) {
            return call.refuse("the blocks of a cluster exchange numbers of 32 or 64 bits");
        }
        let (value, rank, place) = (writes.then(|| call.value(3)), call.value(1), call.value(2));
        let b = call.builder();
        let rank = b.binary_with(Binary::Rem, rank, b.size(BLOCKS)? as u128);
        let args: Vec<Value> = [place, b.convert(rank, Scalar::U32)].into_iter().chain(value).collect();
        let results = if writes { vec![] } else { vec![T::SCALAR.into()] };
        Ok(b.emit(Op::Async(op), &args, &results).into_vec())
    }
}

#[device]
#[allow(unused_variables)]
impl<const BLOCKS: usize> Cluster<BLOCKS> {
    /// This block's cluster. A kernel that calls this anywhere is launched in clusters.
    #[device(lower = Self::lower_join)]
    pub fn join() -> Self {
        only_in_kernels("Cluster::join")
    }

    /// This block's number in its cluster.
    pub fn rank(self) -> usize {
        block::index_x() % comptime::value::<BLOCKS>()
    }

    /// The line that this block is in. `COUNT * STRIDE` must divide `BLOCKS`.
    #[device(lower = |_| Ok(Vec::new()))]
    pub fn line<const COUNT: usize, const STRIDE: usize>(self) -> Line<COUNT, STRIDE> {
        only_in_kernels("Cluster::line")
    }

    /// As [`block::sync`], for every thread of the cluster.
    #[device(lower = |call| issue(call, AsyncOp::ClusterBarrier))]
    pub fn sync(self) {
        only_in_kernels("Cluster::sync")
    }

    /// Reads what the block `rank % BLOCKS` has at the same place in its shared memory.
    #[device(lower = |call| Self::lower_access::<T>(call, AsyncOp::LoadRemote))]
    pub fn read<T: Number>(self, rank: usize, place: &T) -> T {
        only_in_kernels("Cluster::read")
    }

    /// Writes where [`read`](Self::read) would read.
    #[device(lower = |call| Self::lower_access::<T>(call, AsyncOp::StoreRemote))]
    pub fn write<T: Number>(self, rank: usize, place: &mut T, value: T) {
        only_in_kernels("Cluster::write")
    }

    /// Gives each thread the numbers that the first thread of the block `rank % BLOCKS` passes.
    ///
    /// Every thread of the cluster must reach it, and it may be in a loop. It orders no other thread's accesses to
    /// memory, which makes it cheaper than [`sync`](Self::sync).
    pub fn exchange<T: Number, const N: usize>(self, own: [T; N], rank: usize) -> [T; N] {
        let mut posted = block::shared::<T, N>();
        if block::thread() == 0 {
            *posted = own;
            self.post();
        }
        self.meet();
        let theirs = std::array::from_fn(|at| self.read_posted::<T>(rank, &posted[at]));
        self.meet();
        theirs
    }

    #[device(lower = |call| issue(call, AsyncOp::Post))]
    fn post(self) {
        only_in_kernels("Cluster::exchange")
    }

    #[device(lower = |call| issue(call, AsyncOp::ClusterMeeting))]
    fn meet(self) {
        only_in_kernels("Cluster::exchange")
    }

    #[device(lower = |call| Self::lower_access::<T>(call, AsyncOp::LoadPosted))]
    fn read_posted<T: Number>(self, rank: usize, place: &T) -> T {
        only_in_kernels("Cluster::exchange")
    }
}
