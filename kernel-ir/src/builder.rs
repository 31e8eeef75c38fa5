//! Builds a kernel, folding constants and simple identities as it goes.

use crate::{
    AtomicOp, Binary, Compare, Constant, Index, Inst, Kernel, Label, Loc, Location, MessageId, Op, Ordering, Param,
    ParamFacts, ParamKind, PlaneOp, Pure, Region, Rounded, Scalar, Scope, Source, Specialization, Type, Unary, Unroll,
    Value, Values, Wrap, fold,
    report::{Message, Piece},
};
use rustc_hash::FxHashMap;

/// Appends instructions to the innermost open region. After a terminator, it drops them until that region closes.
///
/// Nothing is checked here: [`prepare`](crate::prepare) verifies the finished kernel.
pub struct Builder {
    pub(crate) kernel: Kernel,
    pub(crate) loc: Loc,
    exact: bool,
    /// Each open region, with its number.
    open: Vec<(u32, Region)>,
    /// By region number.
    is_open: Vec<bool>,
    /// By value: the number of the region that defines it.
    homes: Vec<u32>,
    computed: FxHashMap<(Pure, Values, Type), Value>,
    facts: Vec<ParamFacts>,
    leaves: FxHashMap<(Type, Source), Value>,
    definitions: FxHashMap<Value, (Pure, Values)>,
    locs: FxHashMap<Location, Loc>,
    /// What the placeholders of sizes in types stand for.
    pub(crate) sizes: FxHashMap<u64, u64>,
}

/// A part of a check's message.
#[derive(Clone, Copy, Debug)]
pub enum Say<'a> {
    /// Shown as it is.
    Text(&'a str),
    /// A scalar, as `{}` shows it.
    Value(Value),
    /// A scalar, as a specification shows it.
    Formatted(Value, crate::Format),
    /// Starts texts of which one is shown: that whose position this `bool` or integer is.
    Choice(Value),
    /// Starts the next text of a choice.
    Or,
    /// Ends a choice.
    End,
}

impl Builder {
    /// Starts a kernel with no parameters.
    pub fn new(name: &str, launch: &Specialization) -> Self {
        let kernel = Kernel {
            name: name.into(),
            target: launch.target,
            geometry: launch.geometry,
            fast_math: false,
            no_runtime_checks: false,
            simulated: false,
            params: Vec::new(),
            body: Vec::new(),
            cluster: None,
            register_limit: None,
            tensor_maps: Vec::new(),
            perseveres: false,
            values: Vec::new(),
            label_count: 1,
            locations: vec![Location::default()],
            messages: Vec::new(),
            prints: Vec::new(),
            tables: Vec::new(),
            launch_shared: None,
        };
        Self { facts: launch.facts.clone(), ..Self::resume(kernel) }
    }

    /// Starts a new body for a kernel, with its tables kept.
    pub(crate) fn resume(kernel: Kernel) -> Self {
        let leaves = (0..).map(Value).zip(&kernel.values);
        let leaves = leaves
            .filter(|(_, (_, source))| matches!(source, Source::Constant(_) | Source::Index(_) | Source::Unspecified));
        Self {
            leaves: leaves.map(|(value, &leaf)| (leaf, value)).collect(),
            homes: vec![0; kernel.values.len()],
            kernel,
            loc: Loc(0),
            exact: false,
            open: vec![(0, Vec::new())],
            is_open: vec![true],
            computed: FxHashMap::default(),
            facts: Vec::new(),
            definitions: FxHashMap::default(),
            locs: FxHashMap::default(),
            sizes: FxHashMap::default(),
        }
    }

    /// Ends the body with a return, and gives the kernel.
    pub fn finish(mut self) -> Kernel {
        self.jump_out(Label::KERNEL, &[]);
        self.kernel.body = self.close_region();
        self.kernel
    }

    /// The kernel so far, without its body: its target and geometry, and each value's type and source.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Lets float operations be fused, reordered and approximated.
    pub fn set_fast_math(&mut self, fast_math: bool) {
        self.kernel.fast_math = fast_math;
    }

    /// Sets whether the instructions that follow are exempt from `fast_math`, and returns the setting before.
    pub fn set_exact(&mut self, exact: bool) -> bool {
        std::mem::replace(&mut self.exact, exact)
    }

    /// Whether `fast_math` applies to the instructions that follow.
    pub fn is_fast(&self) -> bool {
        self.kernel.fast_math && !self.exact
    }

    /// Lowers [`Kernel::register_limit`] to this, or as near as code generators take.
    pub fn limit_registers(&mut self, count: usize) {
        let count = count.clamp(32, 255) as u32;
        self.kernel.register_limit = Some(self.kernel.register_limit.map_or(count, |limit| limit.min(count)));
    }

    /// Makes each check that cannot be proved away an error.
    pub fn set_no_runtime_checks(&mut self, no_runtime_checks: bool) {
        self.kernel.no_runtime_checks = no_runtime_checks;
    }

    /// Interns a place in the source.
    pub fn intern(&mut self, location: Location) -> Loc {
        *self.locs.entry(location).or_insert_with_key(|location| {
            self.kernel.locations.push(location.clone());
            Loc(self.kernel.locations.len() as u32 - 1)
        })
    }

    /// Sets the place of the instructions that follow, and returns the one before.
    pub fn set_loc(&mut self, loc: Loc) -> Loc {
        std::mem::replace(&mut self.loc, loc)
    }

    /// The place of the instructions that follow.
    pub fn location(&self) -> &Location {
        self.kernel.location(self.loc)
    }

    fn add_value(&mut self, ty: Type, source: Source) -> Value {
        self.kernel.values.push((ty, source));
        self.homes.push(0);
        Value(self.kernel.values.len() as u32 - 1)
    }

    fn leaf(&mut self, ty: Type, source: Source) -> Value {
        if let Some(&value) = self.leaves.get(&(ty, source)) {
            return value;
        }
        let value = self.add_value(ty, source);
        self.leaves.insert((ty, source), value);
        value
    }

    /// Adds the next parameter.
    pub fn param(&mut self, name: &str, kind: ParamKind) -> Value {
        let position = self.kernel.params.len();
        let value = self.add_value(kind.ty(), Source::Param(position as u32));
        let facts = self.facts.get(position).copied().unwrap_or_default();
        self.kernel.params.push(Param { name: name.into(), kind, facts, element_bytes: None, value });
        match kind {
            ParamKind::Scalar(scalar) if facts.magnitude == crate::Magnitude::One => {
                self.constant(Constant::new(scalar, 1))
            }
            _ => value,
        }
    }

    /// A constant.
    pub fn constant(&mut self, constant: impl Into<Constant>) -> Value {
        let constant = constant.into();
        self.leaf(constant.scalar().into(), Source::Constant(constant))
    }

    /// A placeholder that must never affect a result.
    pub fn unspecified(&mut self, ty: Type) -> Value {
        self.leaf(ty, Source::Unspecified)
    }

    /// A value that is harmless to compute with, where any will do: zero, or an unspecified pointer.
    pub fn filler(&mut self, ty: Type) -> Value {
        match ty {
            Type::Scalar(scalar) => self.constant(Constant::new(scalar, 0)),
            Type::Vector(scalar, len) => {
                let zero = self.filler(scalar.into());
                self.pure(Pure::Vector, &vec![zero; len.into()], ty)
            }
            Type::Pointer => self.unspecified(ty),
        }
    }

    /// The thread's place, as a `u32`; a constant where the geometry leaves one choice.
    pub fn index(&mut self, index: Index) -> Value {
        let (geometry, target) = (self.kernel.geometry, self.kernel.target);
        let range = geometry.range(target, index);
        if range.start() == range.end() {
            return self.constant(*range.start());
        }
        let index = match index {
            Index::Thread(axis) if geometry.block[axis as usize] == geometry.threads() => Index::LinearThread,
            Index::Lane if geometry.threads() <= target.plane_width => Index::LinearThread,
            other => other,
        };
        self.leaf(Scalar::U32.into(), Source::Index(index))
    }

    /// A new allocation that the block shares.
    pub fn shared(&mut self, bytes: u64, align: u32) -> Value {
        // Sixteen bytes, so that the widest accesses can be proved aligned.
        self.add_value(Type::Pointer, Source::Shared { bytes, align: align.max(crate::SHARED_ALIGN) })
    }

    /// A pointer to constant bytes.
    pub fn table(&mut self, bytes: Vec<u8>, align: u32) -> Value {
        self.kernel.tables.push(bytes);
        self.add_value(Type::Pointer, Source::Table { table: self.kernel.tables.len() as u32 - 1, align })
    }

    /// A value to be defined later, as a loop's parameter.
    pub fn fresh(&mut self, ty: Type) -> Value {
        self.add_value(ty, Source::Inst)
    }

    /// The operation and operands that computed a value, if it is pure and this builder made it.
    pub(crate) fn definition(&self, value: Value) -> Option<(Pure, &[Value])> {
        self.definitions.get(&value).map(|(op, args)| (*op, &args[..]))
    }

    /// Whether the innermost open region still lacks its terminator.
    pub fn is_reachable(&self) -> bool {
        self.open.last().is_some_and(|(_, region)| !region.last().is_some_and(|inst| inst.op.is_terminator()))
    }

    /// The number of instructions in the innermost open region.
    pub(crate) fn region_len(&self) -> usize {
        self.open.last().map_or(0, |(_, region)| region.len())
    }

    /// Notes that the innermost region defines these values.
    pub(crate) fn adopt(&mut self, values: &[Value]) {
        let home = self.open.last().map_or(0, |(number, _)| *number);
        values.iter().for_each(|value| self.homes[value.index()] = home);
    }

    /// Whether a value that this builder has seen can be used here.
    pub(crate) fn is_visible(&self, value: Value) -> bool {
        self.is_open[self.homes[value.index()] as usize]
    }

    /// A simpler value that a pure operation equals, or an earlier result of the same operation.
    pub(crate) fn reuse(&mut self, op: Pure, args: &[Value], ty: Type) -> Option<Value> {
        fold::simplify(self, op, args, ty)
            .or_else(|| self.computed.get(&(op, args.into(), ty)).copied().filter(|&value| self.is_visible(value)))
    }

    pub(crate) fn push(&mut self, inst: Inst) {
        if let (Op::Pure(op, _), &[result]) = (&inst.op, &inst.results[..]) {
            self.definitions.insert(result, (*op, inst.args.clone()));
            self.computed.insert((*op, inst.args.clone(), self.kernel.ty(result)), result);
        }
        self.adopt(&inst.results);
        if self.is_reachable()
            && let Some((_, region)) = self.open.last_mut()
        {
            region.push(inst);
        }
    }

    /// Appends any instruction as it is, and gives its results.
    pub fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        let results: Values = results.iter().map(|&ty| self.fresh(ty)).collect();
        self.push(Inst { op, args: args.into(), results: results.clone(), loc: self.loc });
        results
    }

    /// A pure operation, or the simpler value that it equals.
    pub fn pure(&mut self, mut op: Pure, args: &[Value], ty: Type) -> Value {
        if self.kernel.fast_math && self.exact && ty.scalar().is_some_and(Scalar::is_float) {
            op = Rounded::ALL.into_iter().find(|rounded| rounded.plain() == op).map_or(op, Pure::Exact);
        }
        self.reuse(op, args, ty).unwrap_or_else(|| self.emit(Op::Pure(op, Wrap::default()), args, &[ty])[0])
    }

    /// An operation on one scalar.
    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.pure(Pure::Unary(op), &[a], self.kernel.ty(a))
    }

    /// An operation on two scalars of one type.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.pure(Pure::Binary(op), &[a, b], self.kernel.ty(a))
    }

    /// An operation on an integer and a constant of its type.
    pub fn binary_with(&mut self, op: Binary, a: Value, bits: u128) -> Value {
        let scalar = self.kernel.ty(a).scalar().unwrap_or(Scalar::U64);
        let b = self.constant(Constant::new(scalar, bits));
        self.binary(op, a, b)
    }

    /// A comparison.
    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.pure(Pure::Compare(op), &[a, b], Type::BOOL)
    }

    /// `condition == expected`
    pub(crate) fn is(&mut self, condition: Value, expected: bool) -> Value {
        if expected { condition } else { self.unary(Unary::Not, condition) }
    }

    /// Whether `condition` holds in any lane of a converged plane.
    pub(crate) fn any(&mut self, condition: Value) -> Value {
        self.plane(PlaneOp::Any, &[condition]).unwrap_or(condition)
    }

    /// `if condition { a } else { b }`
    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.pure(Pure::Select, &[condition, a, b], self.kernel.ty(a))
    }

    /// `a as to`
    pub fn convert(&mut self, a: Value, to: Scalar) -> Value {
        self.pure(Pure::Convert, &[a], to.into())
    }

    /// The same bits as another type.
    pub fn bitcast(&mut self, a: Value, to: impl Into<Type>) -> Value {
        self.pure(Pure::Bitcast, &[a], to.into())
    }

    /// A scalar's bits as one or two `u64`s, the low one first.
    pub(crate) fn words(&mut self, value: Value) -> Values {
        let scalar = self.kernel.ty(value).scalar().unwrap_or(Scalar::U64);
        let bits = if scalar.is_float() { self.bitcast(value, scalar.unsigned()) } else { value };
        let word = |position: u32| {
            let shifted = if position == 0 { bits } else { self.binary_with(Binary::Shr, bits, 64) };
            self.convert(shifted, Scalar::U64)
        };
        (0..scalar.bytes().div_ceil(8)).map(word).collect()
    }

    /// `pointer + index * stride` bytes.
    pub fn offset(&mut self, pointer: Value, index: Value, stride: u64) -> Value {
        self.pure(Pure::Offset { stride }, &[pointer, index], Type::Pointer)
    }

    /// `pointer + bytes`.
    pub fn offset_bytes(&mut self, pointer: Value, bytes: u64) -> Value {
        let bytes = self.constant(bytes);
        self.offset(pointer, bytes, 1)
    }

    /// Memory of this thread. It becomes SSA values where every access is at a constant offset and each offset has
    /// one type, so it is the way to write a mutable variable.
    pub fn local(&mut self, bytes: u64, align: u32) -> Value {
        self.emit(Op::Local { bytes, align }, &[], &[Type::Pointer])[0]
    }

    /// Reads naturally aligned memory.
    pub fn load(&mut self, pointer: Value, ty: impl Into<Type>) -> Value {
        let ty = ty.into();
        self.emit(Op::Load { align: ty.align() }, &[pointer], &[ty])[0]
    }

    /// Writes naturally aligned memory.
    pub fn store(&mut self, pointer: Value, value: Value) {
        self.emit(Op::Store { align: self.kernel.ty(value).align() }, &[pointer, value], &[]);
    }

    /// An error unless the target has an atomic operation for a `scalar`.
    pub fn require_atomic(&self, op: AtomicOp, scalar: Scalar) -> Result<(), crate::Error> {
        op.feature(scalar).map_or(Ok(()), |feature| self.require(feature))
    }

    /// An atomic operation on a `scalar`; `args` start with the pointer. Gives the old value, except for a store.
    pub fn atomic(
        &mut self,
        op: AtomicOp,
        ordering: Ordering,
        scope: Scope,
        scalar: Scalar,
        args: &[Value],
    ) -> Option<Value> {
        let results = if op == AtomicOp::Store { &[][..] } else { &[scalar.into()] };
        self.emit(Op::Atomic(op, ordering, scope), args, results).first().copied()
    }

    /// An operation among the lanes that reach it. Gives its result, except for a sync.
    pub fn plane(&mut self, op: PlaneOp, operands: &[Value]) -> Option<Value> {
        let result = match op {
            PlaneOp::Ballot => Some(Scalar::U64.into()),
            _ => operands.first().map(|&value| self.kernel.ty(value)),
        };
        let args: Values = [self.constant(true)].iter().chain(operands).copied().collect();
        self.emit(Op::Plane(op), &args, result.as_slice()).first().copied()
    }

    /// Fails the launch with a message unless `ok`. If `ok` is the constant `false`, the region ends.
    pub fn check(&mut self, ok: Value, message: &[Say<'_>]) {
        let known = self.kernel.truth(ok);
        if known == Some(true) {
            return;
        }
        let (message, mut args) = self.message(message);
        args.insert(0, ok);
        let id = MessageId(self.kernel.messages.len() as u32);
        self.kernel.messages.push(message);
        self.emit(Op::Check(id), &args, &[]);
        if known == Some(false) {
            self.unreachable();
        }
    }

    /// A message from the current place, and the values for its holes.
    pub(crate) fn message(&self, parts: &[Say<'_>]) -> (Message, Vec<Value>) {
        let mut values = Vec::new();
        let mut hole = |value| {
            values.push(value);
            self.kernel.ty(value).scalar().unwrap_or(Scalar::U64)
        };
        let pieces = parts.iter().map(|&part| match part {
            Say::Text(text) => Piece::Text(text.into()),
            Say::Value(value) => Piece::Value(hole(value), Default::default()),
            Say::Formatted(value, format) => Piece::Value(hole(value), format),
            Say::Choice(chosen) => Piece::Choice(hole(chosen)),
            Say::Or => Piece::Or,
            Say::End => Piece::End,
        });
        (Message { location: self.location().clone(), pieces: pieces.collect() }, values)
    }

    /// A label for one `If`, `Block` or `Loop`.
    pub fn label(&mut self) -> Label {
        self.kernel.label_count += 1;
        Label(self.kernel.label_count - 1)
    }

    /// Opens a region inside the current one.
    pub fn open_region(&mut self) {
        self.reopen_region(Vec::new());
    }

    /// Closes the innermost region, which must have its terminator by the time that it is used.
    pub fn close_region(&mut self) -> Region {
        let (number, region) = self.open.pop().unwrap_or_default();
        self.is_open[number as usize] = false;
        region
    }

    /// Appends the instructions of a closed region to the innermost open one, which can then reuse their results.
    pub fn append(&mut self, region: Region) {
        region.into_iter().for_each(|inst| self.push(inst));
    }

    /// Opens a closed region again, to append to it.
    pub fn reopen_region(&mut self, region: Region) {
        self.open.push((self.is_open.len() as u32, region));
        self.is_open.push(true);
    }

    /// The region that `fill` builds.
    pub fn region(&mut self, fill: impl FnOnce(&mut Self)) -> Region {
        self.open_region();
        fill(self);
        self.close_region()
    }

    /// Runs one of two regions, which break to `label` with the results.
    pub fn if_else(
        &mut self,
        label: Label,
        condition: Value,
        [then, otherwise]: [Region; 2],
        results: &[Type],
    ) -> Values {
        self.emit(Op::If { label, then, otherwise }, &[condition], results)
    }

    /// Runs a region if `condition` holds. The region may lack a terminator.
    pub fn if_then(&mut self, condition: Value, then: Region) {
        let label = self.label();
        let arms = [then, Vec::new()].map(|arm| {
            self.reopen_region(arm);
            self.jump_out(label, &[]);
            self.close_region()
        });
        self.if_else(label, condition, arms, &[]);
    }

    /// Runs a region, which breaks to `label` with the results.
    pub fn block(&mut self, label: Label, body: Region, results: &[Type]) -> Values {
        self.emit(Op::Block { label, body }, &[], results)
    }

    /// A loop with no parameters: variables that change are [locals](Self::local).
    pub fn repeat(&mut self, label: Label, body: Region, unroll: Unroll, results: &[Type]) -> Values {
        self.emit(Op::Loop { label, params: Values::new(), body, unroll }, &[], results)
    }

    /// Leaves the labelled construct with its results.
    pub fn jump_out(&mut self, label: Label, results: &[Value]) {
        self.emit(Op::Break(label), results, &[]);
    }

    /// Starts the next round of a loop that has no parameters.
    pub fn jump_back(&mut self, label: Label) {
        self.emit(Op::Continue(label), &[], &[]);
    }

    /// Ends a region that no thread gets to the end of.
    pub fn unreachable(&mut self) {
        self.emit(Op::Unreachable, &[], &[]);
    }
}
