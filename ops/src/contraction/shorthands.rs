//! The commonest operations, as functions.

use super::{
    Operation,
    fusion::{Input, Operands, Output, SumOf},
    plan::unpack,
};
use crate::{Result, tiled::Factor};
use biplane::Stream;

/// Queues `c = a × b`. It is [`Operation::matmul`].
pub fn matmul<'a, A: Input<'a>>(
    stream: &Stream,
    a: A,
    b: impl Input<'a, Factor: Factor<Sum = SumOf<'a, A>>>,
    c: impl Output<'a, SumOf<'a, A>>,
) -> Result<()> {
    Operation::matmul().run(stream, (a, b), c)
}

/// Queues `y = a × x`. It is [`Operation::matvec`], but costs the caller's build less.
pub fn matvec<'a, A: Input<'a>>(
    stream: &Stream,
    a: A,
    x: impl Input<'a, Factor: Factor<Sum = SumOf<'a, A>>>,
    y: impl Output<'a, SumOf<'a, A>>,
) -> Result<()> {
    let (layouts, mut tensors) = unpack((a, x), y);
    let plan = Operation::matvec().plan_for(stream, 2, layouts, &tensors)?;
    plan.or_fallback(stream, &mut |plan| plan.launch_untiled(stream, tensors.reborrow()))
}

/// Queues the operation of [a string](super::Maps::einsum) on one operand or a pair of them.
///
/// It reads the string each time. An [`Operation`] does so once.
pub fn einsum<'a, I: Operands<'a>>(
    stream: &Stream,
    text: &str,
    operands: I,
    result: impl Output<'a, SumOf<'a, I::Left>>,
) -> Result<()> {
    Operation::einsum(text)?.run(stream, operands, result)
}
