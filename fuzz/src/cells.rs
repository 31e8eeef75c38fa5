//! Atomics of several types. A thread has one of each to itself, so what it reads does not depend on the others.
#![allow(missing_docs)]

use biplane::{Atomic, Buffer, Device, Result, device};

macro_rules! cells {
    ($($ty:ident)*) => {
        #[device(host = CellsArg)]
        #[derive(Clone, Copy)]
        pub struct Cells<'a> {
            $(pub $ty: &'a [Atomic<$ty>],)*
        }

        #[device]
        impl Cells<'_> {
            /// Only that thread's.
            pub(crate) fn of(self, thread: usize) -> Self {
                Self { $($ty: &self.$ty[thread..][..1],)* }
            }
        }

        /// Lends one thread's zeros on the host.
        pub(crate) fn on_host<R>(run: impl FnOnce(Cells<'_>) -> R) -> R {
            run(Cells { $($ty: &[Atomic::new(0 as $ty)],)* })
        }

        pub(crate) struct Buffers {
            $($ty: Buffer<$ty>,)*
        }

        impl Buffers {
            pub fn zeros(device: &Device, threads: usize) -> Result<Self> {
                Ok(Self { $($ty: device.zeros(threads)?,)* })
            }

            pub fn argument(&mut self) -> CellsArg<'_> {
                CellsArg { $($ty: self.$ty.slice_mut(..),)* }
            }
        }
    };
}

cells!(u8 i16 u32 i32 u64 i64 f32 f64);
