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

    fn builtin(&mut self, builtin: Builtin, scalar: Scalar) -> Value {
        use Builtin::*;
        let (cube, width) = (self.survey.settings.cube_dim, self.b.kernel().target.plane_width);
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
            CubePosX => self.b.index(Index::Block(Axis::X)),
            CubePosY => self.b.index(Index::Block(Axis::Y)),
            CubePosZ => self.b.index(Index::Block(Axis::Z)),
            CubeCountX => self.b.index(Index::BlockCount(Axis::X)),
            CubeCountY => self.b.index(Index::BlockCount(Axis::Y)),
            CubeCountZ => self.b.index(Index::BlockCount(Axis::Z)),
            // Each cube is a cluster by itself.
            CubePosCluster | CubePosClusterX | CubePosClusterY | CubePosClusterZ => self.b.constant(0_u32),
            CubeClusterDim | CubeClusterDimX | CubeClusterDimY | CubeClusterDimZ => self.b.constant(1_u32),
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
