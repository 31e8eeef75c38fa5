//! Atomics. CubeCL's order nothing by themselves.

use super::{Error, Importer, Op, Parts, Result, Ty, types::Element};
use biplane_ir::{AtomicOp, Compare, Ordering, Scalar, Scope, Unary, Value};
use cubecl_core::ir::AddressSpace;

const COMPARE_EXCHANGE: AtomicOp = AtomicOp::CompareExchange { failure: Ordering::Relaxed };

/// Where an atomic number is.
#[derive(Clone, Copy)]
struct Cell {
    address: Value,
    scope: Scope,
}

/// The unsigned integer of a size, if there is one.
pub fn word_of(bytes: u64) -> Option<Scalar> {
    use Scalar::*;
    [U8, U16, U32, U64, U128].into_iter().find(|word| u64::from(word.bytes()) == bytes)
}

impl Importer<'_> {
    pub(super) fn atomic(&mut self, op: &Op) -> Result<Parts> {
        let name = op.words().1;
        self.atomic_named(op, name.split_once('_').filter(|(kind, _)| kind.len() == 1).map_or(name, |(_, name)| name))
    }

    pub(super) fn atomic_named(&mut self, op: &Op, name: &str) -> Result<Parts> {
        let pointer = self.pointer(op, 0)?;
        let Ty::Numbers(element, _) = *pointer.to else { return op.malformed("points to no number") };
        let operands = (1..op.operands.len()).map(|position| self.operand(op, position)).collect::<Result<Vec<_>>>()?;
        let scope = if pointer.space == AddressSpace::Shared { Scope::Block } else { Scope::Device };
        let (cell, bytes) = (Cell { address: pointer.address, scope }, pointer.to.bytes());
        let atomic = match name {
            "load" => AtomicOp::Load,
            "store" => AtomicOp::Store,
            "exchange" => AtomicOp::Swap,
            "compare_exchange_weak" => COMPARE_EXCHANGE,
            "add" => AtomicOp::Add,
            "sub" => AtomicOp::Sub,
            "min" => AtomicOp::Min,
            "max" => AtomicOp::Max,
            "and" => AtomicOp::And,
            "or" => AtomicOp::Or,
            "xor" => AtomicOp::Xor,
            _ => return op.uncovered(),
        };
        let allowed = self.and_active(pointer.in_bounds);
        self.guarded(allowed, |this| match (atomic, &operands[..]) {
            (AtomicOp::Load | AtomicOp::Store | AtomicOp::Swap | COMPARE_EXCHANGE, _) => {
                let refusal = || Error::Uncovered(format!("operation `{}` on {bytes} bytes", op.name));
                let word = word_of(bytes).ok_or_else(refusal)?;
                this.b.require_atomic(atomic, word)?;
                let words: Parts = operands.iter().flat_map(|numbers| this.regroup(numbers, word)).collect();
                let old = this.relaxed(atomic, cell, word, &words);
                Ok(this.regroup(old.as_slice(), element.scalar))
            }
            (_, [numbers]) => this.update(name, atomic, cell, element, numbers),
            _ => op.malformed("has other operands than a pointer and a number"),
        })
    }

    fn relaxed(&mut self, op: AtomicOp, cell: Cell, scalar: Scalar, operands: &[Value]) -> Option<Value> {
        self.b.atomic(op, Ordering::Relaxed, cell.scope, scalar, &[&[cell.address], operands].concat())
    }

    /// Updates each number of a vector by itself, or narrow ones up to four bytes at a time, and gives the old ones.
    fn update(&mut self, name: &str, op: AtomicOp, cell: Cell, element: Element, numbers: &[Value]) -> Result<Parts> {
        let (scalar, mut old) = (element.scalar, Parts::new());
        let together = (1 << numbers.len().trailing_zeros()).min(4_u32.div_ceil(scalar.bytes()));
        let bytes = u64::from(together * scalar.bytes());
        let word = word_of(bytes).unwrap_or(scalar.unsigned());
        for (position, numbers) in (0..).zip(numbers.chunks(together as usize)) {
            let cell = Cell { address: self.b.offset_bytes(cell.address, position * bytes), ..cell };
            match (op, numbers, element.is_narrow_float()) {
                (_, [_], false) if scalar.is_int() || op == AtomicOp::Add => {
                    old.extend(self.relaxed(op, cell, scalar, numbers));
                }
                (AtomicOp::Sub, &[number], false) => {
                    let negated = self.b.unary(Unary::Neg, number);
                    old.extend(self.relaxed(AtomicOp::Add, cell, scalar, &[negated]));
                }
                _ => old.extend(self.update_by_trying(name, cell, word, element, numbers)?),
            }
        }
        Ok(old)
    }

    /// Tries to replace a word until no other thread has changed it meanwhile.
    fn update_by_trying(
        &mut self,
        name: &str,
        cell: Cell,
        word: Scalar,
        element: Element,
        numbers: &[Value],
    ) -> Result<Parts> {
        let first = self.relaxed(AtomicOp::Load, cell, word, &[]).unwrap_or(cell.address);
        let latest = self.variable(first);
        let attempt = |this: &mut Self| {
            let (expected, mut new) = (this.b.load(latest, word), Parts::new());
            for (old, &number) in this.regroup(&[expected], element.scalar).into_iter().zip(numbers) {
                let result = this.compute(name, [element; 2], &[old, number])?;
                new.push(result.ok_or_else(|| Error::Uncovered(format!("atomic `{name}` of `{}`", element.kind)))?);
            }
            let new = this.regroup(&new, word)[0];
            let found = this.relaxed(COMPARE_EXCHANGE, cell, word, &[expected, new]).unwrap_or(expected);
            this.b.store(latest, found);
            Ok(this.b.compare(Compare::Ne, found, expected))
        };
        self.repeat(None, attempt, |_| Ok(()))?;
        let old = self.b.load(latest, word);
        Ok(self.regroup(&[old], element.scalar))
    }
}
