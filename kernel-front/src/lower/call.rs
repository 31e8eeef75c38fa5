//! Calls: which function rustc chose, and its body inlined.

use super::{Frame, FunctionItem, Lowering, Place, Val};
use crate::{
    Describer, Description, Error, Flow,
    builtin::{self, MethodCall, Resolution},
    description::{Callee, Origin, Owner},
    steps,
    syntax::{Expr, Pattern, Probe, Receiver, Site, listed, methods},
    types::Head,
};
use std::rc::Rc;

/// The most calls inside each other.
const MAX_CALLS: usize = 128;

/// The methods that the standard library gives every type.
const UNIVERSAL: &str = "into try_into";

/// The path of the trait, type or module that declares the function that `type_name` calls `item`.
fn declarer(item: &'static str) -> &'static str {
    if let Some(qualified) = item.strip_prefix('<') {
        let words = crate::world::split(qualified, ' ');
        return words.iter().skip_while(|&&word| word != "as").nth(1).copied().unwrap_or(qualified);
    }
    item.split_once("<impl ").map(|(_, rest)| rest).filter(|rest| rest.contains(" for ")).unwrap_or(item)
}

/// Whether the lowering has this crate's functions built in.
fn is_built_in(path: &str) -> bool {
    ["core::", "std::", "half::", "biplane::"].iter().any(|name| path.starts_with(name))
}

impl Lowering {
    /// Inlines a `#[device]` function.
    pub fn call(&mut self, describer: Describer, args: Vec<Val>) -> Flow<Val> {
        let function = self.world.describe(describer);
        let Some(syntax) = function.syntax else {
            return self.refuse(
                "this method comes from an `impl` without `#[device]`, or with a macro among its items. Mark that \
                 `impl`, and write its items out",
            );
        };
        if let Some(method) = function.implements.filter(|method| !declarer(method).starts_with("core::")) {
            return self
                .refuse(format!("kernels take the trait of `{method}` for the standard one of its name. Rename it"));
        }
        // Through a closure, a function can be inside itself without recursion.
        if self.calls.iter().rev().map_while(Option::as_ref).any(|outer| Rc::ptr_eq(outer, &function)) {
            return Err(Error::Recursion { at: self.b.location().clone(), function: &syntax.name }.into());
        }
        let file = (!syntax.track_caller).then(|| self.file(&syntax.files[0]));
        let frame = Frame { function: function.clone(), file, ..Frame::default() };
        let exact = self.b.set_exact(syntax.exact || !self.b.is_fast());
        let result = self.in_frame(frame, Some(function.clone()), |this| match function.lower {
            Some(lower) => this.run_intrinsic(lower, syntax, args),
            None => {
                let params = syntax.params.iter().map(|param| (&param.pattern, param.ty));
                this.run_body(params, args, syntax.result, &syntax.body)
            }
        });
        self.b.set_exact(exact);
        result
    }

    pub(super) fn in_frame<T>(
        &mut self,
        frame: Frame,
        function: Option<Rc<Description>>,
        run: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<T> {
        self.limit(self.calls.len() + 1, MAX_CALLS, "calls inside each other")?;
        let caller = std::mem::replace(&mut self.frame, frame);
        self.calls.push(function);
        let result = run(self);
        self.calls.pop();
        self.frame = caller;
        result
    }

    pub(super) fn run_body(
        &mut self,
        params: impl Iterator<Item = (&'static Pattern, Probe)>,
        args: Vec<Val>,
        result: Probe,
        body: &'static Expr,
    ) -> Flow<Val> {
        for ((pattern, ty), arg) in params.zip(args) {
            let ty = self.probed(ty)?;
            self.coerce(arg, &ty).and_then(|arg| self.bind_value(pattern, arg))?;
        }
        let ty = self.probed(result)?;
        self.scope(|this, exit| {
            this.frame.result = Some((exit, ty));
            this.expr(body).and_then(|val| this.return_with(val))
        })
    }

    pub(super) fn call_expr(&mut self, callee: &'static Expr, args: &'static [Expr]) -> Flow<Val> {
        let callee = self.place(callee, false)?;
        self.exprs(args).and_then(|args| self.invoke(&callee, args))
    }

    pub(super) fn call_item(&mut self, item: &FunctionItem, args: Vec<Val>) -> Flow<Val> {
        let Origin::Item(path) = item.callee.origin else { return self.stale() };
        let declarer = declarer(path);
        let own = is_built_in(declarer) && !declarer.starts_with("biplane::");
        // A function can hide another's name without hiding its twin's.
        let is_its = |twin: &Describer| match &*self.world.describe(*twin) {
            Description { path: Some(own), .. } => path.split('<').next() == own.split('<').next(),
            twin => twin.is_inherent == (declarer == path),
        };
        match item.callee.twin.filter(is_its) {
            Some(twin) if !own => self.call(twin, args),
            _ if is_built_in(declarer)
                && let Some(val) = self.builtin_function(path, item.name, &item.result, args)? =>
            {
                Ok(val)
            }
            _ if own => {
                self.refuse(format!("kernels cannot call `{path}`. The manual lists the functions that they can"))
            }
            _ => self.refuse(format!("`{path}` is not marked `#[device]`, so kernels cannot call it")),
        }
    }

    /// A method that the macro was sure is an iterator's.
    pub(super) fn iterate_expr(
        &mut self,
        name: &'static str,
        result: Option<Probe>,
        iterator: &'static Expr,
        args: &'static [Expr],
    ) -> Flow<Val> {
        let result = result.map_or(Ok(self.unit.clone()), |result| self.probed(result))?;
        let (place, args) = (Place::from(self.expr(iterator)?), self.exprs(args)?);
        let call = MethodCall { name, written: place.clone(), place, args, result, mutable: false };
        let val = if builtin::is_standard_iterator(call.place.ty()) { self.iterator_method(&call)? } else { None };
        val.map_or_else(|| self.refuse_missing(&call), Ok)
    }

    pub(super) fn method_expr(
        &mut self,
        site: &'static Site,
        receiver: &'static Expr,
        args: &'static [Expr],
    ) -> Flow<Val> {
        let (name, callee, result) = (site.name.as_str(), self.callee(site)?, self.probed(site.result)?);
        let Origin::Method(owner) = callee.origin else { return self.stale() };
        let takes = callee.twin.and_then(|twin| self.world.describe(twin).syntax?.receiver);
        let mutable =
            takes.map_or_else(|| builtin::mutates(name, &result, args.len()), |takes| takes == Receiver::Mutable);
        let written = self.place(receiver, mutable)?;
        let mut written = if written.ty().pointee().is_some() { self.read(&written)?.into() } else { written };
        let mut place = self.peel(written.clone())?;
        // A receiver that is passed by value is read before the arguments can change it.
        let by_value = takes
            .map_or_else(|| builtin::consumes(name, place.ty(), args.len(), mutable), |takes| takes == Receiver::Value);
        if by_value {
            place = self.read(&place)?.into();
            if written.ty().pointee().is_none() {
                written = place.clone();
            }
        }
        let args = self.exprs(args)?;
        let call = MethodCall { name, written, place, args, result, mutable };

        self.refuse_unmarked(&call, &callee, owner)?;
        let Some(twin) = callee.twin else {
            if callee.preceded == Some(true) {
                return self.refuse_method(&call);
            }
            let resolution = Resolution::of(&call, &callee, owner);
            return match self.builtin_method(&call, resolution)? {
                Some(val) => Ok(val),
                None if self.unary_overload("deref", call.place.ty())?.is_some() => self.refuse(format!(
                    "kernels cannot call the method `{name}` of `{}`. If it is that type's, mark its `impl` with \
                     `#[device]`; if it is behind `Deref`, write `(*value).{name}(..)`",
                    call.place.ty()
                )),
                None => self.refuse_missing(&call),
            };
        };
        if owner == Owner::Concrete && builtin::has_inherent(call.place.ty(), name) {
            // The twin is a trait's. A number's own methods take it by value, so one that borrows may still come first.
            let by_reference = call.written.ty().pointee().is_some();
            let is_number = call.place.ty().scalar().is_some() && !name.contains("ascii");
            if by_value || !by_reference {
                let own = if is_number { self.inherent_method(&call)? } else { None };
                return own.map_or_else(|| self.refuse_namesake(name), Ok);
            } else if !is_number {
                return self.refuse_namesake(name);
            }
        }
        if self.trait_comes_first(&call, &callee, takes)? {
            return self.refuse_namesake(name);
        }
        let receiver = if by_value { self.read(&call.place)? } else { self.borrow(call.place, mutable)? };
        self.call(twin, [receiver].into_iter().chain(call.args).collect())
    }

    /// Whether rustc finds a trait's method before the twin's, for the way in which each takes `self`.
    fn trait_comes_first(&mut self, call: &MethodCall, callee: &Callee, takes: Option<Receiver>) -> Flow<bool> {
        let Some(takes) = takes else { return Ok(false) };
        let references = std::iter::successors(call.written.ty().pointee(), |ty| ty.pointee()).count();
        let is_first = references < 2 && callee.written.unwrap_or(Receiver::Value) == takes;
        let unasked = self.frame.function.is_exposed && !is_first;
        if callee.preceded.map_or(unasked, |preceded| preceded || references > steps::MOST_REFERENCES) {
            return Ok(true);
        }
        let standard = self.standard_receiver(call, callee)?;
        // First as the receiver is written, then by value, by `&` and by `&mut`.
        let order = |takes| (callee.written.unwrap_or(Receiver::Value) != takes, takes as u8);
        let mut others = callee.trait_takes.into_iter().chain(standard);
        Ok(others.any(|other| if references > 1 { other != takes } else { order(other) < order(takes) }))
    }

    /// How the method of this name takes `self` that the receiver has from a standard trait, or from one for numbers.
    fn standard_receiver(&mut self, call: &MethodCall, callee: &Callee) -> Flow<Option<Receiver>> {
        let (name, ty) = (call.name, call.place.ty());
        let of_number = callee.number_trait && ty.scalar().is_some_and(|scalar| self.is_of_number_traits(scalar, name));
        let takes_iterator = [methods::ADAPTERS, methods::CONSUMERS, "into_iter"].iter().any(|list| listed(list, name));
        Ok(if of_number || listed(UNIVERSAL, name) || takes_iterator && self.is_iterator(ty)? {
            Some(Receiver::Value)
        } else if listed(methods::ADVANCING, name) && self.is_iterator(ty)? {
            Some(Receiver::Mutable)
        } else if callee.standard == Some(true) {
            methods::standard_receiver(name, call.args.len()).or(Some(Receiver::Value))
        } else {
            None
        })
    }

    /// Refuses a call that may mean a method without `#[device]` at the very step of a trait's, which it would hide.
    fn refuse_unmarked(&mut self, call: &MethodCall, callee: &Callee, owner: Owner) -> Flow<()> {
        let (name, ty) = (call.name, call.place.ty());
        if callee.twin.is_some_and(|twin| self.world.describe(twin).is_inherent) {
            return Ok(());
        }
        // A bound comes before an `impl` that covers every type.
        let may_cover = callee.twin.is_some() || listed(UNIVERSAL, name) || name == "into_iter";
        if callee.in_bound && may_cover && !callee.is_known && owner != Owner::Concrete {
            return self.refuse_namesake(name);
        }
        match ty.head() {
            Some(Head::User(_, shape)) if let Some(own) = shape.declaration().filter(|_| callee.is_known) => {
                if own.unmarked.contains(&name) {
                    return self.refuse_method(call);
                }
                if own.lacks.as_ref().is_some_and(|lacks| !lacks.contains(&name)) && !callee.unrivalled {
                    return self.refuse(format!(
                        "a macro gives `{ty}` a method `{name}` without `#[device]`, or may. If you mean a trait's, \
                         call it by its path, as in `Trait::{name}(value)`"
                    ));
                }
                Ok(())
            }
            // Nothing is known of its methods.
            Some(Head::Blob(_)) if callee.twin.is_some() => self.refuse_method(call),
            // The twin is one for every reference, which the slice's own methods come before.
            None if callee.twin.is_some() && ty.is_slice() && owner == Owner::Concrete => self.refuse_namesake(name),
            _ => Ok(()),
        }
    }

    fn refuse_namesake<T>(&self, name: &str) -> Flow<T> {
        self.refuse(format!(
            "this receiver has two methods called `{name}`, and kernels cannot follow rustc's choice. Call the one \
             that you mean by its path, or rename it"
        ))
    }

    /// Refuses a method that has no twin and is not built in.
    fn refuse_missing<T>(&self, call: &MethodCall) -> Flow<T> {
        let (name, ty) = (call.name, call.place.ty());
        if ty.scalar().is_none() && ty.element().is_none() && ty.std().is_none() {
            return self.refuse_method(call);
        }
        self.refuse(format!(
            "kernels lack the method `{name}` of `{ty}`. Write it with a loop, or with the standard methods that the \
             manual's page on the language lists. If it is your own trait's, mark the trait and its `impl` with \
             `#[device]`; if there are two of that name, call one by its path"
        ))
    }

    fn refuse_method<T>(&self, MethodCall { name, place, .. }: &MethodCall) -> Flow<T> {
        let ty = Place::ty(place);
        self.refuse(format!(
            "kernels cannot call the method `{name}` of `{ty}`. If it is yours, mark its type, its `impl` and its trait \
             with `#[device]`; if there are two of that name, call one by its path. The manual lists the standard \
             methods that kernels have"
        ))
    }
}
