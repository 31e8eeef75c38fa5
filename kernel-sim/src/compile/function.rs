//! Translates a kernel, block by block, into a function that runs one thread on the host.
//!
//! Nothing of the kernel is carried over unread: what has no translation here is an error. So the host's code has no
//! undefined behaviour, whatever the kernel has.

use super::{
    Source,
    flow::Flow,
    host::Host,
    llvm::{BasicBlock, Type, Value, llvm},
    roles::Roles,
    values::Parts,
};
use crate::{
    Error,
    hardware::Chip,
    memory::segment::ARGUMENTS,
    run::hooks,
    sites::{Access, Loop, Parameter, Prohibition, Scope, Sites, Stretch},
};
use biplane_ir::Location;
use biplane_llvm::inkwell::llvm_sys::{LLVMOpcode::*, prelude::LLVMModuleRef, target::LLVMTargetDataRef};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

pub(super) struct Translator<'a> {
    pub host: Host,
    pub sites: Sites,
    pub chip: Chip,
    pub block_size: [u32; 3],
    pub profile: bool,
    pub layout: LLVMTargetDataRef,
    pub roles: Roles,
    pub scopes: FxHashMap<u32, Scope>,
    pub values: FxHashMap<Value, Parts>,
    /// The values that may be sums in flight.
    pub sums: FxHashSet<Value>,
    pub access_sites: FxHashMap<Access, u32>,
    pub intrinsic_names: FxHashMap<Value, Option<String>>,
    /// The host's pointer to the thread's registers.
    pub registers: Value,
    flow: &'a Flow,
    /// The host's block for each of the kernel's.
    blocks: Vec<BasicBlock>,
    /// For each loop whose rounds are told apart, a variable that names the round of it and of all round it.
    rounds: Vec<Option<Value>>,
    polling: Vec<bool>,
    place: usize,
    current: Option<Value>,
}

pub(super) fn translate(
    module: LLVMModuleRef,
    kernel: Value,
    source: &Source,
    profile: bool,
) -> Result<(Host, Sites), Error> {
    let context = llvm!(core::LLVMGetModuleContext(module));
    let (host, flow, chip) = (Host::new(context), Flow::new(kernel), Chip::new(source.target));
    let parameters = kernel.parameters();
    let report = parameters.iter().rev().nth(1).copied().filter(|_| source.reports_faults);
    let roles = Roles::new(chip, &flow, &parameters, report);
    let scope_id = |name: &str| llvm!(core::LLVMGetSyncScopeID(context, name.as_ptr().cast(), name.len()));

    let prologue = host.append_block();
    host.enter(prologue);
    let is_convergent = |inst: Value| {
        inst.opcode() == Some(LLVMCall)
            && inst.callee().is_function()
            && inst.callee().has_attribute(u32::MAX, "convergent")
    };
    let counted = flow.loops_containing(|inst| profile || chip.runs_in_lockstep() && is_convergent(inst));
    let mut translator = Translator {
        sites: Sites::new(roles.blocks_wait, roles.communicates),
        chip,
        block_size: source.block,
        profile,
        layout: llvm!(target::LLVMGetModuleDataLayout(module)),
        scopes: chip.scopes().iter().map(|&(name, scope)| (scope_id(name), scope)).collect(),
        values: FxHashMap::default(),
        sums: super::asynchronous::sums(&flow),
        access_sites: FxHashMap::default(),
        intrinsic_names: FxHashMap::default(),
        registers: host.function.parameters()[1],
        flow: &flow,
        blocks: flow.blocks.iter().map(|_| host.append_block()).collect(),
        rounds: counted.into_iter().map(|counted| counted.then(|| host.variable(host.int(64)))).collect(),
        polling: flow.loops_containing(|inst| roles.atomics.get(&inst).is_some_and(|role| role.polls)),
        place: 0,
        current: None,
        roles,
        host,
    };
    translator.prologue(kernel)?;
    translator.body()?;
    let blocks = std::iter::once(&prologue).chain(&translator.blocks);
    translator.sites.host_instructions = blocks.map(|block| block.instructions().count()).sum();
    Ok((translator.host, translator.sites))
}

impl Translator<'_> {
    pub fn unmodelled(&self, what: impl Into<String>) -> Error {
        Error::Unmodelled { what: what.into(), target: self.chip.target.name, location: self.location() }
    }

    /// The current instruction's place. Optimisation takes that of one that it moves or merges, so a near one serves.
    pub fn location(&self) -> Option<Location> {
        const NEAR: usize = 32;
        let inst = self.current?;
        let near = inst.users().take(NEAR).chain(inst.following().take(NEAR)).chain(inst.preceding().take(NEAR));
        std::iter::once(inst).chain(near).find_map(Value::location)
    }

    /// Calls a function of [`hooks`] on the running block.
    pub fn hook(&self, function: *const (), result: Type, arguments: &[Value]) -> Value {
        let mut all: Parts = smallvec![Value(llvm!(core::LLVMGetParam(self.host.function.0, 0)))];
        all.extend_from_slice(arguments);
        self.host.call(function, result, &all)
    }

    /// Ends the launch with a finding if the condition holds.
    pub fn forbid(&mut self, condition: Value, what: &'static str) {
        if !condition.is_null() {
            let arguments = [self.host.to_word(condition), self.host.word(self.sites.prohibitions.len() as u64)];
            self.sites.prohibitions.push(Prohibition { what, location: self.location() });
            self.hook(hooks::forbid as _, self.host.void, &arguments);
        }
    }

    /// A number that lanes share if they are in the same round of each loop.
    pub fn round(&self) -> Value {
        self.round_of(self.flow.innermost[self.place])
    }

    fn round_of(&self, innermost: Option<usize>) -> Value {
        let variable = innermost.and_then(|index| self.rounds[index]);
        variable.map_or(self.host.word(0), |variable| self.host.load(self.host.int(64), variable, 0))
    }

    fn prologue(&mut self, kernel: Value) -> Result<(), Error> {
        let arguments = self.host.function.parameters()[2];
        if let Some(sides) = kernel.text_attribute("nvvm.cluster_dim") {
            let blocks = sides.strip_suffix(",1,1").and_then(|x| x.parse().ok()).filter(|x| (1..=8).contains(x));
            self.sites.cluster = blocks.ok_or_else(|| self.unmodelled(format!("clusters of {sides} blocks")))?;
        }
        self.sites.register_limit = kernel.text_attribute("nvvm.maxnreg").and_then(|limit| limit.parse().ok());
        let early_reads = kernel.text_attribute("biplane-early-reads");
        self.sites.starts_early = early_reads.is_some();
        for (parameter, position) in kernel.parameters().into_iter().zip(1..) {
            if let Some((ty, align)) = kernel.by_value(position) {
                let offset = self.sites.argument_bytes.next_multiple_of(align as usize);
                self.sites.argument_bytes = offset + self.size(ty) as usize;
                self.values.insert(parameter, smallvec![self.host.word(ARGUMENTS + offset as u64)]);
                continue;
            }
            let [(scalar, _)] = self.fields(parameter.ty())?[..] else {
                return Err(self.unmodelled(format!("a parameter of type `{}`", parameter.ty().print())));
            };
            let offset = self.sites.argument_bytes.next_multiple_of(scalar.bytes() as usize);
            self.sites.argument_bytes = offset + scalar.bytes() as usize;
            self.values.insert(parameter, smallvec![self.host.load(self.host_type(scalar), arguments, offset as u64)]);
            if parameter.ty().address_space().is_some() && scalar.bytes() == 8 {
                let read_only = ["readonly", "readnone"].iter().any(|name| kernel.has_attribute(position, name));
                let mut listed = early_reads.iter().flat_map(|list| list.split(','));
                let is_read_early = listed.any(|own| own.parse() == Ok(position - 1));
                self.sites.buffers.push(Parameter { name: parameter.name(), offset, read_only, is_read_early });
            }
        }
        self.rounds.iter().flatten().for_each(|&round| self.host.store(self.host.word(0), round, 0));
        self.host.jump(self.blocks[0]);
        Ok(())
    }

    fn body(&mut self) -> Result<(), Error> {
        let mut all_phis = Vec::new();
        for (place, block) in self.flow.blocks.iter().enumerate() {
            self.place = place;
            self.host.enter(self.blocks[place]);
            let (phis, rest): (Vec<_>, Vec<_>) = block.instructions().partition(|inst| inst.opcode() == Some(LLVMPHI));
            self.current = Some(rest[0]);
            for &phi in &phis {
                let parts =
                    self.fields(phi.ty())?.iter().map(|&(scalar, _)| self.host.phi(self.host_type(scalar))).collect();
                self.values.insert(phi, parts);
            }
            if let Some(index) = self.flow.innermost[place].filter(|&index| self.flow.loops[index].header == place) {
                self.loop_header(index, &phis)?;
            }
            if self.profile {
                self.visit(&rest);
            }
            for inst in rest {
                self.current = Some(inst);
                self.watch_sums(inst)?;
                self.instruction(inst)?;
            }
            all_phis.extend(phis);
        }
        for phi in all_phis {
            self.current = Some(phi);
            let parts = self.parts(phi)?;
            for (value, from) in phi.incoming() {
                let Some(&from) = self.flow.places.get(&from) else { continue };
                for (&part, value) in parts.iter().zip(self.parts(value)?) {
                    self.host.add_incoming(part, value, self.blocks[from]);
                }
            }
        }
        Ok(())
    }

    fn loop_header(&mut self, index: usize, phis: &[Value]) -> Result<(), Error> {
        if let Some(variable) = self.rounds[index] {
            let host = &self.host;
            let entered = host.phi(host.int(1));
            for &from in &self.flow.predecessors[self.place] {
                host.add_incoming(entered, host.constant(host.int(1), (from < self.place).into()), self.blocks[from]);
            }
            let outer = host.binary_with(LLVMAdd, self.round_of(self.flow.loops[index].parent), 1);
            let first = host.binary_with(LLVMMul, outer, 0x9e37_79b9_7f4a_7c15);
            host.store(host.select(entered, first, host.binary_with(LLVMAdd, self.round(), 1)), variable, 0);
        }
        let (hook, carried) = match self.polling[index] {
            true => (hooks::poll as *const (), self.pass(phis.iter().copied())?),
            false => (hooks::step as _, Vec::new()),
        };
        let carried = carried.first().zip(carried.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let depth = self.flow.loops_round(self.place).count() - 1;
        let site = self.host.word(self.sites.loops.len() as u64);
        self.sites.loops.push(Loop { location: self.loop_location(index), depth, polls: self.polling[index], carried });
        self.hook(hook, self.host.void, &[site]);
        Ok(())
    }

    /// A loop that polls is known by the atomic that it polls.
    fn loop_location(&self, index: usize) -> Option<Location> {
        let polls = |inst: &Value| self.roles.atomics.get(inst).is_some_and(|role| role.polls);
        let inside =
            (self.place..self.blocks.len()).filter(|&place| self.flow.loops_round(place).any(|outer| outer == index));
        let mut instructions = inside.flat_map(|place| self.flow.blocks[place].instructions());
        let polled = self.polling[index].then(|| instructions.find(polls)).flatten();
        polled.and_then(Value::location).or_else(|| self.location())
    }

    fn visit(&mut self, instructions: &[Value]) {
        let lines = instructions.iter().filter_map(|inst| inst.location()).collect();
        let arguments = [self.host.word(self.sites.stretches.len() as u64), self.round()];
        self.sites.stretches.push(Stretch { lines });
        self.hook(hooks::visit as _, self.host.void, &arguments);
    }

    fn instruction(&mut self, inst: Value) -> Result<(), Error> {
        let parts = match inst.opcode() {
            Some(LLVMRet | LLVMUnreachable | LLVMBr | LLVMSwitch) => return self.terminator(inst),
            Some(LLVMStore) => return self.store(inst),
            Some(LLVMFence) => {
                return self.scope(inst).map(|scope| self.fence(inst.ordering().unwrap_or_default(), scope));
            }
            Some(LLVMLoad) => self.load(inst)?,
            Some(LLVMAtomicRMW) => self.update(inst)?,
            Some(LLVMAtomicCmpXchg) => self.compare_exchange(inst)?,
            Some(LLVMAlloca) => smallvec![self.local(inst)?],
            Some(LLVMCall) => self.call(inst)?,
            _ => self.operation(inst)?,
        };
        self.values.insert(inst, parts);
        Ok(())
    }

    fn terminator(&mut self, inst: Value) -> Result<(), Error> {
        let targets = self.flow.blocks[self.place].successors();
        let targets: Vec<_> = targets.map(|target| self.blocks[self.flow.places[&target]]).collect();
        match (inst.opcode(), &targets[..]) {
            (Some(LLVMSwitch), [otherwise, rest @ ..]) => {
                let value = self.part(inst.operand(0))?;
                let cases: Vec<_> =
                    rest.iter().enumerate().map(|(case, &to)| (inst.case_value(case + 1), to)).collect();
                self.host.switch(value, *otherwise, &cases);
            }
            (_, &[then, otherwise]) => {
                let condition = self.part(inst.condition())?;
                self.host.branch(condition, then, otherwise);
            }
            (_, &[to]) => self.host.jump(to),
            (Some(LLVMRet), _) => self.host.leave(),
            _ => {
                self.forbid(self.host.word(1), "code that the compiler took to be unreachable");
                self.host.leave();
            }
        }
        Ok(())
    }
}
