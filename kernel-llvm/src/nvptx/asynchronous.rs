//! Asynchronous copies, `mbarrier`, clusters and wgmma, as inline PTX.
//!
//! LLVM has no intrinsic for wgmma, and those for the rest change from one version to the next.

use crate::{
    emitter::{Emitter, Ty, Val, space},
    vendor::{Issue, Vendor},
};
use biplane_ir::{
    Inst, Op,
    asynchronous::{AsyncOp, group::Descriptor},
    contains,
    target::{Element, Feature, GroupInstruction},
};
use inkwell::{
    attributes::AttributeLoc,
    types::BasicType,
    values::{BasicMetadataValueEnum, FunctionValue, InstructionOpcode as Opcode},
};

/// How long a patient test of a phase may sleep.
const PATIENCE_NANOSECONDS: u32 = 10_000_000;

pub(super) fn issue<'c>(nvptx: &dyn Vendor, e: &Emitter<'c>, issue: &Issue<'_, 'c>) -> Vec<Val<'c>> {
    use AsyncOp::*;
    let Issue { op, args, results, kernel, maps } = *issue;
    let shared = |at: usize| address(e, args[at]);
    let remote =
        || assembly(e, "mapa.shared::cluster.u32 $0, $1, $2;", &[e.int_type(32)], &[shared(0), args[1]], &[])[0];
    let bits = |ty: Ty<'c>| if ty == e.int_type(64) || ty == e.context.f64_type().into() { 64 } else { 32 };
    let (text, inputs): (String, Vec<Val<'c>>) = match op {
        Copy { bytes, .. } => {
            // Only the widest form can bypass the first cache.
            let (cache, read) =
                (if bytes == 16 { "cg" } else { "ca" }, e.select(args[2], e.constant(bytes), e.constant(0_u32)));
            (
                format!("cp.async.{cache}.shared.global [$0], [$1], {bytes}, $2;"),
                vec![shared(0), e.to_space(args[1], space::GLOBAL), read],
            )
        }
        CommitCopies => ("cp.async.commit_group;".into(), vec![]),
        WaitCopies { pending } => (format!("cp.async.wait_group {pending};"), vec![]),

        InitBarrier => ("mbarrier.init.shared::cta.b64 [$0], $1;".into(), vec![shared(0), args[1]]),
        RetireBarrier => ("mbarrier.inval.shared::cta.b64 [$0];".into(), vec![shared(0)]),
        PublishBarriers => {
            assembly(e, "fence.mbarrier_init.release.cluster;", &[], &[], &[]);
            if kernel.cluster.is_some() {
                cluster_barrier(e)
            } else {
                nvptx.barrier(e)
            }
            return Vec::new();
        }
        Arrive => ("mbarrier.arrive.shared::cta.b64 _, [$0];".into(), vec![shared(0)]),
        Expect { arrives: true } => {
            ("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;".into(), vec![shared(0), args[1]])
        }
        Expect { arrives: false } => {
            ("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [$0], $1;".into(), vec![shared(0), args[1]])
        }
        Forgo => ("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [$0], $1;".into(), vec![shared(0), args[1]]),
        ArriveAt { publishes } => {
            let scope = if publishes { ".release.cluster" } else { "" };
            (format!("mbarrier.arrive{scope}.shared::cluster.b64 _, [$0];"), vec![remote()])
        }
        WaitPhase => {
            let test = format!("{} ended, [$0], $1;", test_name(kernel));
            (format!("{{\n.reg .pred ended;\nretry:\n{test}\n@!ended bra retry;\n}}"), vec![shared(0), args[1]])
        }
        TestPhase { patient } => {
            let hint = if patient { format!(", {PATIENCE_NANOSECONDS}") } else { String::new() };
            (format!("{} $0, [$1], $2{hint};", test_name(kernel)), vec![shared(0), args[1]])
        }

        LoadTensor { map, peers } => {
            let (rank, corner, multicast) = (args.len() - 3, list(3..args.len()), peers.count > 1);
            let mut inputs = [&[shared(0), shared(1), maps[map as usize]], &args[3..]].concat();
            let (form, mask) =
                if multicast { (".multicast::cluster", format!(", ${}", inputs.len())) } else { ("", String::new()) };
            let pattern = e.constant(peers.distances().map(|distance| 1_u32 << distance).sum::<u32>());
            inputs.extend(multicast.then(|| e.resize(e.binary(Opcode::Shl, pattern, args[2]), 16, false)));
            let name =
                format!("cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes{form}");
            (format!("{name} [$0], [$2, {corner}], [$1]{mask};"), inputs)
        }
        StoreTensor { map, adds } => {
            let (rank, corner) = (args.len() - 1, list(2..args.len() + 1));
            let inputs = [&[shared(0), maps[map as usize]], &args[1..]].concat();
            let (kind, op) = if adds { (".reduce", ".add") } else { ("", "") };
            (
                format!("cp{kind}.async.bulk.tensor.{rank}d.global.shared::cta{op}.bulk_group [$1, {corner}], [$0];"),
                inputs,
            )
        }
        CommitStores => ("cp.async.bulk.commit_group;".into(), vec![]),
        WaitStores { pending, reads_only } => {
            (format!("cp.async.bulk.wait_group{} {pending};", if reads_only { ".read" } else { "" }), vec![])
        }
        ProxyFence => ("fence.proxy.async.shared::cta;".into(), vec![]),
        GlobalProxyFence => ("fence.proxy.async.global;".into(), vec![]),

        NamedBarrier { threads, waits } => {
            (format!("bar.{} $0, {threads};", if waits { "sync" } else { "arrive" }), args.into())
        }
        ClusterBarrier => {
            cluster_barrier(e);
            return Vec::new();
        }
        ClusterMeeting => {
            assembly(e, "barrier.cluster.arrive.relaxed.aligned;", &[], &[], &[]);
            ("barrier.cluster.wait.aligned;".into(), vec![])
        }
        // A fence for the block alone will not do: another block's read can overtake a write that is still queued.
        Post => ("fence.acq_rel.cluster;".into(), vec![]),
        LoadPosted => (format!("ld.acquire.cluster.shared::cluster.b{} $0, [$1];", bits(results[0])), vec![remote()]),
        LoadRemote => (format!("ld.shared::cluster.b{} $0, [$1];", bits(results[0])), vec![remote()]),
        StoreRemote => (format!("st.shared::cluster.b{} [$0], $1;", bits(args[2].get_type())), vec![remote(), args[2]]),
        Tally { remote: is_remote } => {
            let (space, place) = if is_remote { ("cluster", remote()) } else { ("cta", shared(0)) };
            (format!("red.relaxed.cluster.shared::{space}.add.u32 [$0], $1;"), vec![place, args[args.len() - 1]])
        }

        GroupFence => return assembly(e, "wgmma.fence.sync.aligned;", results, &[], args),
        GroupProduct { instruction, a, b } => return product(e, instruction, a, b, args, results),
        CommitProducts => ("wgmma.commit_group.sync.aligned;".into(), vec![]),
        WaitProducts { pending } => {
            return assembly(e, &format!("wgmma.wait_group.sync.aligned {pending};"), results, &[], args);
        }
        StoreMatrices => {
            let (count, words) = (args.len() - 1, list(1..args.len()));
            (
                format!("stmatrix.sync.aligned.m8n8.x{count}.shared.b16 [$0], {words};"),
                [&[shared(0)], &args[1..]].concat(),
            )
        }
        SetRegisters { count, more } => {
            // The assembler ignores the instruction unless it knows how many registers a thread starts with.
            let bound = e.context.create_string_attribute("nvvm.minctasm", "1");
            e.current_block().get_parent().inspect(|function| function.add_attribute(AttributeLoc::Function, bound));
            (format!("setmaxnreg.{}.sync.aligned.u32 {count};", if more { "inc" } else { "dec" }), vec![])
        }
        Prefetch => ("prefetch.L2 [$0];".into(), vec![args[0]]),
        AdmitLater | AwaitEarlier if !kernel.target.has(Feature::HeadStarts) => return Vec::new(),
        AdmitLater => ("griddepcontrol.launch_dependents;".into(), vec![]),
        AwaitEarlier => ("griddepcontrol.wait;".into(), vec![]),
        // The assembler schedules by itself.
        ScheduleBarrier | ScheduleGroup { .. } | Priority(_) => return Vec::new(),
        StartTile(_) | LandTile(_) | LoadTile { .. } | StoreTile { .. } | DirectLoad { .. } => {
            return issue.refuse(e);
        }
    };
    assembly(e, &text, results, &inputs, &[])
}

/// Says how large a cluster is, and lets copies read tensor maps where the launch put them.
pub(super) fn declare(e: &Emitter<'_>, function: FunctionValue<'_>, kernel: &biplane_ir::Kernel) {
    if let Some(blocks) = kernel.cluster {
        let size = e.context.create_string_attribute("nvvm.cluster_dim", &format!("{blocks},1,1"));
        function.add_attribute(AttributeLoc::Function, size);
    }
    for (_, position) in
        kernel.params.iter().zip(0..).filter(|(param, _)| param.kind == biplane_ir::ParamKind::TensorMap)
    {
        function
            .add_attribute(AttributeLoc::Param(position), e.context.create_string_attribute("nvvm.grid_constant", ""));
    }
}

/// A test has the block's scope, unless other blocks pass writes on by their arrivals.
fn test_name(kernel: &biplane_ir::Kernel) -> String {
    let publishes = |inst: &Inst| matches!(inst.op, Op::Async(AsyncOp::ArriveAt { publishes: true }));
    let scope = if kernel.cluster.is_some() && contains(&kernel.body, &publishes) { ".acquire.cluster" } else { "" };
    format!("mbarrier.try_wait.parity{scope}.shared::cta.b64")
}

fn cluster_barrier(e: &Emitter<'_>) {
    for half in ["arrive", "wait"] {
        assembly(e, &format!("barrier.cluster.{half}.aligned;"), &[], &[], &[]);
    }
}

fn product<'c>(
    e: &Emitter<'c>,
    instruction: GroupInstruction,
    a: Option<Descriptor>,
    b: Descriptor,
    args: &[Val<'c>],
    results: &[Ty<'c>],
) -> Vec<Val<'c>> {
    let (factors, sums) = args.split_at(if a.is_some() { 2 } else { 5 });
    let (mut inputs, first) = (factors.to_vec(), results.len());
    for (position, form) in [(0, a), (factors.len() - 1, Some(b))] {
        inputs[position] = form.map_or(inputs[position], |form| descriptor(e, factors[position], form));
    }
    let left = if a.is_some() { format!("${first}") } else { list(first..first + 4) };
    // Any sums are kept, neither factor is negated, and then those in shared memory say whether they are transposed.
    let mut flags = vec![true; if instruction.elements[0] == Element::I8 { 1 } else { 3 }];
    flags[0] = !sums.is_empty();
    flags.extend(a.iter().chain([&b]).filter(|_| instruction.transposes()).map(|form| form.transposed));
    let flags: String = flags.into_iter().map(|flag| format!(", {}", u8::from(flag))).collect();
    let text = format!("{instruction} {}, {left}, ${}{flags};", list(0..first), first + inputs.len() - 1);
    assembly(e, &text, results, &inputs, sums)
}

/// Each field counts 16 bytes: the start is at bit 0, the leading offset at 16, and the stride at 32.
fn descriptor<'c>(e: &Emitter<'c>, tile: Val<'c>, form: Descriptor) -> Val<'c> {
    let base = e.binary_with(Opcode::And, e.binary_with(Opcode::LShr, address(e, tile), 4), 0x3fff);
    let low = e.binary_with(Opcode::Add, base, (form.start >> 4 | form.leading >> 4 << 16).into());
    let mode = 8 - u128::from(form.swizzle.ilog2());
    e.binary_with(Opcode::Or, e.resize(low, 64, false), u128::from(form.stride >> 4) << 32 | mode << 62)
}

fn address<'c>(e: &Emitter<'c>, pointer: Val<'c>) -> Val<'c> {
    e.cast(Opcode::PtrToInt, e.to_space(pointer, space::SHARED), e.int_type(32))
}

fn list(operands: std::ops::Range<usize>) -> String {
    format!("{{{}}}", operands.map(|operand| format!("${operand}")).collect::<Vec<_>>().join(", "))
}

/// One instruction that may touch any memory. Operands count the results first. `tied` values are in the results'
/// registers beforehand, which keeps LLVM from moving their uses across it.
pub(super) fn assembly<'c>(
    e: &Emitter<'c>,
    text: &str,
    results: &[Ty<'c>],
    inputs: &[Val<'c>],
    tied: &[Val<'c>],
) -> Vec<Val<'c>> {
    let class = |ty: Ty<'c>| match ty {
        Ty::FloatType(float) if float.get_bit_width() == 32 => "f",
        Ty::FloatType(_) => "d",
        Ty::IntType(int) => [(1, "b"), (16, "h"), (32, "r"), (128, "q")]
            .into_iter()
            .find(|class| class.0 == int.get_bit_width())
            .map_or("l", |class| class.1),
        _ => "l",
    };
    let mut constraints: Vec<String> = results.iter().map(|&ty| format!("={}", class(ty))).collect();
    constraints.extend(inputs.iter().map(|input| class(input.get_type()).to_owned()));
    constraints.extend((0..tied.len()).map(|result| result.to_string()).chain(["~{memory}".into()]));

    let params: Vec<_> = inputs.iter().chain(tied).map(|arg| arg.get_type().into()).collect();
    let ty = match results {
        [] => e.context.void_type().fn_type(&params, false),
        [only] => only.fn_type(&params, false),
        _ => e.context.struct_type(results, false).fn_type(&params, false),
    };
    let code = e.context.create_inline_asm(ty, text.into(), constraints.join(","), true, false, None, false);
    let args: Vec<BasicMetadataValueEnum<'_>> = inputs.iter().chain(tied).map(|&arg| arg.into()).collect();
    let call = e.built(e.builder.build_indirect_call(ty, code, &args, ""));
    call.inspect(|call| call.add_attribute(AttributeLoc::Function, e.attribute("convergent", 0)));
    match call.and_then(|call| call.try_as_basic_value().basic()) {
        Some(whole) if results.len() > 1 => (0..results.len() as u32).map(|index| e.extract(whole, index)).collect(),
        only => only.into_iter().collect(),
    }
}
