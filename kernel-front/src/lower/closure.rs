//! Closures and functions as values. What is called is part of the type, and only captures are data.

use super::{Binding, Frame, Lowering, Place, Val, loan::Loan};
use crate::{
    Description, Flow,
    description::{Callee, Fact},
    syntax::{self, Site, Variable},
    types::{Head, Ty},
};
use biplane_ir::Value;
use std::{rc::Rc, sync::Arc};

/// A closure's type. Its fields are its captures.
pub(crate) struct Closure {
    syntax: &'static syntax::Closure,
    function: Rc<Description>,
    file: Option<Arc<str>>,
    captures: Vec<Capture>,
    loans: Vec<(Variable, Loan)>,
}

#[derive(PartialEq)]
struct Capture {
    variable: Variable,
    mutable: bool,
    /// Whether the field is a reference to the variable, and not a copy.
    borrowed: bool,
    /// The positions and values of the parts that are constants. They stay so when the closure is in memory.
    constants: Vec<(usize, Value)>,
}

impl Closure {
    pub fn line(&self) -> u32 {
        self.syntax.body.0.0
    }
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.syntax, other.syntax)
            && Rc::ptr_eq(&self.function, &other.function)
            && self.captures == other.captures
    }
}

/// The type of a function that is named by a path.
pub(crate) struct FunctionItem {
    pub(super) name: &'static str,
    pub(super) callee: Callee,
    pub(super) result: Ty,
}

impl FunctionItem {
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl PartialEq for FunctionItem {
    fn eq(&self, other: &Self) -> bool {
        self.callee.origin == other.callee.origin
    }
}

/// Whether calling a closure can change it.
fn has_state(ty: &Ty) -> bool {
    matches!(ty.head(), Some(Head::Closure(closure)) if closure.captures.iter().any(|own| own.mutable && !own.borrowed))
}

impl Lowering {
    pub(super) fn callee(&self, site: &'static Site) -> Flow<Callee> {
        if let Fact::Callee(callee) = self.frame.function.fact(site.callee) { Ok(callee) } else { self.stale() }
    }

    pub(super) fn function_item(&mut self, site: &'static Site) -> Flow<Val> {
        let item = FunctionItem { name: &site.name, callee: self.callee(site)?, result: self.probed(site.result)? };
        self.record(Head::Function(Rc::new(item)), Vec::new())
    }

    pub(super) fn closure(&mut self, syntax: &'static syntax::Closure) -> Flow<Val> {
        let (mut captures, mut fields, mut loans) = (Vec::new(), Vec::new(), Vec::new());
        // Only by being returned can a closure meet another of its type, which may have taken other constants.
        let stays = self.frame.result.as_ref().is_some_and(|(_, result)| result.known);
        for &variable in &syntax.captures {
            let Some(Binding { place, mutable }) = self.frame.variables.get(&variable).cloned() else { continue };
            // A copy of a variable that never changes is as good as a reference to it.
            let is_cheap = !mutable && !place.ty().has_array && place.ty().parts.is_some();
            let borrowed = !syntax.moves && matches!(place, Place::Memory(_)) && !is_cheap;
            if borrowed {
                loans.push((variable, self.lend(variable)));
            } else {
                self.note_use(variable, &[])?;
            }
            let constants = match &place {
                Place::Value(val) if stays && !mutable && !val.ty.has_array => {
                    val.parts.iter().copied().enumerate().filter(|&(_, part)| self.known(part).is_some()).collect()
                }
                _ => Vec::new(),
            };
            fields.push(if borrowed { self.borrow(place, false)? } else { self.read(&place)? });
            captures.push(Capture { variable, mutable, borrowed, constants });
        }
        let closure =
            Closure { syntax, function: self.frame.function.clone(), file: self.frame.file.clone(), captures, loans };
        self.record(Head::Closure(Rc::new(closure)), fields)
    }

    /// The place of a closure or function, in which calls can keep its state.
    pub fn callable(&mut self, place: Place) -> Flow<Place> {
        let place = self.peel(place)?;
        if has_state(place.ty()) { self.spill(place).map(Place::from) } else { Ok(place) }
    }

    pub fn invoke(&mut self, callable: &Place, args: Vec<Val>) -> Flow<Val> {
        let place = self.callable(callable.clone())?;
        let closure = match place.ty().head() {
            Some(Head::Closure(closure)) => closure,
            Some(Head::Function(item)) => return self.call_item(item, args),
            _ => return self.refuse_type("call", place.ty()),
        };
        let mut frame = Frame { function: closure.function.clone(), file: closure.file.clone(), ..Frame::default() };
        for (position, capture) in closure.captures.iter().enumerate() {
            let field = self.field(&place, position);
            let mut place = if capture.borrowed { self.deref(&field, false)? } else { field };
            if !capture.constants.is_empty() {
                let mut val = self.read(&place)?;
                capture.constants.iter().for_each(|&(position, constant)| val.parts[position] = constant);
                place = val.into();
            }
            frame.variables.insert(capture.variable, Binding { place, mutable: capture.mutable });
        }
        frame.loans.extend(closure.loans.iter().cloned());
        let syntax = closure.syntax;
        let params = syntax.params.iter().map(|(pattern, ty)| (pattern, *ty));
        self.in_frame(frame, None, |this| this.run_body(params, args, syntax.result, &syntax.body))
    }
}
