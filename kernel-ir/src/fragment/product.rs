//! Products of fragments, and virtual instructions as the native ones that they stand for.

use super::{FragmentType, choice};
use crate::{
    Builder, Error, Op, Pure, Value,
    target::{MatrixInstruction, Role},
};

impl MatrixInstruction {
    /// Emits `a × b + c` on each lane's vectors, whether the instruction is native or virtual.
    pub fn emit(&'static self, b: &mut Builder, [left, right, sum]: [Value; 3]) -> Value {
        let steps = self.split(b, Role::A, left).into_iter().zip(self.split(b, Role::B, right));
        steps.fold(sum, |sum, (left, right)| {
            b.emit(Op::Mma(self.executed()), &[left, right, sum], &[self.vector(Role::C)])[0]
        })
    }

    /// A factor's operand for each native instruction. Each takes the next of the values of k that the lane holds.
    fn split(&'static self, b: &mut Builder, role: Role, factor: Value) -> Vec<Value> {
        let Some(native) = self.native else { return vec![factor] };
        let depth = usize::from(role == Role::A);
        // The slots row by row of A (or column by column of B), with k rising.
        let [own, theirs] = [self, native].map(|instruction| {
            let mut slots: Vec<u32> = (0..instruction.slots(role)).collect();
            crate::sort::by_key(&mut slots, |&slot| {
                [1 - depth, depth].map(|axis| instruction.layout(role).slot_position(slot)[axis])
            });
            slots
        });
        let layout = native.layout(role);
        let (held, steps) = ((layout.outer[depth] * layout.element[depth]) as usize, (self.k / native.k) as usize);
        let operand = |step: usize| {
            let mut elements = vec![factor; theirs.len()];
            for (rank, &slot) in theirs.iter().enumerate() {
                let from = own[(rank / held * steps + step) * held + rank % held];
                elements[slot as usize] = b.pure(Pure::Extract(from as u8), &[factor], self.element(role).into());
            }
            b.pure(Pure::Vector, &elements, native.vector(role))
        };
        (0..steps).map(operand).collect()
    }
}

/// The parts of `a × b + c`, from the types and parts of those three. They are m×k, k×n and m×n.
pub fn multiply_accumulate(
    b: &mut Builder,
    types: [FragmentType; 3],
    [left, right, sums]: [&[Value]; 3],
) -> Result<Vec<Value>, Error> {
    let Some(native) = native_for(b, types) else {
        let operands = types.map(|ty| {
            let [rows, columns] = ty.layout().shape();
            format!("{} in {rows}×{columns} parts", ty.kind.map_or(ty.element.to_string(), |kind| kind.to_string()))
        });
        return Err(Error::NoProduct {
            at: b.location().clone(),
            target: b.kernel().target,
            operands: operands.into(),
        });
    };
    let [left, right] = [(types[0], left), (types[1], right)]
        .map(|(ty, parts)| parts.iter().map(|&part| ty.instruction.split(b, ty.role, part)).collect::<Vec<_>>());
    let (deep, across, mut sums) = (types[0].tiles()[1], types[1].tiles()[1], sums.to_vec());
    // Neighbouring instructions write different accumulators, so none waits for the last.
    for (k, step) in (0..deep).flat_map(|k| (0..left[0].len()).map(move |step| (k, step))) {
        for (tile, sum) in sums.iter_mut().enumerate() {
            let mut args = [left[tile / across * deep + k][step], right[k * across + tile % across][step], *sum];
            if choice::swaps_factors(native) {
                args.swap(0, 1);
            }
            *sum = b.emit(Op::Mma(native), &args, &[native.vector(Role::C)])[0];
        }
    }
    Ok(sums)
}

/// The native instruction that has the factors' layouts and all three types.
fn native_for(b: &Builder, [left, right, sum]: [FragmentType; 3]) -> Option<&'static MatrixInstruction> {
    let [own, other] = [left, right].map(|ty| ty.instruction);
    let factors = |instruction: &MatrixInstruction| [Role::A, Role::B].map(|role| instruction.wide_layout(role));
    let mut elements = [own.elements[0], other.elements[1], sum.kind?];
    if choice::swaps_factors(own) {
        elements.swap(0, 1);
    }
    let agree = factors(own) == factors(other) && factors(own.executed()) == factors(other.executed());
    b.kernel().target.matrix_instructions.iter().copied().find(|native| {
        (native.native, native.elements, factors(native)) == (None, elements, factors(own.executed()))
            && choice::layout(native, Role::C) == sum.layout()
            && agree
    })
}
