//! `Barrier`, and the copies that it waits for.
//!
//! A barrier is two words on every target: the arrivals in a phase, and the arrivals so far. `memcpy_async` copies at
//! once, and a unit waits for its `copy_async`s before it arrives.

use super::{Importer, Op, Parts, Result, Ty, memory::Pointer};
use biplane_ir::{AtomicOp, Binary, Compare, Index, Ordering, Scalar, Scope, Unary, Value, asynchronous::AsyncOp};
use cubecl_core::ir::{
    AddressSpace,
    dialect::barrier::{CopyAsyncOp, MemCopyAsyncOp},
};
use smallvec::smallvec;
use std::rc::Rc;

impl Importer<'_> {
    pub(super) fn barrier(&mut self, op: &Op) -> Result<Parts> {
        let first = self.pointer(op, 0)?;
        match op.words().1 {
            "init" => {
                let words = [self.number(op, 1)?, self.b.constant(0_u32)];
                self.write(&first, &words)?;
            }
            "arrive" => return Ok(smallvec![self.arrive(&first)]),
            "wait" => self.wait(&first, self.number(op, 1)?)?,
            "arrive_and_wait" => {
                let token = self.arrive(&first);
                self.wait(&first, token)?;
            }
            "wait_parity" => {
                let (parity, per_phase) = (self.number(op, 1)?, self.b.load(first.address, Scalar::U32));
                self.spin(&first, |this, arrivals| {
                    let phase = this.divide(Binary::Div, arrivals, per_phase);
                    let [phase, parity] = [phase, parity].map(|number| this.b.binary_with(Binary::And, number, 1));
                    this.b.compare(Compare::Eq, phase, parity)
                })?;
            }
            "memcpy_async" => self.copy_slice(op)?,
            "copy_async" => self.copy_chunk(op, &first)?,
            "commit_copy_async" => self.b.issue(AsyncOp::CommitCopies, &[]),
            _ => return op.uncovered(),
        }
        Ok(Parts::new())
    }

    /// Gives the number of arrivals at which this phase ends.
    fn arrive(&mut self, barrier: &Pointer) -> Value {
        if self.survey.commits_copies {
            self.b.issue(AsyncOp::WaitCopies { pending: 0 }, &[]);
        }
        let (one, per_phase) = (self.b.constant(1_u32), self.b.load(barrier.address, Scalar::U32));
        let counter = self.b.offset_bytes(barrier.address, 4);
        let earlier = if barrier.space == AddressSpace::Local {
            let earlier = self.b.load(counter, Scalar::U32);
            let now = self.b.binary(Binary::Add, earlier, one);
            self.b.store(counter, now);
            earlier
        } else {
            self.b.atomic(AtomicOp::Add, Ordering::Release, Scope::Block, Scalar::U32, &[counter, one]).unwrap_or(one)
        };
        let phase = self.divide(Binary::Div, earlier, per_phase);
        self.scaled_sum(phase, per_phase, per_phase)
    }

    fn wait(&mut self, barrier: &Pointer, token: Value) -> Result<()> {
        self.spin(barrier, |this, arrivals| this.b.compare(Compare::Lt, arrivals, token))
    }

    /// Reads the arrivals for as long as `is_early` gives true. A unit's own barrier has nobody to wait for.
    fn spin(&mut self, barrier: &Pointer, is_early: impl FnOnce(&mut Self, Value) -> Value) -> Result<()> {
        if barrier.space == AddressSpace::Local {
            return Ok(());
        }
        let counter = self.b.offset_bytes(barrier.address, 4);
        let test = |this: &mut Self| {
            let arrivals = this.b.atomic(AtomicOp::Load, Ordering::Acquire, Scope::Block, Scalar::U32, &[counter]);
            Ok(is_early(this, arrivals.unwrap_or(counter)))
        };
        self.repeat(None, test, |_| Ok(()))
    }

    fn copy_slice(&mut self, op: &Op) -> Result<()> {
        let (from, to, len) = (self.pointer(op, 1)?, self.pointer(op, 2)?, self.number(op, 3)?);
        let (start, step) = match op.typed::<MemCopyAsyncOp>(self.ctx)?.cooperative(self.ctx).0 {
            true => (self.b.index(Index::LinearThread), self.b.kernel().geometry.threads()),
            false => (self.b.constant(0_u32), 1),
        };
        let bounds = [self.convert(start, self.scalar(len)), len, self.b.constant(step)];
        self.count(None, bounds, |this, position| this.copy_element(&from, &to, position))
    }

    /// Copies a few bytes to shared memory. Those that are past the source's length are zeros.
    fn copy_chunk(&mut self, op: &Op, from: &Pointer) -> Result<()> {
        let (to, available) = (self.pointer(op, 1)?, self.number(op, 2)?);
        let bytes = op.typed::<CopyAsyncOp>(self.ctx)?.copy_length(self.ctx).0 as u32;
        self.b.require(biplane::Feature::AsyncCopies)?;
        let (&Ty::Numbers(element, _), true) = (&*from.to, self.b.kernel().target.copy_sizes().contains(&bytes)) else {
            return op.malformed("copies other than 4, 8 or 16 bytes of numbers");
        };
        let [zero, size] = [0, bytes].map(|bound| self.like(available, bound.into()));
        let (is_whole, is_empty) =
            (self.b.compare(Compare::Le, size, available), self.b.compare(Compare::Eq, available, zero));
        let is_simple = self.b.binary(Binary::Or, is_whole, is_empty);
        let reads = self.b.binary(Binary::And, is_whole, from.in_bounds);
        let copy = self.b.region(|b| b.issue(AsyncOp::Copy { bytes, align: 1 }, &[to.address, from.address, reads]));
        self.b.if_then(is_simple, copy);
        let is_part = self.b.unary(Unary::Not, is_simple);
        self.when(is_part, |this| {
            let number = Rc::new(Ty::Numbers(element, 1));
            let to = Pointer { to: number.clone(), ..to };
            for position in 0..bytes / element.scalar.bytes() {
                let start = this.like(available, (position * element.scalar.bytes()).into());
                let from =
                    Pointer { to: number.clone(), in_bounds: this.b.compare(Compare::Lt, start, available), ..*from };
                let position = this.b.constant(position);
                this.copy_element(&from, &to, position)?;
            }
            Ok(())
        })
    }
}
