//! Turns prints into records in the [log](crate::output). No check moves after this.

use super::rewrite::{Rewriter, rewrite};
use crate::{
    Access, AtomicOp, Axis, Binary, Builder, Compare, Index, Inst, Kernel, Op, Ordering, ParamKind, Scalar, Scope,
    Value, contains, output, report,
};

/// Appends the log and the launch's number to the parameters of a kernel that prints.
pub(super) fn add_params(mut kernel: Kernel) -> (Kernel, Option<[Value; 2]>) {
    if !contains(&kernel.body, &|inst| matches!(inst.op, Op::Print(_))) {
        kernel.prints.clear();
        return (kernel, None);
    }
    let (body, mut b) = (std::mem::take(&mut kernel.body), Builder::resume(kernel));
    let params = [b.param("log", ParamKind::Buffer(Access::Write)), b.param("launch", ParamKind::Scalar(Scalar::U32))];
    (Kernel { body, ..b.kernel }, Some(params))
}

/// The kernel has its report parameters too.
pub(super) fn expand_prints(kernel: Kernel, params: Option<[Value; 2]>) -> Kernel {
    crate::span!(TRACE, "prints");
    fn visit(rewriter: &mut Rewriter, inst: &Inst, params: [Value; 2]) {
        let Op::Print(index) = inst.op else {
            return rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, params));
        };
        let values = rewriter.args(inst);
        append(&mut rewriter.b, params, index, &values);
    }
    match params {
        Some(params) => rewrite(kernel, (), &mut |rewriter, inst| visit(rewriter, inst, params)),
        None => kernel,
    }
}

fn append(b: &mut Builder, [log, launch]: [Value; 2], index: u32, values: &[Value]) {
    let ([_, tag], thread, number) = (report::params(&b.kernel), b.index(Index::LinearThread), b.constant(index + 1));
    let [x, y, z] = Axis::ALL.map(|axis| b.index(Index::Block(axis)));
    let header: [_; output::HEADER_WORDS] = [
        pack(b, &[(launch, 32), (thread, 0)]),
        pack(b, &[(z, 48), (y, 32), (x, 0)]),
        pack(b, &[(tag, 32), (number, 0)]),
    ];
    let words: Vec<_> = header.into_iter().chain(values.iter().flat_map(|&value| b.words(value))).collect();

    let (start, capacity) = (count(b, log, output::ASKED, words.len()), b.constant(output::CAPACITY as u64));
    let (has_room, label) = (b.compare(Compare::Lt, start, capacity), b.label());
    let write = b.region(|b| {
        let record = b.offset(log, start, 8);
        for (position, word) in (output::RECORDS..).zip(words) {
            let address = b.offset_bytes(record, 8 * position as u64);
            b.store(address, word);
        }
        b.jump_out(label, &[]);
    });
    let lose = b.region(|b| {
        count(b, log, output::LOST, 1);
        b.jump_out(label, &[]);
    });
    b.if_else(label, has_room, [write, lose], &[]);
}

/// One word of these numbers, each shifted left.
fn pack(b: &mut Builder, fields: &[(Value, u128)]) -> Value {
    fields.iter().fold(b.constant(0_u64), |word, &(field, shift)| {
        let field = b.convert(field, Scalar::U64);
        let field = b.binary_with(Binary::Shl, field, shift);
        b.binary(Binary::Or, word, field)
    })
}

/// Adds to one of the log's counters, and gives what it was.
fn count(b: &mut Builder, log: Value, counter: usize, more: usize) -> Value {
    let args = [b.offset_bytes(log, 8 * counter as u64), b.constant(more)];
    b.atomic(AtomicOp::Add, Ordering::Relaxed, Scope::Device, Scalar::U64, &args).unwrap_or(args[1])
}
