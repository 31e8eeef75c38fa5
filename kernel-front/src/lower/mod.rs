//! Lowers syntax to IR, inlining every call. Values carry their types, so probes give only what values cannot.

mod assign;
mod call;
mod closure;
mod coerce;
mod compare;
mod constant;
mod control;
mod entry;
mod expr;
mod flow;
mod inliner;
mod intrinsic;
mod loan;
mod memory;
mod message;
mod operator;
mod pattern;
mod place;

pub(crate) use closure::{Closure, FunctionItem};
pub use entry::{Library, Method, build};
pub(crate) use flow::Exit;
pub use inliner::Inliner;
pub use intrinsic::{Intrinsic, Lower};
pub(crate) use memory::{Memory, Place, Val};
pub(crate) use operator::is_half;

use crate::{
    Description, Error, Flow, Stop,
    description::Fact,
    syntax::{At, Probe, Target, Variable},
    types::Ty,
    world::World,
};
use biplane_ir::{Builder, Constant, Loc, Location, Say, Scalar, Value};
use rustc_hash::FxHashMap;
use std::{rc::Rc, sync::Arc};

/// The state of lowering one kernel.
pub(crate) struct Lowering {
    pub b: Builder,
    pub world: World,
    pub library: &'static Library,
    frame: Frame,
    /// The calls being inlined, outermost first; none for a closure's.
    calls: Vec<Option<Rc<Description>>>,
    exits: Vec<flow::Join>,
    /// The value of `steps` where each loop that is open began, outermost first.
    loops: Vec<usize>,
    tables: FxHashMap<(Vec<u8>, u32), Value>,
    /// For the address of a large record that has not changed since it was made, its constant parts by their offsets.
    constants: FxHashMap<Value, Vec<(u64, Value)>>,
    files: FxHashMap<&'static str, Arc<str>>,
    scalars: FxHashMap<Scalar, Ty>,
    unit: Ty,
    depth: usize,
    steps: usize,
}

/// The state of one call.
#[derive(Default)]
struct Frame {
    function: Rc<Description>,
    /// None where instructions keep the caller's place.
    file: Option<Arc<str>>,
    variables: FxHashMap<Variable, Binding>,
    /// The variables that closures refer to.
    loans: FxHashMap<Variable, loan::Loan>,
    targets: FxHashMap<Target, Exit>,
    /// Where `continue` goes in a `for` that became several loops.
    skips: FxHashMap<Target, Exit>,
    /// Where `return` goes, and with what type.
    result: Option<(Exit, Ty)>,
}

#[derive(Clone)]
struct Binding {
    place: Place,
    mutable: bool,
}

impl Lowering {
    pub fn refuse<T>(&self, problem: impl Into<String>) -> Flow<T> {
        Err(Error::Unsupported { at: self.b.location().clone(), problem: problem.into() }.into())
    }

    /// Refuses a value whose type kernels cannot do this with.
    pub fn refuse_type<T>(&self, action: &str, ty: &Ty) -> Flow<T> {
        let advice = if ty.known { "" } else { ". If it is your struct or enum, mark it `#[device]`" };
        self.refuse(format!("kernels cannot {action} `{ty}`{advice}"))
    }

    fn limit(&self, used: usize, limit: usize, what: &'static str) -> Flow<()> {
        if used > limit { Err(Error::Limit { at: self.b.location().clone(), what, limit }.into()) } else { Ok(()) }
    }

    /// Runs `lower` with its instructions placed at `at`.
    fn at<T>(&mut self, At(line, column, other): At, lower: impl FnOnce(&mut Self) -> T) -> T {
        let before: Option<Loc> = self.frame.file.clone().map(|file| {
            let files = self.frame.function.syntax.map_or(&[][..], |syntax| &syntax.files);
            let file = files.get(other as usize).filter(|_| other > 0).map_or(file, |name| self.file(name));
            let loc = self.b.intern(Location { file, line, column });
            self.b.set_loc(loc)
        });
        let result = lower(self);
        before.map(|loc| self.b.set_loc(loc));
        result
    }

    fn file(&mut self, name: &'static str) -> Arc<str> {
        self.files.entry(name).or_insert_with(|| name.into()).clone()
    }

    /// The type at a probe of the current function.
    pub fn probed(&mut self, probe: Probe) -> Flow<Ty> {
        match self.frame.function.fact(probe) {
            Fact::Type(name) => self.world.resolve(&self.b, name),
            _ => self.stale(),
        }
    }

    pub fn stale<T>(&self) -> Flow<T> {
        self.refuse("this function's description does not fit its syntax. This is a bug in Biplane")
    }

    pub fn scalar_type(&mut self, scalar: Scalar) -> Ty {
        self.scalars.entry(scalar).or_insert_with(|| scalar.into()).clone()
    }

    pub fn unit(&self) -> Val {
        Val { ty: self.unit.clone(), parts: Default::default() }
    }

    /// The Rust value that an IR scalar is.
    pub fn val(&mut self, value: Value) -> Val {
        let ty = self.scalar_type(self.scalar_of(value));
        Val { ty, parts: [value].into_iter().collect() }
    }

    pub fn scalar_of(&self, value: Value) -> Scalar {
        self.b.kernel().ty(value).scalar().unwrap_or(Scalar::U64)
    }

    /// A constant of the same type as `like`.
    pub fn like(&mut self, like: Value, bits: u128) -> Value {
        self.b.constant(Constant::new(self.scalar_of(like), bits))
    }

    pub fn known(&self, value: Value) -> Option<u128> {
        self.b.kernel().constant(value).map(Constant::bits)
    }

    /// Fails the launch unless `ok`.
    pub fn check(&mut self, ok: Value, message: &[Say<'_>]) -> Flow<()> {
        self.b.check(ok, message);
        if self.known(ok) == Some(0) { Err(Stop::Diverged) } else { Ok(()) }
    }
}
