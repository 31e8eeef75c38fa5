//! The standard library's methods and functions, by type and name. Each gives `None` for a name that it lacks.

mod adapter;
mod ascii;
mod consumer;
mod cursor;
mod flatten;
mod float;
mod function;
mod indexed;
mod int;
mod option;
mod order;
mod overflow;
mod rearrange;
mod resolution;
mod root;
mod slice;
mod source;
mod stream;
mod traits;

pub(crate) use adapter::is_standard_iterator;
pub(crate) use resolution::Resolution;

use crate::{
    Describer, Flow,
    description::Owner,
    lower::{Lowering, Place, Val, is_half},
    syntax::{Receiver, listed, methods},
    types::{Head, Kind, Std, Ty},
};
use biplane_ir::{Scalar, Value};

/// A method call whose receiver and arguments have been evaluated.
pub(crate) struct MethodCall {
    pub name: &'static str,
    /// The receiver as it is written, which may be a reference.
    pub written: Place,
    /// The receiver behind its references.
    pub place: Place,
    pub args: Vec<Val>,
    pub result: Ty,
    pub mutable: bool,
}

/// Whether a built-in method may change its receiver, whose type is not known yet.
pub(crate) fn mutates(name: &str, result: &Ty, arguments: usize) -> bool {
    // Of the namesakes that differ in this, a slice's gives nothing.
    let of_slice = matches!(result.head(), Some(Head::Tuple));
    name.contains("_mut")
        || name.ends_with("_assign")
        || methods::receiver_on(of_slice, name, arguments) == Some(Receiver::Mutable)
}

/// Whether this names a method of `Ord` or of an operator's trait that takes `self`.
pub(crate) fn is_operation_by_value(name: &str) -> bool {
    listed("min max clamp neg not", name) || listed(methods::OPERATORS, name)
}

/// Whether a built-in method takes its receiver by value, where nothing else could change that.
pub(crate) fn consumes(name: &str, receiver: &Ty, arguments: usize, mutable: bool) -> bool {
    match receiver.kind {
        _ if arguments > 0 && is_operation_by_value(name) => true,
        Kind::Scalar(_) => !mutable,
        Kind::Array(..) => name == "map",
        _ if order::is_ordering(receiver) => listed(methods::OF_ORDERING, name),
        _ => {
            matches!(receiver.std(), Some(Std::Option | Std::Result))
                && !mutable
                && !name.starts_with("as_")
                && name != "iter"
        }
    }
}

/// Whether a built-in type has a method of this name without any trait, whether or not kernels have it too.
pub(crate) fn has_inherent(ty: &Ty, name: &str) -> bool {
    match (&ty.kind, ty.std()) {
        (&Kind::Scalar(scalar), _) => is_inherent(scalar, name),
        (Kind::Array(..), _) => listed(methods::OF_ARRAYS, name),
        (_, Some(Std::Option | Std::Result)) => listed(methods::OF_OPTIONS, name),
        _ if order::is_ordering(ty) => listed(methods::OF_ORDERING, name),
        (_, std) => std.is_some() && listed(methods::OF_RANGES, name),
    }
}

fn is_inherent(scalar: Scalar, name: &str) -> bool {
    listed(methods::OF_NUMBERS, name)
        || match scalar {
            Scalar::Bool => listed(methods::OF_BOOL, name),
            Scalar::U8 if name.contains("ascii") => true,
            _ if is_half(scalar) => listed(methods::OF_FLOATS, name) || listed(methods::OF_HALVES, name),
            _ if scalar.is_float() => listed(methods::OF_FLOATS, name) || listed(methods::OF_WIDE_FLOATS, name),
            _ if methods::is_of_ints(name) => true,
            _ => listed(if scalar.is_signed() { methods::OF_SIGNED } else { methods::OF_UNSIGNED }, name),
        }
}

impl Lowering {
    /// A method that has no twin, if rustc is sure to have chosen the one that is built in.
    pub fn builtin_method(&mut self, call: &MethodCall, resolution: Resolution) -> Flow<Option<Val>> {
        if resolution.reaches_own(call) {
            if self.has_own_method(call, resolution)
                && let Some(val) = self.inherent_method(call)?
            {
                return Ok(Some(val));
            }
            if let Some(val) = self.range_method(call)? {
                return Ok(Some(val));
            }
        }
        if resolution.reaches_traits() {
            if self.is_iterator(call.place.ty())?
                && let Some(val) = self.iterator_method(call)?
            {
                return Ok(Some(val));
            }
            if resolution.standard
                && let Some(val) = self.trait_method(call)?
            {
                return Ok(Some(val));
            }
        }
        let Some(inner) = self.try_deref(&call.place, call.mutable)? else { return Ok(None) };
        let (written, place) = (inner.clone().reference().into(), self.peel(inner.into())?);
        let (args, result) = (call.args.clone(), call.result.clone());
        self.builtin_method(&MethodCall { written, place, args, result, ..*call }, resolution.through_deref())
    }

    /// A method of a type parameter comes from a trait, and must not be taken for an inherent one of the same name.
    fn has_own_method(&self, call: &MethodCall, Resolution { owner, number_trait, .. }: Resolution) -> bool {
        let Some(scalar) = call.place.ty().scalar().filter(|_| owner != Owner::Other) else {
            return owner != Owner::Other;
        };
        owner == Owner::Concrete && is_inherent(scalar, call.name)
            || listed("min max clamp", call.name)
            || number_trait && self.is_of_number_traits(scalar, call.name)
    }

    /// Whether `Number`, `Int` or `Float` gives a number this method.
    pub fn is_of_number_traits(&self, scalar: Scalar, name: &str) -> bool {
        let of_kind = if scalar.is_float() { self.library.of_float } else { self.library.of_int };
        of_kind.contains(&name) || listed(methods::OF_NUMBER_TRAIT, name)
    }

    pub fn inherent_method(&mut self, call: &MethodCall) -> Flow<Option<Val>> {
        match call.place.ty().kind {
            Kind::Scalar(scalar) => self.number_method(scalar, call),
            Kind::Array(..) | Kind::Slice(_) => self.slice_method(call),
            _ if matches!(call.place.ty().std(), Some(Std::Option | Std::Result)) => self.option_method(call),
            _ if order::is_ordering(call.place.ty()) => self.ordering_method(call),
            _ => Ok(None),
        }
    }

    fn number_method(&mut self, scalar: Scalar, call: &MethodCall) -> Flow<Option<Val>> {
        let receiver = self.read(&call.place)?;
        if let Some(function) = self.library_function(scalar, call.name) {
            let args = [receiver].into_iter().chain(call.args.iter().cloned()).collect();
            return self.call(function, args).map(Some);
        }
        if scalar == Scalar::Bool {
            return self.bool_method(receiver.parts[0], call);
        }
        if scalar == Scalar::U8 && call.name.contains("ascii") {
            return self.ascii_method(receiver.parts[0], call);
        }
        if let ("total_cmp", [other]) = (call.name, &call.args[..]) {
            let other = self.peel(other.clone().into()).and_then(|other| self.read_scalar(&other))?;
            let [own, other] = [receiver.parts[0], other].map(|value| self.total_order_key(value));
            return self.ordering(own.into(), other.into(), "cmp").map(Some);
        }
        if call.args.iter().any(|arg| arg.ty.scalar().is_none()) {
            return Ok(None);
        }
        let args: Vec<Value> = [&receiver].into_iter().chain(&call.args).map(|arg| arg.parts[0]).collect();
        match (call.name, call.result.scalar()) {
            ("cast" | "to_f32" | "to_f64" | "to_f32_const" | "to_f64_const", Some(to)) => {
                let value = self.convert(args[0], to);
                Ok(Some(self.val(value)))
            }
            ("to_le_bytes" | "to_ne_bytes" | "to_be_bytes", _) => self.number_to_bytes(args[0], call).map(Some),
            _ if is_half(scalar) => self.half_method(call, &args),
            _ if scalar.is_float() => Ok(self.float_method(call.name, &args)?.map(|value| self.val(value))),
            _ => self.int_method(call.name, &args),
        }
    }

    /// The library's Rust for a method of a number.
    pub fn library_function(&self, owner: Scalar, name: &str) -> Option<Describer> {
        let mut methods = self.library.methods.iter().copied().flatten().filter(|method| method.owner == owner);
        let fast = methods.clone().find(|method| method.name.strip_prefix("fast_") == Some(name));
        let method = fast.filter(|_| self.b.is_fast()).or_else(|| methods.find(|method| method.name == name));
        method.map(|method| (method.function)())
    }

    /// Calls the library's Rust for a method that takes and gives numbers.
    pub fn library_scalar(&mut self, owner: Scalar, name: &str, args: &[Value]) -> Flow<Value> {
        let Some(function) = self.library_function(owner, name) else {
            return self.refuse(format!("kernels have no `{name}` for `{owner}`"));
        };
        let args = args.iter().map(|&arg| self.val(arg)).collect();
        self.call(function, args).and_then(|val| self.scalar(val))
    }

    fn pair(&mut self, first: Val, second: Val) -> Flow<Val> {
        self.record(Head::Tuple, vec![first, second])
    }

    /// Calls a closure that gives a boolean.
    fn holds(&mut self, predicate: &Place, arg: Val) -> Flow<Value> {
        self.invoke(predicate, vec![arg]).and_then(|val| self.scalar(val))
    }
}
