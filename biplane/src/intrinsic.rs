//! What the functions that stand for instructions share.

use biplane_front::{Flow, Intrinsic};
use biplane_ir::{Compare, Index, Op, Say, Scalar, Scope, Value, asynchronous::AsyncOp, target::Feature};

/// The body, on the host, of what exists only on a device.
#[track_caller]
pub fn only_in_kernels(name: &str) -> ! {
    panic!("`{name}` has a meaning only in a kernel, but it was called on the host")
}

/// One of the thread's indices, as a `usize`.
pub fn index(call: &mut Intrinsic<'_>, index: Index) -> Flow<Vec<Value>> {
    let value = call.builder().index(index);
    Ok(vec![call.builder().convert(value, Scalar::U64)])
}

/// A size that is known as the kernel is compiled, as a `usize`.
pub fn size(call: &mut Intrinsic<'_>, size: impl FnOnce(&biplane_ir::Kernel) -> u32) -> Flow<Vec<Value>> {
    let size = size(call.builder().kernel());
    Ok(vec![call.builder().constant(u64::from(size))])
}

/// Whether the target has a feature, as a `bool`.
pub fn has(call: &mut Intrinsic<'_>, feature: Feature) -> Flow<Vec<Value>> {
    let has = call.builder().kernel().target.has(feature);
    Ok(vec![call.builder().constant(has)])
}

/// An asynchronous instruction with no operands.
pub fn issue(call: &mut Intrinsic<'_>, op: AsyncOp) -> Flow<Vec<Value>> {
    call.builder().issue(op, &[]);
    Ok(Vec::new())
}

/// The values of the choice at an index. It costs nothing where the index turns out to be a constant.
pub fn pick(call: &mut Intrinsic<'_>, what: &str, index: Value, choices: Vec<Vec<Value>>) -> Flow<Vec<Value>> {
    let (count, b) = (choices.len(), call.builder());
    let limit = b.constant(count as u64);
    let ok = b.compare(Compare::Lt, index, limit);
    call.check(
        ok,
        &[Say::Text(&format!("there is no {what} ")), Say::Value(index), Say::Text(&format!(" among {count}"))],
    )?;
    let b = call.builder();
    let either = |(_, others): (u64, Vec<Value>), (position, own): (u64, Vec<Value>)| {
        let constant = b.constant(position);
        let chosen = b.compare(Compare::Eq, index, constant);
        (position, own.into_iter().zip(others).map(|(own, other)| b.select(chosen, own, other)).collect())
    };
    Ok((0..).zip(choices).reduce(either).unwrap_or_default().1)
}

/// States that the argument is the same in the whole scope.
pub fn uniform(call: &mut Intrinsic<'_>, scope: Scope) -> Flow<Vec<Value>> {
    let (parts, b) = (call.arg(0), call.builder());
    Ok(parts.into_iter().map(|part| b.emit(Op::AssumeUniform(scope), &[part], &[b.kernel().ty(part)])[0]).collect())
}
