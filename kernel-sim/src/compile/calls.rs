//! Calls: LLVM's intrinsics, and the vendor's as `hardware` models them.

use super::{
    function::Translator,
    llvm::{Shape, Type, Value},
    values::{Parts, Scalar},
};
use crate::{
    Error,
    hardware::{Call, Intrinsic, PlaneInstruction, Register, asynchronous::Operand},
    memory::{WINDOW_BITS, segment::LAUNCH_CONSTANTS},
    run::hooks,
    sites::{Meeting, Space},
};
use biplane_llvm::inkwell::llvm_sys::LLVMOpcode::*;
use smallvec::smallvec;
use std::ops::Range;

/// A value laid out in 32-bit registers: the words that it takes, and its scalars with their offsets in bytes.
pub(super) struct InRegisters {
    pub words: Range<usize>,
    fields: Vec<(Scalar, u64)>,
}

impl Translator<'_> {
    pub fn call(&mut self, call: Value) -> Result<Parts, Error> {
        let callee = call.callee();
        let name = match callee.assembly() {
            Some(text) if let Some(wide) = self.chip.wide_atomic(&text) => return self.wide_atomic(call, wide),
            Some(text) => return self.assembly(&text, call),
            None if !callee.is_function() => return Err(self.unmodelled("calls through pointers")),
            None => self.intrinsic_names.entry(callee).or_insert_with(|| callee.intrinsic_name()).clone(),
        };
        let Some(name) = name else {
            return Err(self.unmodelled(format!("a call of `{}`, which cannot be inlined", callee.name())));
        };
        let short = name.trim_start_matches("llvm.");
        match short {
            "lifetime.start" | "lifetime.end" | "experimental.noalias.scope.decl" | "sideeffect" | "donothing" => {}
            "memcpy" | "memcpy.inline" | "memmove" => self.bulk(call, true)?,
            "memset" | "memset.inline" => self.bulk(call, false)?,
            "masked.load" => return self.masked(call, false),
            "masked.store" => return self.masked(call, true),
            "assume" => {
                let holds = self.part(call.operand(0))?;
                self.forbid(self.host.binary_with(LLVMXor, holds, 1), "something that the compiler assumed is false");
            }
            // Evidence for a claim of uniformity; the last operand says whether it is the block's.
            "annotation" => {
                let parts = self.parts(call.operand(0))?;
                let of_block = self.host.word(call.operand(3).integer().unwrap_or_default());
                let arguments = [self.host.to_word(parts[0]), of_block, self.host.word(self.sites.claims.len() as u64)];
                self.sites.claims.push(self.location());
                self.hook(hooks::witness as _, self.host.void, &arguments);
                return Ok(parts);
            }
            "trap" => self.forbid(self.host.word(1), "a trap, which ruins a driver's context"),
            _ => {
                return match self.arithmetic_intrinsic(short, call)? {
                    Some(parts) => Ok(parts),
                    None => self.vendor_call(&name, call),
                };
            }
        }
        Ok(Parts::new())
    }

    fn vendor_call(&mut self, name: &str, call: Value) -> Result<Parts, Error> {
        let constants: Vec<_> = call.arguments().map(Value::integer).collect();
        let words = call.arguments().map(|argument| Ok(self.lay_out(argument.ty(), 0)?.words.len()));
        let words = words.collect::<Result<Vec<_>, Error>>().unwrap_or_default();
        let described = Call { name, constants: &constants, words: &words, block: self.block_size };
        let unknown = |this: &Self| this.unmodelled(format!("the intrinsic `{}`", call.callee().name()));
        let intrinsic = self.chip.intrinsic(&described).ok_or_else(|| unknown(self))?;
        let word = self.host.int(32);
        Ok(match intrinsic {
            Intrinsic::Nothing => Parts::new(),
            Intrinsic::Identity => self.parts(call.operand(0))?,
            Intrinsic::Constant(value) => smallvec![self.host.constant(word, value.into())],
            Intrinsic::Register(register) => smallvec![self.register(register)],
            Intrinsic::LaunchConstants(offset) => {
                smallvec![self.specific(self.host.word(LAUNCH_CONSTANTS + offset), call.ty())?]
            }
            Intrinsic::PointsInto(space) => {
                let address = self.address(call.operand(0))?;
                let window = self.host.binary_with(LLVMLShr, address, WINDOW_BITS.into());
                smallvec![self.host.equal(window, self.host.word(space.window() >> WINDOW_BITS))]
            }
            Intrinsic::Approximation(_) if self.scalar(call.ty())? != Scalar::Float => return Err(unknown(self)),
            Intrinsic::Approximation(function) => {
                self.each(call.arguments(), |this, x| Ok(this.apply(function, Scalar::Float, x[0])))?
            }
            Intrinsic::OfLane(function) => {
                let mut arguments =
                    [self.register(Register::Lane), self.host.constant(word, 0), self.host.constant(word, 0)];
                for (argument, given) in arguments[1..].iter_mut().zip(call.arguments()) {
                    *argument = self.part(given)?;
                }
                smallvec![self.host.call(function as _, word, &arguments)]
            }
            Intrinsic::Fence(ordering, scope) => {
                self.fence(ordering, scope);
                Parts::new()
            }
            Intrinsic::Exit => {
                self.hook(hooks::exit as _, self.host.void, &[]);
                Parts::new()
            }
            Intrinsic::Asynchronous(action) => {
                let operands: Vec<_> = (0..constants.len()).map(Operand::Argument).collect();
                self.asynchronous(name.trim_start_matches("llvm."), action, &operands, call)?
            }
            Intrinsic::Plane(instruction) => self.meet(name, instruction, call)?,
        })
    }

    fn register(&self, register: Register) -> Value {
        self.host.load(self.host.int(32), self.registers, 4 * register.index() as u64)
    }

    /// Each member of a struct starts a register. A vector's elements are packed, the first in the low bits.
    pub fn lay_out(&self, ty: Type, first: usize) -> Result<InRegisters, Error> {
        let members = if let Shape::Struct(members) = ty.shape() { members } else { vec![ty] };
        let mut layout = InRegisters { words: first..first, fields: Vec::new() };
        for member in members {
            let start = 4 * layout.words.end as u64;
            for (scalar, offset) in self.fields(member)? {
                layout.fields.push((scalar, start + offset));
                layout.words.end = (start + offset + scalar.bytes()).div_ceil(4) as usize;
            }
        }
        Ok(layout)
    }

    /// Puts values in the thread's registers, one after another, for a hook to read.
    pub fn pass(&mut self, values: impl Iterator<Item = Value>) -> Result<Vec<Range<usize>>, Error> {
        let (mut next, mut passed) = (Register::COUNT, Vec::new());
        for value in values {
            let layout = self.lay_out(value.ty(), next)?;
            let filled: u64 = layout.fields.iter().map(|(scalar, _)| scalar.bytes()).sum();
            if filled != 4 * layout.words.len() as u64 {
                let zero = self.host.constant(self.host.int(32), 0);
                layout.words.clone().for_each(|word| self.host.store(zero, self.registers, 4 * word as u64));
            }
            for (part, (_, offset)) in self.parts(value)?.into_iter().zip(layout.fields) {
                self.host.store(part, self.registers, offset);
            }
            next = layout.words.end;
            passed.push(layout.words);
        }
        self.sites.register_count = self.sites.register_count.max(next);
        Ok(passed)
    }

    fn meet(&mut self, name: &str, instruction: PlaneInstruction, call: Value) -> Result<Parts, Error> {
        let operands = self.pass(call.arguments())?;
        let result = self.lay_out(call.ty(), operands.last().map_or(Register::COUNT, |last| last.end))?;
        self.sites.register_count = self.sites.register_count.max(result.words.end);
        let access = match instruction.shared_read_bytes {
            Some(bytes) => {
                let mut access = self.plain(call.operand(0), bytes.into(), bytes, false)?;
                let window = access.space.window();
                access.space = Space::Shared;
                Some((self.access_site(access), window))
            }
            None => None,
        };
        let arguments = [self.host.word(self.sites.meetings.len() as u64), self.round()];
        let (name, location) = (name.trim_start_matches("llvm.").into(), self.location());
        self.sites.meetings.push(Meeting {
            name,
            location,
            instruction,
            operands,
            result: result.words.clone(),
            access,
        });
        self.hook(hooks::meet as _, self.host.void, &arguments);
        Ok(self.results(&result))
    }

    /// Reads what a hook has left in the thread's registers.
    pub fn results(&self, result: &InRegisters) -> Parts {
        let load = |&(scalar, offset): &(Scalar, u64)| self.host.load(self.host_type(scalar), self.registers, offset);
        result.fields.iter().map(load).collect()
    }
}
