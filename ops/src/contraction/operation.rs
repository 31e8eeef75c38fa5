//! What to compute, apart from the sizes and types of the tensors.

use super::maps::Maps;
use crate::{Error, Result};
use biplane::device;
use std::{fmt, sync::Arc};

/// The most axes of an operand that can be padded.
pub const MOST_PADDED_AXES: usize = 4;

/// How the values at the points of the reduced loops become one. With two operands, a value is their product.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Body {
    /// Their sum. Padding is zero.
    Sum,
    /// The greatest, or a NaN if there is one. Padding is left out, and the greatest of none is -∞, or `i32::MIN`.
    Max,
    /// The least, likewise.
    Min,
    /// Their mean, in which padding counts as zeros. That of integers rounds towards zero.
    Mean,
    /// The mean of those that are not padding.
    MeanWithoutPadding,
}

impl fmt::Display for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sum => "sum",
            Self::Max => "greatest",
            Self::Min => "least",
            Self::Mean => "mean",
            Self::MeanWithoutPadding => "mean without padding",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Description {
    pub name: &'static str,
    pub maps: Maps,
    pub body: Body,
    /// The extents that the caller stated, by loop.
    pub extents: Vec<Option<usize>>,
    /// Before and after each axis of the first operand.
    pub padding: Vec<[usize; 2]>,
    /// The number of groups, if the caller's tensors have them and their channels in one axis.
    pub groups: Option<usize>,
    /// Whether the result must hold every window that fits, and not only some of them.
    pub is_exact: bool,
    pub tf32: bool,
}

/// Indexing maps and a body: a contraction, a convolution, a pooling or anything between. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operation(pub(super) Arc<Description>);

impl Operation {
    /// The sum, over the reduced loops, of the operand or of the two operands' product.
    ///
    /// Each of the result's indices must be a loop of its own.
    pub fn new(maps: Maps) -> Result<Self> {
        Self::named("contraction", maps)
    }

    /// That of [an einsum string](Maps::einsum).
    pub fn einsum(text: &str) -> Result<Self> {
        Self::named("einsum", Maps::einsum(text)?)
    }

    pub(super) fn named(name: &'static str, maps: Maps) -> Result<Self> {
        if let Some(axis) = maps.improper_result_axis() {
            let problem = "each index of the result must be a loop of its own".into();
            return Err(maps.blame(name, maps.operands().len(), axis..axis + 1, problem));
        }
        let (extents, padding) = (vec![None; maps.loops().len()], vec![[0; 2]; maps.operands()[0].len()]);
        Ok(Self(Arc::new(Description {
            name,
            maps,
            body: Body::Sum,
            extents,
            padding,
            groups: None,
            is_exact: false,
            tf32: false,
        })))
    }

    pub(super) fn changed(mut self, change: impl FnOnce(&mut Description)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The same maps with another body.
    pub fn with_body(self, body: Body) -> Self {
        self.changed(|description| description.body = body)
    }

    /// Lets the card cut the fractions of `f32` factors to 10 bits, where its matrix instructions are faster so.
    pub fn with_tf32(self) -> Self {
        self.changed(|description| description.tf32 = true)
    }

    /// States how often a loop runs. One that is no tensor's axis needs this, as a pooling's window does.
    pub fn with_extent(self, name: &str, extent: usize) -> Result<Self> {
        let Some(position) = self.maps().loops().iter().position(|own| own == name) else {
            return Err(self.refusal(format!("there is no loop {name:?} in `{}`", self.maps())));
        };
        Ok(self.changed(|description| description.extents[position] = Some(extent)))
    }

    /// Pads an axis of the first operand at each end. Its index then counts from the start of the padding.
    ///
    /// Up to four axes can be padded, each with an index of at most two loops.
    pub fn with_padding(self, axis: usize, before: usize, after: usize) -> Result<Self> {
        let Some(index) = self.maps().operands()[0].get(axis) else {
            return Err(self.refusal(format!("the first operand of `{}` has no axis {axis}", self.maps())));
        };
        let loops = index.terms.len();
        let padded = self.changed(|description| description.padding[axis] = [before, after]);
        let problem = if before.max(after) > i32::MAX as usize {
            format!("padding is at most {}", i32::MAX)
        } else if loops > 2 && before + after > 0 {
            "the index of a padded axis has at most two loops".into()
        } else if padded.padding().iter().filter(|&&ends| ends != [0; 2]).count() > MOST_PADDED_AXES {
            format!("at most {MOST_PADDED_AXES} axes can be padded")
        } else {
            return Ok(padded);
        };
        Err(padded.maps().blame(padded.0.name, 0, axis..axis + 1, problem))
    }

    /// Its loops and maps, which also tell [what kind of operation it is](Maps::convolution).
    pub fn maps(&self) -> &Maps {
        &self.0.maps
    }

    /// What it makes of the values along the reduced loops.
    pub fn body(&self) -> Body {
        self.0.body
    }

    /// The padding before and after each index of the first operand's map.
    pub fn padding(&self) -> &[[usize; 2]] {
        &self.0.padding
    }

    pub(super) fn refusal(&self, problem: String) -> Error {
        Error::Argument { operation: self.0.name, problem }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.name, self.maps())
    }
}
