//! What a plane's units do together, and waiting for a plane or a cube.

use super::{Importer, Op, Parts, Result, types::Element};
use biplane_ir::{Binary, Compare, Index, Ordering, PlaneOp, Reduction, Scalar, Scope, Shuffle, Unary, Value};
use cubecl_core::ir::dialect::{
    plane::BroadcastOp,
    synchronization::{SyncOp, SyncScope},
};
use smallvec::smallvec;

impl Importer<'_> {
    pub(super) fn plane(&mut self, op: &Op) -> Result<Parts> {
        let shuffle = match op.words().1 {
            "elect" => {
                let lane = self.b.index(Index::Lane);
                let first = self.among_lanes(PlaneOp::First, &[lane]);
                return Ok(smallvec![self.b.compare(Compare::Eq, lane, first)]);
            }
            "ballot" => {
                let (ballot, zero) = (self.among_lanes(PlaneOp::Ballot, &self.operand(op, 0)?), self.b.constant(0_u64));
                return Ok(self.regroup(&[ballot, zero], Scalar::U32));
            }
            "any" => {
                return Ok(self.operand(op, 0)?.iter().map(|&vote| self.among_lanes(PlaneOp::Any, &[vote])).collect());
            }
            "all" => return Ok(self.operand(op, 0)?.iter().map(|&vote| self.all(vote)).collect()),
            "uniform_load" | "atomic_uniform_load" => return self.uniform_load(op),
            "broadcast" => Shuffle::Broadcast,
            "shuffle" => Shuffle::Index,
            "shuffle_xor" => Shuffle::Xor,
            "shuffle_up" => Shuffle::Up,
            "shuffle_down" => Shuffle::Down,
            _ => return self.reduce(op),
        };
        let mut source = match shuffle {
            Shuffle::Broadcast => self.b.constant(op.typed::<BroadcastOp>(self.ctx)?.lane(self.ctx).0 as u32),
            _ => self.convert(self.number(op, 1)?, Scalar::U32),
        };
        if let Shuffle::Broadcast | Shuffle::Index = shuffle {
            // As on CUDA and HIP, the number of a lane wraps.
            let last = self.b.kernel().target.plane_width - 1;
            source = self.b.binary_with(Binary::And, source, last.into());
        }
        Ok(self
            .operand(op, 0)?
            .iter()
            .map(|&number| self.among_lanes(PlaneOp::Shuffle(shuffle), &[number, source]))
            .collect())
    }

    fn among_lanes(&mut self, op: PlaneOp, operands: &[Value]) -> Value {
        self.b.plane(op, operands).unwrap_or(operands[0])
    }

    fn all(&mut self, vote: Value) -> Value {
        let against = self.b.unary(Unary::Not, vote);
        let any_against = self.among_lanes(PlaneOp::Any, &[against]);
        self.b.unary(Unary::Not, any_against)
    }

    fn reduce(&mut self, op: &Op) -> Result<Parts> {
        let name = op.words().1;
        let reduction = match name.rsplit('_').next() {
            Some("sum") => Reduction::Sum,
            Some("prod") => Reduction::Product,
            Some("min") => Reduction::Min,
            Some("max") => Reduction::Max,
            _ => return op.uncovered(),
        };
        let plane_op = match name.split('_').next() {
            Some("inclusive") => PlaneOp::InclusiveScan(reduction),
            Some("exclusive") => PlaneOp::ExclusiveScan(reduction),
            _ => PlaneOp::Reduce(reduction),
        };
        let (element, _) = self.numbers(op, op.result)?;
        let wide = if element.is_narrow_float() { Element::F32 } else { element };
        let numbers = self.cast_each([element, wide], &self.operand(op, 0)?)?;
        let results: Parts = numbers.iter().map(|&number| self.among_lanes(plane_op, &[number])).collect();
        self.cast_each([wide, element], &results)
    }

    /// Waits for the cube, and reads a value that is the same for all its units.
    fn uniform_load(&mut self, op: &Op) -> Result<Parts> {
        self.b.emit(biplane_ir::Op::Barrier, &[], &[]);
        let parts = match op.words().1 {
            "uniform_load" => self.pointer(op, 0).and_then(|from| self.read(&from))?,
            _ => self.atomic_named(op, "load")?,
        };
        // No unit may change the value while another has yet to read it.
        self.b.emit(biplane_ir::Op::Barrier, &[], &[]);
        if self.control == super::Control::Masks {
            return Ok(parts);
        }
        let claim = |part| {
            let ty = self.b.kernel().ty(part);
            self.b.emit(biplane_ir::Op::AssumeUniform(Scope::Block), &[part], &[ty])[0]
        };
        Ok(parts.into_iter().map(claim).collect())
    }

    pub(super) fn sync(&mut self, op: &Op) -> Result<Parts> {
        use biplane_ir::Op::{Barrier, Fence};
        let fence = Fence(Ordering::AcqRel, Scope::Device);
        let steps = match op.typed::<SyncOp>(self.ctx)?.scope(self.ctx).0 {
            SyncScope::Unit => vec![],
            SyncScope::Plane => {
                self.b.plane(PlaneOp::Sync, &[]);
                vec![]
            }
            SyncScope::Cube => vec![Barrier],
            // The first acquires for the cube what one unit's atomic has read. The last releases what the cube wrote.
            SyncScope::Device => vec![fence.clone(), Barrier, fence],
        };
        for step in steps {
            self.b.emit(step, &[], &[]);
        }
        Ok(Parts::new())
    }
}
