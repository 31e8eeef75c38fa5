//! Tells when one comparison implies another, as that of a tile's last row does those of the rows before it.

use super::{Knowledge, Linear};
use crate::{Binary, Kernel, Pure, Value, Wrap};
use smallvec::SmallVec;

type Terms = SmallVec<[(Value, i64); 4]>;

/// The part of a margin that neighbouring elements have in common.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    terms: Terms,
    /// Each with its factor, and with the constants of its operands left out.
    products: Vec<([Terms; 2], i64)>,
}

/// Splits the sum that is non-negative exactly when `ok` holds. Of two conditions of one kind, the one whose rest is
/// sure to be no greater implies the other.
pub(crate) fn split_margin(kernel: &Kernel, knowledge: &Knowledge, ok: Value) -> (Kind, Linear) {
    let margin = knowledge.margin(kernel, ok, true).unwrap_or(Linear::value(ok).plus(-1));
    let (mut kind, mut rest) = (Kind::default(), Linear::constant(margin.constant));
    for (value, factor) in margin.terms {
        if let Some((operands, added)) = expand(knowledge, value)
            && let Some(sum) = rest.add_scaled(factor.into(), &added)
        {
            kind.products.push((operands, factor));
            rest = sum;
        } else {
            kind.terms.push((value, factor));
        }
    }
    (kind, rest)
}

/// An exact product `(a + m) × (b + n)`, as `a`, `b`, and what it has more than `a × b`.
fn expand(knowledge: &Knowledge, product: Value) -> Option<([Terms; 2], Linear)> {
    let (Pure::Binary(Binary::Mul), &[x, y], wrap) = knowledge.definition(product)? else { return None };
    let [x, y] = [x, y].map(|operand| knowledge.linear(operand));
    let added = y.scaled(x.constant)?.add_scaled(y.constant, &x.clone().plus(-x.constant))?;
    (wrap != Wrap::default()).then_some(([x.terms, y.terms], added))
}
