//! What a crate that knows nothing of Biplane may offer. Each method gives 77.
#![allow(missing_docs)]

/// Methods for every type.
pub trait Extension {
    fn read_back(&self) -> u32 {
        77
    }

    fn read(&mut self) -> u32 {
        77
    }

    fn finish(&self) -> u32 {
        77
    }

    fn is_some(&mut self) -> u32 {
        77
    }
}

impl<T> Extension for T {}

/// Gives a type the method `weight`.
#[macro_export]
macro_rules! with_weight {
    ($ty:ty) => {
        impl $ty {
            fn weight(&self) -> u32 {
                77
            }
        }
    };
}
