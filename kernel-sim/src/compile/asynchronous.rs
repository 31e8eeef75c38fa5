//! Calls of asynchronous instructions, and the watch on sums that are still in flight.

use super::{
    flow::Flow,
    function::Translator,
    llvm::Value,
    values::{Parts, Scalar},
};
use crate::{
    Error,
    hardware::{
        PlaneInstruction, Register,
        asynchronous::{Action, Operand},
    },
    run::hooks,
    sites::{Access, Atomic, AtomicOp, Meeting, Operation, Ordering, Role, Scope, Space},
};
use biplane_llvm::inkwell::llvm_sys::LLVMOpcode::*;
use rustc_hash::FxHashSet;

fn is_group_instruction(inst: Value) -> bool {
    inst.opcode() == Some(LLVMCall) && inst.callee().assembly().is_some_and(|text| text.starts_with("wgmma."))
}

/// Whether an instruction only says which register a value is in.
fn only_renames(inst: Value) -> bool {
    matches!(inst.opcode(), Some(LLVMPHI | LLVMExtractValue | LLVMFreeze)) || is_group_instruction(inst)
}

/// The values that may be the registers of a product in flight.
pub(super) fn sums(flow: &Flow) -> FxHashSet<Value> {
    let mut pending: Vec<Value> =
        flow.instructions().map(|(_, inst)| inst).filter(|&inst| is_group_instruction(inst)).collect();
    let mut sums = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if sums.insert(value) {
            pending.extend(value.users().filter(|&user| only_renames(user)));
        }
    }
    sums
}

impl Translator<'_> {
    /// Checks that an instruction reads no sum that is in flight.
    pub fn watch_sums(&mut self, inst: Value) -> Result<(), Error> {
        if self.sums.is_empty() || only_renames(inst) {
            return Ok(());
        }
        for operand in inst.operands() {
            if self.sums.contains(&operand) && matches!(self.scalar(operand.ty()), Ok(Scalar::Float | Scalar::Int(32)))
            {
                let (bits, site) = (self.part(operand)?, self.sites.claims.len() as u64);
                self.sites.claims.push(self.location());
                self.hook(hooks::touch as _, self.host.void, &[self.host.to_word(bits), self.host.word(site)]);
            }
        }
        Ok(())
    }

    pub fn assembly(&mut self, text: &str, call: Value) -> Result<Parts, Error> {
        match self.chip.assembly(text, self.fields(call.ty())?.len()) {
            Some((Some(Action::AwaitEarlier), _)) => {
                self.hook(hooks::await_earlier as _, self.host.void, &[]);
                Ok(Parts::new())
            }
            Some((Some(action), operands)) => self.asynchronous(
                text.split([' ', ';', '\n']).find(|word| word.find('.') > Some(0)).unwrap_or(text),
                action,
                &operands,
                call,
            ),
            Some((None, _)) => Ok(Parts::new()),
            None => Err(self.unmodelled(format!("the inline assembly `{text}`"))),
        }
    }

    pub fn asynchronous(
        &mut self,
        name: &str,
        action: Action,
        operands: &[Operand],
        call: Value,
    ) -> Result<Parts, Error> {
        let arguments = self.pass(call.arguments())?;
        let end = arguments.last().map_or(Register::COUNT, |last| last.end);
        let result = self.lay_out(call.ty(), end)?;
        // The registers that are both read and written are the last arguments.
        let overwrites = matches!(action, Action::Product(product) if !product.adds);
        let tied = if overwrites { end } else { end.saturating_sub(result.words.len()) }..end;
        let is_missing = |operand: &Operand| matches!(operand, Operand::Argument(at) if *at >= arguments.len());
        if operands.iter().any(is_missing) || action.takes_warpgroup() && tied.start < Register::COUNT {
            return Err(self.unmodelled(format!("`{name}` with these operands")));
        }
        self.sites.register_count = self.sites.register_count.max(result.words.end);
        let location = self.location();
        let (op, ordering) = (AtomicOp::Add, Ordering::default());
        let addition = Atomic { op, ordering, failure: ordering, scope: Scope::Device, role: Role::default() };
        let mut site = |space, writes| {
            let atomic = Some(addition).filter(|_| action.adds() && space == Space::Global);
            self.access_site(Access { location: location.clone(), space, bytes: 0, align: 1, writes, atomic })
        };
        let [shared, global] =
            [Space::Shared, Space::Global].map(|space| [false, true].map(|writes| site(space, writes)));

        let number = self.sites.operations.len() as u32;
        if action.is_collective() {
            let instruction = PlaneInstruction::collective(number);
            let meeting = [self.host.word(self.sites.meetings.len() as u64), self.round()];
            let (name, location) = (name.into(), location.clone());
            self.sites.meetings.push(Meeting {
                name,
                location,
                instruction,
                operands: Vec::new(),
                result: end..end,
                access: None,
            });
            self.hook(hooks::meet as _, self.host.void, &meeting);
        }
        if !action.is_collective()
            || matches!(action, Action::Named { waits: true } | Action::SetRegisters { more: true })
        {
            self.hook(hooks::perform as _, self.host.void, &[self.host.word(number.into())]);
        }
        let (name, operands) = (name.into(), operands.into());
        self.sites.operations.push(Operation {
            name,
            location,
            action,
            operands,
            arguments,
            tied,
            result: result.words.clone(),
            shared,
            global,
        });
        Ok(self.results(&result))
    }
}
