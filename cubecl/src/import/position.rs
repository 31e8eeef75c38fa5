//! Where a unit is: `UNIT_POS`, `CUBE_COUNT` and their kin.

use super::{Importer, Op, Parts, Result};
use biplane_ir::{Axis, Binary, Index, Scalar, Value};
use cubecl_core::ir::{Builtin, dialect::general::ReadBuiltinOp};
use smallvec::smallvec;

impl Importer<'_> {
    pub(super) fn position(&mut self, op: &Op) -> Result<Parts> {
        let (builtin, (element, _)) =
            (op.typed::<ReadBuiltinOp>(self.ctx)?.builtin(self.ctx).0, self.numbers(op, op.result)?);
        Ok(smallvec![self.builtin(builtin, element.scalar)])
    }

    /// `high * base + low`
    fn digits(&mut self, [high, base, low]: [Builtin; 3], scalar: Scalar) -> Value {
        let [high, base, low] = [high, base, low].map(|builtin| self.builtin(builtin, scalar));
        self.scaled_sum(high, base, low)
    }

    /// `a * b + c`, of integers.
    pub(super) fn scaled_sum(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.b.binary(Binary::Mul, a, b);
        self.b.binary(Binary::Add, product, c)
    }

    /// This cube's place in the row that [its cluster](crate::cluster) is laid out as.
    fn rank(&mut self) -> Value {
        let block = self.b.index(Index::Block(Axis::X));
        self.b.binary_with(Binary::Rem, block, self.survey.cluster.cubes().into())
    }

    fn within_cluster(&mut self, axis: Axis) -> Value {
        let (rank, sides) = (self.rank(), self.survey.cluster.sides());
        let steps = self.b.binary_with(Binary::Div, rank, sides[..axis as usize].iter().product::<u32>().into());
        self.b.binary_with(Binary::Rem, steps, sides[axis as usize].into())
    }

    fn cube_position(&mut self, axis: Axis) -> Value {
        let block = self.b.index(Index::Block(axis));
        if self.survey.cluster.cubes() == 1 {
            return block;
        }
        let (first, within) = (self.cubes_of_clusters(block, axis), self.within_cluster(axis));
        self.b.binary(Binary::Add, first, within)
    }

    fn cube_count(&mut self, axis: Axis) -> Value {
        let blocks = self.b.index(Index::BlockCount(axis));
        if self.survey.cluster.cubes() == 1 { blocks } else { self.cubes_of_clusters(blocks, axis) }
    }

    /// The cubes along an axis of the whole clusters among so many blocks along it.
    fn cubes_of_clusters(&mut self, blocks: Value, axis: Axis) -> Value {
        let cluster = self.survey.cluster;
        let row = if axis == Axis::X { cluster.cubes() } else { 1 };
        let clusters = self.b.binary_with(Binary::Div, blocks, row.into());
        self.b.binary_with(Binary::Mul, clusters, cluster.sides()[axis as usize].into())
    }

    fn builtin(&mut self, builtin: Builtin, scalar: Scalar) -> Value {
        use Builtin::*;
        let (cube, width) = (self.survey.settings.cube_dim, self.b.kernel().target.plane_width);
        let cluster = self.survey.cluster;
        let value = match builtin {
            UnitPos => self.b.index(Index::LinearThread),
            UnitPosX => self.b.index(Index::Thread(Axis::X)),
            UnitPosY => self.b.index(Index::Thread(Axis::Y)),
            UnitPosZ => self.b.index(Index::Thread(Axis::Z)),
            UnitPosPlane => self.b.index(Index::Lane),
            PlanePos => self.b.index(Index::Plane),
            PlaneDim => self.b.constant(width),
            CubeDim => self.b.constant(cube.num_elems()),
            CubeDimX => self.b.constant(cube.x),
            CubeDimY => self.b.constant(cube.y),
            CubeDimZ => self.b.constant(cube.z),
            CubePosX => self.cube_position(Axis::X),
            CubePosY => self.cube_position(Axis::Y),
            CubePosZ => self.cube_position(Axis::Z),
            CubeCountX => self.cube_count(Axis::X),
            CubeCountY => self.cube_count(Axis::Y),
            CubeCountZ => self.cube_count(Axis::Z),
            CubePosCluster => self.rank(),
            CubePosClusterX => self.within_cluster(Axis::X),
            CubePosClusterY => self.within_cluster(Axis::Y),
            CubePosClusterZ => self.within_cluster(Axis::Z),
            CubeClusterDim => self.b.constant(cluster.cubes()),
            CubeClusterDimX => self.b.constant(cluster.sides()[0]),
            CubeClusterDimY => self.b.constant(cluster.sides()[1]),
            CubeClusterDimZ => self.b.constant(cluster.sides()[2]),
            AbsolutePos => self.digits([CubePos, CubeDim, UnitPos], scalar),
            AbsolutePosX => self.digits([CubePosX, CubeDimX, UnitPosX], scalar),
            AbsolutePosY => self.digits([CubePosY, CubeDimY, UnitPosY], scalar),
            AbsolutePosZ => self.digits([CubePosZ, CubeDimZ, UnitPosZ], scalar),
            CubePos => {
                let row = self.digits([CubePosZ, CubeCountY, CubePosY], scalar);
                let [count, x] = [CubeCountX, CubePosX].map(|builtin| self.builtin(builtin, scalar));
                self.scaled_sum(row, count, x)
            }
            CubeCount => {
                let [x, y, z] = [CubeCountX, CubeCountY, CubeCountZ].map(|builtin| self.builtin(builtin, scalar));
                let layer = self.b.binary(Binary::Mul, x, y);
                self.b.binary(Binary::Mul, layer, z)
            }
        };
        self.convert(value, scalar)
    }
}
