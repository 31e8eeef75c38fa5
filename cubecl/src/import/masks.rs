//! Barriers and matrix instructions under control that is not proved uniform.
//!
//! CubeCL takes its author's word that all threads get there, and lets those that have terminated stay away. Biplane
//! takes nobody's word. So in such a kernel every thread goes through each branch and loop that holds one of them, and
//! what it would not have run is masked.

use super::{Control, Importer, Op, Parts, Result, control::Block};
use crate::survey;
use biplane_ir::{Binary, Compare, Index, PlaneOp, Say, Scope, Type, Unary, Value};
use cubecl_core::ir::{
    dialect::{
        OperationPtrExt,
        synchronization::{SyncOp, SyncScope},
    },
    pliron::{context::Ptr, linked_list::ContainsLinkedList, operation::Operation},
};

impl Importer<'_> {
    /// With masks, the threads that must all reach an operation, or something inside it.
    pub(super) fn demand(&mut self, ptr: Ptr<Operation>) -> Option<Scope> {
        if self.control == Control::Branches {
            return None;
        } else if let Some(&demand) = self.demands.get(&ptr) {
            return demand;
        }
        let ctx = self.ctx;
        let demand = match Op::new(ctx, ptr).words() {
            ("sync", _) => {
                ptr.as_op::<SyncOp>(ctx).filter(|sync| sync.scope(ctx).0 > SyncScope::Plane).map(|_| Scope::Block)
            }
            ("plane", "uniform_load" | "atomic_uniform_load") => Some(Scope::Block),
            ("matrix", "multiply_accumulate" | "mma_manual" | "ldmatrix" | "cast") => Some(Scope::Plane),
            _ => survey::nested(ctx, ptr).map(|inner| self.demand(inner)).max().flatten(),
        };
        self.demands.insert(ptr, demand);
        demand
    }

    pub(super) fn and_active(&mut self, condition: Value) -> Value {
        let active = self.active;
        self.b.binary(Binary::And, active, condition)
    }

    pub(super) fn only_if_active(&mut self, run: impl FnOnce(&mut Self) -> Result<Parts>) -> Result<Parts> {
        let active = std::mem::replace(&mut self.active, self.b.constant(true));
        let parts = self.guarded(active, run);
        self.active = active;
        parts
    }

    /// Runs each arm in turn, with the threads that would have taken it.
    pub(super) fn choose_by_masks(&mut self, arms: &[(Value, Block)], otherwise: Block) -> Result<()> {
        let (outside, mut taken) = (self.active, self.b.constant(false));
        for &(condition, _) in arms {
            taken = self.b.binary(Binary::Or, taken, condition);
        }
        let last = (self.b.unary(Unary::Not, taken), otherwise);
        let arms: Vec<_> =
            arms.iter().chain([&last]).map(|&(condition, block)| (self.and_active(condition), block)).collect();
        self.require_one_with_barriers(&arms);
        for (active, block) in arms {
            self.active = active;
            self.block(block)?;
        }
        self.active = outside;
        Ok(())
    }

    /// On a card, a barrier in one arm would meet one in another. Arms that run in turn cannot do that.
    fn require_one_with_barriers(&mut self, arms: &[(Value, Block)]) {
        let ctx = self.ctx;
        let has_barrier =
            |&&(_, block): &&(Value, Block)| block.deref(ctx).iter(ctx).any(|op| self.demand(op) == Some(Scope::Block));
        let waiting: Vec<_> = arms.iter().filter(has_barrier).map(|&(active, _)| active).collect();
        if waiting.len() < 2 {
            return;
        }
        let mut taken = self.b.constant(false);
        for active in waiting {
            let also = self.any(Scope::Block, active);
            let both = self.b.binary(Binary::And, taken, also);
            let ok = self.b.unary(Unary::Not, both);
            self.b.check(ok, &[Say::Text("units of one cube wait at `sync_cube` in different arms of a branch")]);
            taken = self.b.binary(Binary::Or, taken, also);
        }
    }

    /// Whether a condition holds in any thread of the plane or the block, all of which are here.
    pub(super) fn any(&mut self, scope: Scope, condition: Value) -> Value {
        let b = &mut self.b;
        let in_plane = b.plane(PlaneOp::Any, &[condition]).unwrap_or(condition);
        let planes = u64::from(b.kernel().geometry.threads().div_ceil(b.kernel().target.plane_width));
        if scope == Scope::Plane || planes == 1 {
            return in_plane;
        }
        let (votes, plane, lane, zero) =
            (b.shared(4 * planes, 4), b.index(Index::Plane), b.index(Index::Lane), b.constant(0_u32));
        let (own, is_first) = (b.offset(votes, plane, 4), b.compare(Compare::Eq, lane, zero));
        let vote = b.region(|b| b.store(own, in_plane));
        b.if_then(is_first, vote);
        b.emit(biplane_ir::Op::Barrier, &[], &[]);
        let any = (0..planes).fold(in_plane, |any, plane| {
            let place = b.offset_bytes(votes, 4 * plane);
            let vote = b.load(place, Type::BOOL);
            b.binary(Binary::Or, any, vote)
        });
        b.emit(biplane_ir::Op::Barrier, &[], &[]);
        b.emit(biplane_ir::Op::AssumeUniform(Scope::Block), &[any], &[Type::BOOL])[0]
    }
}
