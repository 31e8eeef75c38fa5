//! One instance of a function: its syntax, and what rustc found at each probe.

use crate::{
    Lower,
    overload::Overloaded,
    probe::{Describe, Slot, Takes, Twin, conjure},
    rival::{Applies, Unimported, Unrivalled},
    shape::{Address, Blob, Register, Shapes, address},
    syntax::{Function, Probe, Receiver, Variable},
};
use rustc_hash::FxHashMap;
use std::{
    any::type_name,
    sync::{LazyLock, Mutex, PoisonError},
};

/// Describes one instance of a function. It also identifies that instance.
pub type Describer = fn(&mut Description);

/// Evaluates a constant, and shows the visitor its address.
pub(crate) type Evaluate = fn(&mut dyn FnMut(Address));

/// What a twin says of its function. Types are named as [`type_name`] names them, which needs no bounds.
#[derive(Default)]
pub struct Description {
    /// None if the function comes from an `impl` without `#[device]`.
    pub(crate) syntax: Option<&'static Function>,
    pub(crate) module: &'static str,
    pub(crate) lower: Option<Lower>,
    /// The method that it is, if it is taken for a standard trait's.
    pub(crate) implements: Option<&'static str>,
    /// Whether it is in an `impl` of no trait.
    pub(crate) is_inherent: bool,
    /// Whether a trait may be in scope whose methods the macro did not know.
    pub(crate) is_exposed: bool,
    /// The variables that names mean, where the macro could not tell.
    variables: FxHashMap<Variable, Variable>,
    /// A free function's path.
    pub(crate) path: Option<&'static str>,
    pub(crate) facts: Vec<Fact>,
    pub(crate) shapes: Vec<Register>,
    pub(crate) blobs: Vec<Blob>,
    pub(crate) overloads: Vec<Overloaded>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Fact {
    #[default]
    Absent,
    Type(&'static str),
    Constant(&'static str, Evaluate),
    Callee(Callee),
    Flag(bool),
}

/// What a call resolves to.
#[derive(Clone, Copy)]
pub(crate) struct Callee {
    /// The `#[device]` function of that name, if there is one.
    pub twin: Option<Describer>,
    pub origin: Origin,
    /// Whether the standard trait with a method of that name applies, if that was asked.
    pub standard: Option<bool>,
    /// Whether the one of Biplane's traits for numbers that could have the method applies.
    pub number_trait: bool,
    /// Whether the call reached its decoy.
    pub unrivalled: bool,
    /// What the receiver is as it is written: a value, or its outermost reference. None if the macro was sure of a value.
    pub written: Option<Receiver>,
    /// How a `#[device]` trait's method of that name takes `self`, if one applies.
    pub trait_takes: Option<Receiver>,
    /// Whether the receiver is known to be a `#[device]` type where the call is written, as a type parameter is not.
    pub is_known: bool,
    /// Whether a step before the method's has another of that name, if that was asked.
    pub preceded: Option<bool>,
    /// Whether a bound on some type parameter has an unmarked method of that name.
    pub in_bound: bool,
}

impl Fact {
    fn callee(twin: Option<Describer>, origin: Origin) -> Self {
        Self::Callee(Callee {
            twin,
            origin,
            standard: None,
            number_trait: false,
            unrivalled: false,
            written: None,
            trait_takes: None,
            is_known: false,
            preceded: None,
            in_bound: false,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// A method, with what its receiver is where the call is written.
    Method(Owner),
    /// A path, with the name of the function that it means.
    Item(&'static str),
}

/// What is known of a type where it is written, before generics are filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A built-in type: its inherent methods come before those of traits.
    Concrete,
    /// A type parameter that is bound to be a number.
    Number,
    /// Anything else.
    Other,
}

/// Each function's syntax is decoded once, and kept.
fn decoded(bytes: &'static [u8]) -> Option<&'static Function> {
    static FUNCTIONS: LazyLock<Mutex<FxHashMap<&[u8], Option<&Function>>>> = LazyLock::new(Mutex::default);
    let mut functions = FUNCTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    *functions.entry(bytes).or_insert_with(|| Function::decode(bytes).ok().map(|function| &*Box::leak(function.into())))
}

impl Description {
    fn set(&mut self, probe: Probe, fact: Fact) {
        let probe = probe as usize;
        if self.facts.len() <= probe {
            self.facts.resize(probe + 1, Fact::Absent);
        }
        self.facts[probe] = fact;
    }

    pub(crate) fn fact(&self, probe: Probe) -> Fact {
        self.facts.get(probe as usize).copied().unwrap_or_default()
    }

    fn callee(&mut self, probe: Probe, change: impl FnOnce(&mut Callee)) {
        if let Some(Fact::Callee(callee)) = self.facts.get_mut(probe as usize) {
            change(callee);
        }
    }

    pub(crate) fn variable(&self, name: Variable) -> Variable {
        self.variables.get(&name).copied().unwrap_or(name)
    }

    /// Gives the function's encoded syntax, and the path of its module.
    pub fn syntax(&mut self, bytes: &'static [u8], module: &'static str) {
        (self.syntax, self.module) = (decoded(bytes), module);
    }

    /// Gives the variable that a name means.
    pub fn resolves(&mut self, name: Variable, variable: Variable) {
        self.variables.insert(name, variable);
    }

    /// Gives the method that the function is, where the macro took its trait for a standard one by its name.
    pub fn implements<F>(&mut self, _: F) {
        self.implements = Some(type_name::<F>());
    }

    /// Says that the function is in an `impl` of no trait.
    pub fn inherent(&mut self) {
        self.is_inherent = true;
    }

    /// Says that a trait may be in scope whose methods the macro did not know.
    pub fn exposed(&mut self) {
        self.is_exposed = true;
    }

    /// Gives a free function's path, which is that of its twin's type.
    pub fn path<T>(&mut self) {
        self.path = Some(type_name::<T>());
    }

    /// Says that `lower` stands for the function's body.
    pub fn intrinsic(&mut self, lower: Lower) {
        self.lower = Some(lower);
    }

    /// Gives a number's type.
    pub fn primitive<T>(&mut self, probe: Probe, _: Slot<T>) {
        self.ty(probe, type_name::<T>(), None);
    }

    pub(crate) fn ty(&mut self, probe: Probe, name: &'static str, shape: Option<Register>) {
        self.set(probe, Fact::Type(name));
        self.shapes.extend(shape);
    }

    /// Says that `T` is plain data, which kernels can copy without knowing its fields.
    pub fn plain<T>(&mut self) {
        self.shapes.push(Shapes::note::<T>);
        self.blobs.push(Blob::of::<T>());
    }

    /// Gives a constant, and the type that is innermost in it.
    pub fn constant<T, F: Fn() -> T + Copy, Inner>(
        &mut self,
        probe: Probe,
        _: Slot<F>,
        shape: Option<Register>,
        _: Slot<Inner>,
    ) {
        let evaluate: Evaluate = |visit| visit(address(&const { conjure::<F>() }()));
        self.constant_as(probe, Fact::Constant(type_name::<T>(), evaluate), Shapes::note_holder::<T, Inner>, shape);
    }

    fn constant_as(&mut self, probe: Probe, fact: Fact, holder: Register, shape: Option<Register>) {
        self.set(probe, fact);
        self.shapes.push(holder);
        self.shapes.extend(shape);
    }

    /// Gives a method call's callee.
    pub fn method<R, D: Describe, const TAKES: u8>(&mut self, probe: Probe, _: Slot<Twin<R, D, TAKES>>, owner: Owner) {
        self.set(probe, Fact::callee(D::DESCRIBER, Origin::Method(owner)));
    }

    /// Says whether a method's receiver has the standard trait with a method of that name.
    pub fn standard(&mut self, probe: Probe, implemented: bool) {
        self.callee(probe, |callee| callee.standard = Some(implemented));
    }

    /// Gives what an operator's method gave on a [`Witness`](crate::rival::Witness), and the receiver's shape.
    pub fn imported<R>(&mut self, probe: Probe, _: Slot<R>, shape: Option<Register>) {
        self.imported_as(probe, type_name::<R>(), shape.is_some());
    }

    fn imported_as(&mut self, probe: Probe, result: &str, known: bool) {
        self.callee(probe, |callee| {
            // A bound on a type parameter needs no import.
            let needed = match callee.origin {
                Origin::Method(Owner::Other) => known,
                origin => origin == Origin::Method(Owner::Concrete),
            };
            if needed && result == type_name::<Unimported>() {
                callee.standard = Some(false);
            }
        });
    }

    /// Gives what a call gave with a decoy in scope.
    pub fn decoy<R>(&mut self, probe: Probe, _: Slot<R>) {
        self.callee(probe, |callee| callee.unrivalled = type_name::<R>() == type_name::<Unrivalled>());
    }

    /// Gives a method's receiver, and how a trait's method of that name would take it.
    pub fn receiver<T: ?Sized, const TAKES: u8>(
        &mut self,
        probe: Probe,
        _: Slot<T>,
        _: Slot<Takes<TAKES>>,
        is_known: bool,
    ) {
        self.receiver_as(probe, type_name::<T>(), TAKES, is_known);
    }

    fn receiver_as(&mut self, probe: Probe, name: &str, takes: u8, is_known: bool) {
        let written = match name.strip_prefix('&') {
            Some(to) if to.starts_with("mut ") => Receiver::Mutable,
            Some(_) => Receiver::Shared,
            None => Receiver::Value,
        };
        let takes = [Receiver::Value, Receiver::Shared, Receiver::Mutable].into_iter().find(|&own| own as u8 == takes);
        self.callee(probe, |callee| {
            (callee.written, callee.trait_takes, callee.is_known) = (Some(written), takes, is_known)
        });
    }

    /// Gives what a call gave at the [steps before](crate::steps) its method's.
    pub fn steps<R>(&mut self, probe: Probe, _: Slot<R>) {
        let preceded = type_name::<R>() != type_name::<((Unrivalled, Unrivalled), (Unrivalled, Unrivalled))>();
        self.callee(probe, |callee| callee.preceded = Some(preceded));
    }

    /// Says that a bound on some type parameter has an unmarked method of the callee's name.
    pub fn in_bound(&mut self, probe: Probe) {
        self.callee(probe, |callee| callee.in_bound = true);
    }

    /// Gives what the hidden method of Biplane's traits for numbers gave.
    pub fn number_trait<R>(&mut self, probe: Probe, _: Slot<R>) {
        self.callee(probe, |callee| callee.number_trait = type_name::<R>() == type_name::<Applies>());
    }

    /// Gives the function that a path names.
    pub fn function<R, D: Describe, const TAKES: u8, F>(
        &mut self,
        probe: Probe,
        _: Slot<Twin<R, D, TAKES>>,
        _: Slot<F>,
    ) {
        self.set(probe, Fact::callee(D::DESCRIBER, Origin::Item(type_name::<F>())));
    }

    /// Says whether both operands are primitives where they are written.
    pub fn primitives(&mut self, probe: Probe, owners: [Owner; 2]) {
        self.set(probe, Fact::Flag(owners == [Owner::Concrete; 2]));
    }

    pub(crate) fn overload(&mut self, method: u128, operands: [&'static str; 2], describer: Option<Describer>) {
        self.overloads.push(Overloaded { method, operands, describer });
    }
}
