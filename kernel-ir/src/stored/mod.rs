//! What a launch must know of a prepared kernel, in the form that bundles of version 1 hold it.
//!
//! These types are a file format. Their fields and variants keep their order and meaning, whatever becomes of the IR's
//! own types; only the conversions follow those. Each `read` refuses what could make a launch's arithmetic panic.

mod formula;
mod message;
mod precondition;
mod tensor_map;

pub use message::{Message, Print};
pub use precondition::Precondition;
pub use tensor_map::TensorMap;

use crate::{Magnitude, ParamFacts, Scalar};
use serde::{Deserialize, Serialize};

/// Names what the format cannot hold, or what a file holds that makes no sense.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0} is not one that the format has")]
pub struct Invalid(pub &'static str);

type Result<T> = std::result::Result<T, Invalid>;

fn require(holds: bool, what: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Invalid(what)) }
}

/// Values that are stored as their positions. It may only grow at its end.
struct Codes<T: 'static>(&'static str, &'static [T]);

impl<T: Copy + PartialEq> Codes<T> {
    fn code(&self, value: T) -> Result<u8> {
        self.1.iter().position(|&own| own == value).map(|code| code as u8).ok_or(Invalid(self.0))
    }

    fn value(&self, code: u8) -> Result<T> {
        self.1.get(usize::from(code)).copied().ok_or(Invalid(self.0))
    }
}

const SCALARS: Codes<Scalar> = {
    use Scalar::*;
    Codes("a type", &[Bool, I8, I16, I32, I64, I128, U8, U16, U32, U64, U128, F16, BF16, F32, F64])
};

const MAGNITUDES: Codes<Option<u64>> = Codes("a magnitude", &[Some(1), Some((1 << 31) - 1), Some((1 << 40) - 1), None]);

/// A [`Scalar`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Type(u8);

impl Type {
    /// Converts to the format.
    pub fn of(scalar: Scalar) -> Result<Self> {
        SCALARS.code(scalar).map(Self)
    }

    /// Converts from it.
    pub fn read(self) -> Result<Scalar> {
        SCALARS.value(self.0)
    }
}

/// A [`ParamFacts`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Facts {
    trailing_zeros: u8,
    magnitude: u8,
}

impl Facts {
    /// Converts to the format.
    pub fn of(facts: ParamFacts) -> Result<Self> {
        Ok(Self { trailing_zeros: facts.trailing_zeros, magnitude: MAGNITUDES.code(facts.magnitude.greatest())? })
    }

    /// Converts from it.
    pub fn read(self) -> Result<ParamFacts> {
        let greatest = MAGNITUDES.value(self.magnitude)?;
        let mut classes = [Magnitude::One, Magnitude::Small, Magnitude::Large, Magnitude::Any].into_iter();
        let magnitude = classes.find(|class| class.greatest() == greatest).ok_or(Invalid(MAGNITUDES.0))?;
        Ok(ParamFacts { trailing_zeros: self.trailing_zeros, magnitude })
    }
}
