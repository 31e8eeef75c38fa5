//! The operations that have names. Each only fills in maps and a body.

use super::{Body, Maps, Operation};
use crate::{Error, Result};
use std::sync::LazyLock;

/// How a window moves over the `D` axes of an image. `D` is 1, 2 or 3.
///
/// By default there is no padding and no dilation. The stride is 1 for a convolution, and the window's size for a
/// pooling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Window<const D: usize> {
    stride: Option<[usize; D]>,
    padding: [[usize; 2]; D],
    dilation: [usize; D],
}

impl<const D: usize> Default for Window<D> {
    fn default() -> Self {
        Self { stride: None, padding: [[0; 2]; D], dilation: [1; D] }
    }
}

impl<const D: usize> Window<D> {
    /// How far apart neighbouring windows start.
    pub fn stride(self, stride: [usize; D]) -> Self {
        Self { stride: Some(stride), ..self }
    }

    /// How far apart a window's elements are.
    pub fn dilation(self, dilation: [usize; D]) -> Self {
        Self { dilation, ..self }
    }

    /// The padding at both ends of each axis.
    pub fn padding(self, padding: [usize; D]) -> Self {
        self.uneven_padding(padding, padding)
    }

    /// Another padding at each end, as for a causal convolution.
    pub fn uneven_padding(self, before: [usize; D], after: [usize; D]) -> Self {
        Self { padding: std::array::from_fn(|axis| [before[axis], after[axis]]), ..self }
    }

    /// The names of the loops within the window.
    fn loops() -> &'static [&'static str] {
        const { assert!(matches!(D, 1..=3), "an image has one to three axes") };
        &["t", "r", "s"][3 - D..]
    }

    /// In `loops` and `maps`, `O` stands for the result's image, `W` for the window and `I` for the operand's image.
    fn operation(self, name: &'static str, loops: &str, maps: &[&str]) -> Result<Operation> {
        let (outputs, stride) = (&["d", "h", "w"][3 - D..], self.stride.unwrap_or([1; D]));
        for (what, steps) in [("stride", stride), ("dilation", self.dilation)] {
            if !steps.iter().all(|step| (1..=i32::MAX as usize).contains(step)) {
                let problem = format!("the {what} is {steps:?}, but must be from 1 to {} on each axis", i32::MAX);
                return Err(Error::Argument { operation: name, problem });
            }
        }
        let image: [_; D] = std::array::from_fn(|axis| {
            format!("{}*{}+{}*{}", outputs[axis], stride[axis], Self::loops()[axis], self.dilation[axis])
        });
        let fill = |text: &str| {
            text.replace('O', &outputs.join(",")).replace('W', &Self::loops().join(",")).replace('I', &image.join(","))
        };
        let maps: Vec<_> = maps.iter().map(|map| fill(map)).collect();
        let maps = Maps::parse(&fill(loops).split(',').collect::<Vec<_>>(), &maps)?;
        let first = maps.operands()[0].len() - D;
        let operation = Operation::named(name, maps)?.changed(|description| description.is_exact = true);
        (first..)
            .zip(self.padding)
            .try_fold(operation, |operation, (axis, [before, after])| operation.with_padding(axis, before, after))
    }
}

fn product(name: &'static str, text: &str) -> Operation {
    Maps::einsum(text).and_then(|maps| Operation::named(name, maps)).expect("the string is a constant, and tested")
}

/// Shapes are those of PyTorch, with channels before the image. Strides put them anywhere in memory: for channels last,
/// [`permute`](biplane::tensor::Strided::permute) the views.
impl Operation {
    /// `[m, k]` × `[k, n]` gives `[m, n]`.
    pub fn matmul() -> Self {
        static OPERATION: LazyLock<Operation> = LazyLock::new(|| product("matmul", "mk,kn->mn"));
        OPERATION.clone()
    }

    /// `[b, m, k]` × `[b, k, n]` gives `[b, m, n]`.
    pub fn batched_matmul() -> Self {
        static OPERATION: LazyLock<Operation> = LazyLock::new(|| product("batched_matmul", "bmk,bkn->bmn"));
        OPERATION.clone()
    }

    /// `[m, k]` × `[k]` gives `[m]`.
    pub fn matvec() -> Self {
        static OPERATION: LazyLock<Operation> = LazyLock::new(|| product("matvec", "mk,k->m"));
        OPERATION.clone()
    }

    /// `[k]` × `[k]` gives `[]`, for which a buffer of one element will do.
    pub fn dot() -> Self {
        static OPERATION: LazyLock<Operation> = LazyLock::new(|| product("dot", "k,k->"));
        OPERATION.clone()
    }

    /// An image `[n, c, ..]` and filters `[f, c, ..]` give `[n, f, ..]`. The filters are not flipped.
    pub fn conv<const D: usize>(window: Window<D>) -> Result<Self> {
        window.operation(["conv1d", "conv2d", "conv3d"][D - 1], "n,f,O,c,W", &["n,c,I", "f,c,W", "n,f,O"])
    }

    /// [`conv`](Self::conv) along one axis.
    pub fn conv1d(window: Window<1>) -> Result<Self> {
        Self::conv(window)
    }

    /// [`conv`](Self::conv) along two axes.
    pub fn conv2d(window: Window<2>) -> Result<Self> {
        Self::conv(window)
    }

    /// [`conv`](Self::conv) along three axes.
    pub fn conv3d(window: Window<3>) -> Result<Self> {
        Self::conv(window)
    }

    /// An image `[n, c, ..]` and filters `[f, c / groups, ..]` give `[n, f, ..]`.
    ///
    /// In its maps the group is an axis of its own, before the channels of each tensor.
    pub fn grouped_conv<const D: usize>(groups: usize, window: Window<D>) -> Result<Self> {
        let operation = window.operation("grouped_conv", "n,g,f,O,c,W", &["n,g,c,I", "g,f,c,W", "n,g,f,O"])?;
        if groups == 0 {
            return Err(operation.refusal("there must be at least one group".into()));
        }
        Ok(operation.changed(|description| description.groups = Some(groups)))
    }

    /// An image `[n, c, ..]` and a filter for each channel, `[c, ..]`, give `[n, c, ..]`.
    pub fn depthwise_conv<const D: usize>(window: Window<D>) -> Result<Self> {
        window.operation("depthwise_conv", "n,c,O,W", &["n,c,I", "c,W", "n,c,O"])
    }

    /// An image `[n, c, ..]` gives `[n, c, ..]`, with what the body makes of each window of this size.
    pub fn pool<const D: usize>(body: Body, size: [usize; D], window: Window<D>) -> Result<Self> {
        if size.contains(&0) {
            return Err(Error::Argument { operation: "pool", problem: format!("the window {size:?} is empty") });
        }
        let window = window.stride(window.stride.unwrap_or(size));
        let operation = window.operation("pool", "n,c,O,W", &["n,c,I", "n,c,O"])?.with_body(body);
        let mut extents = Window::<D>::loops().iter().zip(size);
        extents.try_fold(operation, |operation, (name, extent)| operation.with_extent(name, extent))
    }
}
