//! Numbers that threads update together. The methods are those of `std::sync::atomic`.

use crate::{Int, Number, device};
use biplane_front::{
    Flow, Intrinsic,
    shape::{Declaration, Form, Known, Shape, Shapes, Variant, address},
};
use biplane_ir::{self as ir, AtomicOp, Op, Value};
use std::{
    cell::UnsafeCell,
    sync::{Mutex, PoisonError},
};

pub use std::sync::atomic::Ordering;

/// The numbers that can be atomic: integers, `f32` and `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be atomic", note = "use an integer, `f32` or `f64`")]
pub trait AtomicNumber: Number {
    /// What an atomic add stores.
    #[doc(hidden)]
    fn atomic_sum(self, other: Self) -> Self;
    /// What an atomic subtraction stores.
    #[doc(hidden)]
    fn atomic_difference(self, other: Self) -> Self;
}

macro_rules! atomic_numbers {
    ($add:path, $sub:path: $($own:ty)*) => {$(
        impl AtomicNumber for $own {
            fn atomic_sum(self, other: Self) -> Self {
                $add(self, other)
            }

            fn atomic_difference(self, other: Self) -> Self {
                $sub(self, other)
            }
        }
    )*};
}

atomic_numbers!(Int::wrapping_add, Int::wrapping_sub: i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
atomic_numbers!(std::ops::Add::add, std::ops::Sub::sub: f32 f64);

/// The threads among which an operation is atomic and orders accesses. A smaller scope can be faster.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those of this block.
    Block,
    /// Those of this device.
    Device,
    /// The host and other devices too.
    System,
}

/// A number that threads update together. A kernel's `&[Atomic<T>]` takes a mutable borrow of a buffer of `T`.
///
/// Operations are atomic across the device; [`scoped`](Self::scoped) chooses otherwise. Adding floats is one
/// instruction, which may flush subnormals.
///
/// Integers of 32 and 64 bits are the fastest. A narrower one is updated through the word that it is in, mostly by a loop.
/// One of 128 bits needs [`Feature::WideAtomicAccesses`](crate::Feature) to be loaded or stored, and
/// [`Feature::WideAtomicUpdates`](crate::Feature) for the rest; a kernel is refused on a card that lacks them.
#[repr(transparent)]
pub struct Atomic<T: AtomicNumber>(UnsafeCell<T>);

// SAFETY: on the host, every access holds one lock.
unsafe impl<T: AtomicNumber> Sync for Atomic<T> {}

impl<T: AtomicNumber> Known for Atomic<T> {
    fn shape(_: &mut Shapes) -> Option<Shape> {
        let (variants, fields) = (&[Variant { name: "Atomic", fields: &["0"] }], vec![std::any::type_name::<T>()]);
        let declaration = Declaration {
            site: (file!(), line!(), column!()),
            variants,
            fields,
            module: "",
            visibilities: &[],
            derives: &[],
            default: "",
            unmarked: &[],
            lacks: None,
        };
        Some(Shape::new::<Self>(Form::Struct(declaration, vec![0]), |atomic| (0, vec![address(&atomic.0)])))
    }
}

impl<T: AtomicNumber> Atomic<T> {
    /// An atomic on the host, to test `#[device]` functions with.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// What every operation does on the host. Gives the old value.
    fn update(&self, new: impl FnOnce(T) -> T) -> T {
        static LOCK: Mutex<()> = Mutex::new(());
        let _guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: nothing else accesses the value without the lock.
        unsafe { self.0.get().replace(new(*self.0.get())) }
    }
}

/// An [`Atomic`] whose operations have a chosen [`Scope`].
#[device]
#[derive(Clone, Copy)]
pub struct Scoped<'a, T: AtomicNumber> {
    atomic: &'a Atomic<T>,
    scope: Scope,
}

#[device]
impl<T: AtomicNumber> Atomic<T> {
    /// The same atomic, for operations among the threads of `scope`, which must be a constant.
    pub fn scoped(&self, scope: Scope) -> Scoped<'_, T> {
        Scoped { atomic: self, scope }
    }
}

fn ordering(call: &Intrinsic<'_>, position: usize) -> Flow<ir::Ordering> {
    use ir::Ordering::*;
    Ok([Relaxed, Release, Acquire, AcqRel, SeqCst][call.variant(position)?])
}

fn scope(call: &mut Intrinsic<'_>, value: Value) -> Flow<ir::Scope> {
    match call.builder().kernel().constant(value) {
        Some(variant) => Ok([ir::Scope::Block, ir::Scope::Device, ir::Scope::System][variant.bits() as usize]),
        None => call.refuse("an atomic operation's scope must be a constant"),
    }
}

/// Lowers a method of [`Scoped`], whose arguments are `operands` numbers and then an ordering.
fn lower<T: AtomicNumber>(call: &mut Intrinsic<'_>, mut op: AtomicOp, operands: usize) -> Flow<Vec<Value>> {
    use ir::Ordering::*;
    let (own, order) = (call.arg(0), ordering(call, operands + 1)?);
    let load = if let AtomicOp::CompareExchange { failure } = op {
        Some(failure)
    } else {
        (op == AtomicOp::Load).then_some(order)
    };
    if matches!(load, Some(Release | AcqRel)) || op == AtomicOp::Store && matches!(order, Acquire | AcqRel) {
        return call.refuse("a load cannot have a `Release` ordering, nor a store an `Acquire` one");
    }
    call.builder().require_atomic(op, T::SCALAR)?;
    let (scope, mut args) = (scope(call, own[1])?, vec![own[0]]);
    args.extend((1..=operands).map(|position| call.value(position)));
    if op == AtomicOp::Sub && T::SCALAR.is_float() {
        (op, args[1]) = (AtomicOp::Add, call.builder().unary(ir::Unary::Neg, args[1]));
    }
    Ok(call.builder().atomic(op, order, scope, T::SCALAR, &args).into_iter().collect())
}

macro_rules! operations {
    ($($(#[$doc:meta])* $bound:ident: $name:ident = $op:ident, $host:expr;)*) => {$(
        #[device]
        impl<T: AtomicNumber + $bound> Scoped<'_, T> {
            $(#[$doc])*
            #[device(lower = |call| lower::<T>(call, AtomicOp::$op, 1))]
            pub fn $name(self, value: T, _order: Ordering) -> T {
                self.atomic.update(|old| $host(old, value))
            }
        }

        #[device]
        impl<T: AtomicNumber + $bound> Atomic<T> {
            $(#[$doc])*
            pub fn $name(&self, value: T, order: Ordering) -> T {
                self.scoped(Scope::Device).$name(value, order)
            }
        }
    )*};
}

operations! {
    /// Stores a value, and gives the old one.
    Number: swap = Swap, |_, value| value;
    /// Adds, and gives the old value. Integers wrap.
    Number: fetch_add = Add, T::atomic_sum;
    /// Subtracts, and gives the old value. Integers wrap.
    Number: fetch_sub = Sub, T::atomic_difference;
    /// Keeps the lesser, and gives the old value.
    Int: fetch_min = Min, T::min;
    /// Keeps the greater, and gives the old value.
    Int: fetch_max = Max, T::max;
    /// Clears the bits that `value` lacks, and gives the old value.
    Int: fetch_and = And, T::bitand;
    /// Sets the bits of `value`, and gives the old value.
    Int: fetch_or = Or, T::bitor;
    /// Flips the bits of `value`, and gives the old value.
    Int: fetch_xor = Xor, T::bitxor;
}

#[device]
impl<T: AtomicNumber> Scoped<'_, T> {
    /// Reads the value.
    #[device(lower = |call| lower::<T>(call, AtomicOp::Load, 0))]
    pub fn load(self, _order: Ordering) -> T {
        self.atomic.update(|old| old)
    }

    /// Writes a value.
    #[device(lower = |call| lower::<T>(call, AtomicOp::Store, 1))]
    pub fn store(self, value: T, _order: Ordering) {
        self.atomic.update(|_| value);
    }
}

#[device]
impl<T: AtomicNumber + Int> Scoped<'_, T> {
    #[device(lower = |call| lower::<T>(call, AtomicOp::CompareExchange { failure: ordering(call, 4)? }, 2))]
    fn exchange_if(self, current: T, new: T, _success: Ordering, _failure: Ordering) -> T {
        self.atomic.update(|old| if old == current { new } else { old })
    }

    /// Stores `new` if the value is `current`. Gives the old value, in `Ok` if it did.
    pub fn compare_exchange(self, current: T, new: T, success: Ordering, failure: Ordering) -> Result<T, T> {
        let old = self.exchange_if(current, new, success, failure);
        if old == current { Ok(old) } else { Err(old) }
    }
}

#[device]
impl<T: AtomicNumber> Atomic<T> {
    /// Reads the value.
    pub fn load(&self, order: Ordering) -> T {
        self.scoped(Scope::Device).load(order)
    }

    /// Writes a value.
    pub fn store(&self, value: T, order: Ordering) {
        self.scoped(Scope::Device).store(value, order);
    }
}

#[device]
impl<T: AtomicNumber + Int> Atomic<T> {
    /// Stores `new` if the value is `current`. Gives the old value, in `Ok` if it did.
    pub fn compare_exchange(&self, current: T, new: T, success: Ordering, failure: Ordering) -> Result<T, T> {
        self.scoped(Scope::Device).compare_exchange(current, new, success, failure)
    }

    /// The same as [`compare_exchange`](Self::compare_exchange): it never fails spuriously.
    pub fn compare_exchange_weak(&self, current: T, new: T, success: Ordering, failure: Ordering) -> Result<T, T> {
        self.compare_exchange(current, new, success, failure)
    }
}

fn lower_fence(call: &mut Intrinsic<'_>) -> Flow<Vec<Value>> {
    let (order, scope) = (ordering(call, 0)?, scope(call, call.value(1))?);
    if order == ir::Ordering::Relaxed {
        return call.refuse("there is no such thing as a relaxed fence");
    }
    Ok(call.builder().emit(Op::Fence(order, scope), &[], &[]).into_vec())
}

/// Orders this thread's accesses as the threads of `scope` see them, as [`std::sync::atomic::fence`] does.
#[device(lower = lower_fence)]
pub fn fence(order: Ordering, _scope: Scope) {
    std::sync::atomic::fence(order);
}
