//! The types of element, and arrays of any of them.

use biplane::{
    Buffer, Number, Result, Stream, bf16,
    bytemuck::{self, Pod},
    f16,
    fp8::{E4M3, E4M3Fnuz, E5M2, E5M2Fnuz, Fp8},
};
use std::any::Any;

/// What a tensor of a case can hold.
pub trait Element: Pod {
    /// Its name in reports, and in `peers/tensors.py`.
    const NAME: &'static str;
    /// The nearest float, or the integer towards zero.
    fn from_double(value: f64) -> Self;
    /// Exact, but for integers above 2^53.
    fn to_double(self) -> f64;
}

macro_rules! elements {
    (numbers: $($number:ty),*; bytes: $($encoding:ty = $name:literal),*) => {
        $(impl Element for $number {
            const NAME: &'static str = stringify!($number);
            fn from_double(value: f64) -> Self {
                value.cast()
            }
            fn to_double(self) -> f64 {
                self.cast()
            }
        })*
        $(impl Element for Fp8<$encoding> {
            const NAME: &'static str = $name;
            fn from_double(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
            fn to_double(self) -> f64 {
                self.to_f32().into()
            }
        })*
    };
}

elements! {
    numbers: f16, bf16, f32, f64, i8, u8, i16, i32, u32, i64, u64;
    bytes: E4M3 = "e4m3", E5M2 = "e5m2", E4M3Fnuz = "e4m3fnuz", E5M2Fnuz = "e5m2fnuz"
}

/// Elements on the host.
pub(crate) trait Values {
    fn at(&self, index: usize) -> f64;
    fn bytes(&self) -> &[u8];
    fn upload(&self, stream: &Stream) -> Result<Box<dyn Stored>>;
}

/// Elements on a device: a `Buffer`.
pub(crate) trait Stored: Any {
    fn download(&self) -> Result<Box<dyn Values>>;
    fn duplicate(&self, stream: &Stream) -> Result<Box<dyn Stored>>;
    fn address(&self, stream: &Stream) -> Result<u64>;
}

impl<T: Element> Values for Vec<T> {
    fn at(&self, index: usize) -> f64 {
        self[index].to_double()
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn upload(&self, stream: &Stream) -> Result<Box<dyn Stored>> {
        Ok(Box::new(stream.upload(self)?))
    }
}

impl<T: Element> Stored for Buffer<T> {
    fn download(&self) -> Result<Box<dyn Values>> {
        Ok(Box::new(self.to_vec()?))
    }

    fn duplicate(&self, stream: &Stream) -> Result<Box<dyn Stored>> {
        let mut copy = stream.alloc::<T>(self.len())?;
        stream.copy(&mut copy, self)?;
        Ok(Box::new(copy))
    }

    fn address(&self, stream: &Stream) -> Result<u64> {
        Ok(stream.lend(self)?.address())
    }
}

/// A buffer for a result. If `poisoned`, it holds NaNs or unlikely integers, so that a missed element shows.
pub(crate) fn allocate<T: Element>(stream: &Stream, len: usize, poisoned: bool) -> Result<Box<dyn Stored>> {
    let mut buffer = stream.alloc::<T>(len)?;
    if poisoned {
        let nan = T::from_double(f64::NAN);
        let unlikely = bytemuck::pod_read_unaligned(&[0xa5; 8][..size_of::<T>()]);
        stream.fill(&mut buffer, if nan.to_double().is_nan() { nan } else { unlikely })?;
    }
    Ok(Box::new(buffer))
}
