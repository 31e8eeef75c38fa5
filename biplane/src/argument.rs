//! How the host passes values to kernels: as their numbers in order, which is how the lowering reads them back.

use crate::Call;
use biplane_ir::{Constant, Scalar};
use half::{bf16, f16};
use std::marker::PhantomData;

/// What a kernel can take by value: numbers, `bool`, and arrays, tuples, options and `#[device]` types of those.
#[diagnostic::on_unimplemented(
    message = "the host cannot pass `{Self}` to a kernel",
    label = "not made of numbers",
    note = "mark your own struct or enum `#[device]`",
    note = "a struct that holds slices needs `#[device(host = Name)]`, and its lifetime written out, as in `Params<'_>`"
)]
pub trait Argument {
    /// Gives the sink each number. Without a value it gives zeros, for the variants that an enum is not.
    #[doc(hidden)]
    fn push(value: Option<&Self>, sink: &mut impl Sink);
}

/// What the host passes for a kernel's struct `S` that holds slices. `#[device(host = Name)]` makes one.
///
/// # Safety
///
/// It must pass each field of `S` in order, with slices of the very elements that `S` has.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not what the host passes for `{S}`",
    note = "`#[device(host = Name)]` on that struct declares `Name`, which has buffers where it has slices",
    note = "a `Tensor` takes a `TensorArg` and a `TensorMut` a `TensorMutArg`, with as many axes"
)]
pub unsafe trait StructArg<S> {
    #[doc(hidden)]
    fn push<'a>(self, call: &mut Call<'a>)
    where
        Self: 'a;
}

/// A struct that holds slices.
pub trait Hosted {
    /// What the host passes for it.
    type Host;
}

/// Takes an argument's numbers.
pub trait Sink {
    /// Takes the next.
    fn put(&mut self, number: Constant);

    /// Takes one of which the kernel is to know whether it is 1.
    fn put_stride(&mut self, stride: usize);

    /// Takes the place and length of a new slice of shared memory.
    fn put_shared(&mut self, len: usize, element_bytes: usize);
}

/// A call's arguments, or those that it is compiled for.
struct Arguments<'b, 'a, const COMPTIME: bool>(&'b mut Call<'a>);

impl<const COMPTIME: bool> Sink for Arguments<'_, '_, COMPTIME> {
    #[inline]
    fn put(&mut self, number: Constant) {
        let (scalar, bits) = (number.scalar(), number.bits());
        match scalar {
            Scalar::I128 | Scalar::U128 => {
                [bits as u64, (bits >> 64) as u64].into_iter().for_each(|half| self.put(half.into()))
            }
            _ if COMPTIME => self.0.push_comptime(bits as u64),
            Scalar::Bool => self.0.push_scalar((bits as u8).into()),
            _ => self.0.push_scalar(number),
        }
    }

    #[inline]
    fn put_stride(&mut self, stride: usize) {
        if COMPTIME { self.0.push_comptime(stride as u64) } else { self.0.push_stride(stride) }
    }

    #[inline]
    fn put_shared(&mut self, len: usize, element_bytes: usize) {
        let start = self.0.reserve_shared((len as u64).saturating_mul(element_bytes as u64));
        for number in [start, len as u64] {
            if COMPTIME { self.0.push_comptime(number) } else { self.0.push_fixed(number.into()) }
        }
    }
}

/// Adds an argument that is passed at launch.
#[inline]
pub fn push_value<T: Argument>(value: &T, call: &mut Call<'_>) {
    T::push(Some(value), &mut Arguments::<false>(call));
}

/// Adds an argument that the kernel is compiled for.
#[inline]
pub fn push_comptime<T: Argument>(value: &T, call: &mut Call<'_>) {
    T::push(Some(value), &mut Arguments::<true>(call));
}

macro_rules! scalars {
    ($($ty:ty)*) => {$(
        impl Argument for $ty {
            #[inline]
            fn push(value: Option<&Self>, sink: &mut impl Sink) {
                sink.put(value.copied().unwrap_or_default().into());
            }
        }
    )*};
}

scalars!(bool i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f16 bf16 f32 f64);

macro_rules! tuples {
    ($(($($index:tt $ty:ident $host:ident)*))*) => {$(
        impl<$($ty: Argument),*> Argument for ($($ty,)*) {
            #[inline]
            fn push(value: Option<&Self>, sink: &mut impl Sink) {
                $($ty::push(value.map(|tuple| &tuple.$index), sink);)*
            }
        }

        // SAFETY: a tuple is its fields in order.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($ty, $host: StructArg<$ty>),*> StructArg<($($ty,)*)> for ($($host,)*) {
            #[inline]
            fn push<'a>(self, call: &mut Call<'a>) where Self: 'a {
                $(self.$index.push(call);)*
            }
        }
    )*};
}

tuples! {
    (0 A U)
    (0 A U 1 B V)
    (0 A U 1 B V 2 C W)
    (0 A U 1 B V 2 C W 3 D X)
    (0 A U 1 B V 2 C W 3 D X 4 E Y)
    (0 A U 1 B V 2 C W 3 D X 4 E Y 5 F Z)
}

// SAFETY: it has no fields.
#[diagnostic::do_not_recommend]
unsafe impl StructArg<()> for () {
    fn push<'a>(self, _: &mut Call<'a>)
    where
        Self: 'a,
    {
    }
}

impl Argument for () {
    fn push(_: Option<&Self>, _: &mut impl Sink) {}
}

impl<T: ?Sized> Argument for PhantomData<T> {
    fn push(_: Option<&Self>, _: &mut impl Sink) {}
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    #[inline]
    fn push(value: Option<&Self>, sink: &mut impl Sink) {
        (0..N).for_each(|index| T::push(value.map(|array| &array[index]), sink));
    }
}

impl<T: Argument> Argument for Option<T> {
    #[inline]
    fn push(value: Option<&Self>, sink: &mut impl Sink) {
        let payload = value.and_then(Self::as_ref);
        sink.put(u32::from(payload.is_some()).into());
        T::push(payload, sink);
    }
}
