//! Structured control flow, as blocks and branches.

use super::{
    Lowering,
    round::{Round, TIGHT_ROUNDS},
};
use crate::{
    emitter::{Emitter, Val},
    error::Error,
};
use biplane_ir::{Inst, Label, Op, Unroll, Value};
use inkwell::{
    basic_block::BasicBlock,
    llvm_sys::{core, debuginfo},
    values::{AsValueRef, InstructionValue, MetadataValue, PhiValue},
};

/// How much likelier a thread is to pass a check than to fail it. LLVM uses this for `__builtin_expect`.
const LIKELY: u32 = 2000;

/// A block, and the values that jumps bring to it.
struct Landing<'c> {
    block: BasicBlock<'c>,
    phis: Vec<PhiValue<'c>>,
}

/// Where the jumps to a label go.
pub(super) struct Jumps<'c> {
    label: Label,
    out: Landing<'c>,
    /// A loop's header, and the metadata that its back edges carry.
    back: Option<(Landing<'c>, Option<MetadataValue<'c>>)>,
}

impl<'c> Landing<'c> {
    fn jump(&self, e: &Emitter<'c>, args: &[Val<'c>]) -> Option<InstructionValue<'c>> {
        for (phi, arg) in self.phis.iter().zip(args) {
            phi.add_incoming(&[(arg, e.current_block())]);
        }
        e.built(e.builder.build_unconditional_branch(self.block))
    }
}

impl<'c> Lowering<'_, 'c> {
    pub(super) fn body(&mut self) {
        let (e, kernel) = (self.e, self.kernel);
        self.construct(Label::KERNEL, &[], |this| {
            // The entry block gets its branch now, so that locals can go before it.
            let start = this.landing("start", &[]);
            start.jump(e, &[]);
            e.builder.position_at_end(start.block);
            this.region(&kernel.body);
        });
        e.built(e.builder.build_return(None));
    }

    pub(super) fn block(&mut self, inst: &Inst, label: Label, body: &[Inst]) {
        self.construct(label, &inst.results, |this| this.region(body));
    }

    pub(super) fn branch(&mut self, inst: &Inst, label: Label, condition: Val<'c>, arms: [&[Inst]; 2]) {
        let e = self.e;
        self.construct(label, &inst.results, |this| {
            let [otherwise, then] = ["else", "then"].map(|name| e.block(name));
            let branch = e.built(e.builder.build_conditional_branch(condition.into_int_value(), then, otherwise));
            let cold = arms.map(|arm| this.survey.is_cold(arm));
            if let Some(branch) = branch.filter(|_| cold[0] != cold[1]) {
                let [then, otherwise] = cold.map(|cold| e.constant(if cold { 1 } else { LIKELY }).into());
                e.annotate_instruction(
                    branch,
                    "prof",
                    &[e.context.metadata_string("branch_weights").into(), then, otherwise],
                );
            }
            for (block, arm) in [then, otherwise].into_iter().zip(arms) {
                e.builder.position_at_end(block);
                this.region(arm);
            }
        });
    }

    pub(super) fn repeat(&mut self, inst: &Inst, label: Label, params: &[Value], first: &[Val<'c>], body: &[Inst]) {
        self.construct(label, &inst.results, |this| {
            let header = this.landing("loop", params);
            header.jump(this.e, first);
            this.land(&header, params);
            let round = Round::of(body);
            let hint = match inst.op {
                Op::Loop { unroll: Unroll::Never, .. } => Some(("llvm.loop.unroll.disable", None)),
                _ if this.survey.wants_unrolling(label) => Some(("llvm.loop.unroll.full", None)),
                _ => round.is_tight(this.kernel, inst).then_some(("llvm.loop.unroll.count", Some(TIGHT_ROUNDS))),
            };
            let hints = hint.map(|(name, number)| loop_hint(this.e, name, number));
            if let Some(jumps) = this.jumps.last_mut() {
                jumps.back = Some((header, hints));
            }
            round.instructions().for_each(|inst| this.region(std::slice::from_ref(inst)));
        });
    }

    pub(super) fn jump_out(&self, label: Label, results: &[Val<'c>]) {
        match self.jumps.iter().rfind(|jumps| jumps.label == label) {
            Some(jumps) => _ = jumps.out.jump(self.e, results),
            None => self.e.fail(Error::Malformed(format!("a break to {label} from outside it"))),
        }
    }

    pub(super) fn jump_back(&self, label: Label, next: &[Val<'c>]) {
        let e = self.e;
        let Some((header, hints)) =
            self.jumps.iter().rfind(|jumps| jumps.label == label).and_then(|jumps| jumps.back.as_ref())
        else {
            return e.fail(Error::Malformed(format!("a continue to {label}, which is no enclosing loop")));
        };
        if let (Some(branch), Some(hints)) = (header.jump(e, next), hints) {
            e.built(branch.set_metadata(*hints, e.context.get_kind_id("llvm.loop")));
        }
    }

    /// Lowers what is inside a labelled construct, and goes on after it.
    fn construct(&mut self, label: Label, results: &[Value], inside: impl FnOnce(&mut Self)) {
        self.jumps.push(Jumps { label, out: self.landing("end", results), back: None });
        inside(self);
        if let Some(jumps) = self.jumps.pop() {
            self.land(&jumps.out, results);
        }
    }

    fn landing(&self, name: &str, values: &[Value]) -> Landing<'c> {
        let (e, from) = (self.e, self.e.current_block());
        let block = e.block(name);
        e.builder.position_at_end(block);
        let phis =
            values.iter().filter_map(|&value| e.built(e.builder.build_phi(e.ty(self.kernel.ty(value)), ""))).collect();
        e.builder.position_at_end(from);
        Landing { block, phis }
    }

    fn land(&mut self, landing: &Landing<'c>, values: &[Value]) {
        self.e.builder.position_at_end(landing.block);
        self.define(values, landing.phis.iter().map(|phi| phi.as_basic_value()));
    }
}

/// A loop's metadata, which by LLVM's rules has itself as its first operand.
fn loop_hint<'c>(e: &Emitter<'c>, name: &str, number: Option<u32>) -> MetadataValue<'c> {
    let operands = [e.context.metadata_string(name).into()].into_iter().chain(number.map(|own| e.constant(own).into()));
    let (context, hint) = (e.context.raw(), e.context.metadata_node(&Vec::from_iter(operands)));
    // SAFETY: all operands are of this context, and replacing the temporary node also frees it.
    unsafe {
        let itself = debuginfo::LLVMTemporaryMDNode(context, std::ptr::null_mut(), 0);
        let mut operands = [itself, core::LLVMValueAsMetadata(hint.as_value_ref())];
        let node = core::LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
        debuginfo::LLVMMetadataReplaceAllUsesWith(itself, node);
        MetadataValue::new(core::LLVMMetadataAsValue(context, node))
    }
}
