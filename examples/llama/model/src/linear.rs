//! A projection, with what comes before and after it.
//!
//! Several tokens take the library's operations, which use matrix instructions. One takes [its own kernels](single).

use crate::single::{self, Form, ProjectionArg};
use biplane::{
    Stream,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{
    Norm, Result, activation,
    contraction::{At, matmul, store_with},
    elementwise, rms_norm,
};

/// In a block of one token's kernels.
const PLANES: usize = 4;

pub(crate) struct Linear {
    /// A row for each output.
    pub(crate) weights: Buffer<bf16>,
    pub(crate) bias: Buffer<bf16>,
    pub(crate) inputs: usize,
}

/// An RMSNorm of a projection's input.
#[derive(Clone, Copy)]
pub(crate) struct Before<'a> {
    pub(crate) gain: &'a Buffer<bf16>,
    pub(crate) epsilon: f32,
}

/// The grid of one token's kernel.
pub(crate) fn planes(stream: &Stream, count: usize) -> Grid {
    Grid::new(count.div_ceil(PLANES), PLANES * stream.device().plane_width())
}

impl Linear {
    /// As one token's kernels take it.
    pub(crate) fn single<'a>(&'a self, before: Option<Before<'a>>) -> (ProjectionArg<'a>, Form) {
        let (gain, epsilon) = before.map_or((self.bias.slice(..0), 0.0), |norm| (norm.gain.slice(..), norm.epsilon));
        let projection = ProjectionArg { weights: self.weights.slice(..), bias: self.bias.slice(..), gain, epsilon };
        (projection, Form { inputs: self.inputs, is_normed: before.is_some() })
    }

    /// The projection of each row of `x`, after a norm.
    pub(crate) fn normed(&self, stream: &Stream, x: &Buffer<bf16>, before: Before) -> Result<Buffer<bf16>> {
        let (mut normed, shape) = (stream.alloc(x.len())?, [x.len() / self.inputs, self.inputs]);
        let norm = Norm::new(before.epsilon).weight(before.gain);
        rms_norm(stream, TensorArg::new(x, shape)?, TensorMutArg::new(&mut normed, shape)?, norm)?;
        self.project(stream, &normed, None)
    }

    /// The same, whose first half then gates the second.
    pub(crate) fn gated(&self, stream: &Stream, x: &Buffer<bf16>, before: Before) -> Result<Buffer<bf16>> {
        let (tokens, width) = (x.len() / self.inputs, self.bias.len() / 2);
        let mut out = stream.alloc(tokens * width)?;
        if tokens == 1 {
            let (projection, form) = self.single(Some(before));
            stream.launch(planes(stream, width), single::project_gated(projection, x, &mut out, form))?;
            return Ok(out);
        }
        let projected = self.normed(stream, x, before)?;
        let both = TensorArg::new(&projected, [tokens, 2 * width])?;
        let (gate, up) = (both.slice(1, 0..width)?, both.slice(1, width..2 * width)?);
        let gated = fuse!(|(gate, up): (bf16, bf16)| bf16::from_f32(activation::swiglu(gate.to_f32(), up.to_f32())));
        elementwise(stream, TensorMutArg::new(&mut out, [tokens, width])?, (gate, up), gated)?;
        Ok(out)
    }

    /// [`normed`](Self::normed), of the last row alone.
    pub(crate) fn logits(
        &self,
        stream: &Stream,
        x: &Buffer<bf16>,
        before: Before,
        out: &mut Buffer<f32>,
    ) -> Result<()> {
        let ((projection, form), x) = (self.single(Some(before)), x.slice(x.len() - self.inputs..));
        Ok(stream
            .launch(planes(stream, out.len().div_ceil(2)), single::project_to_logits(projection, &x, out, form))?)
    }

    /// The projection of each row of `x`, plus the same row of `residual`.
    pub(crate) fn project(
        &self,
        stream: &Stream,
        x: &Buffer<bf16>,
        residual: Option<&Buffer<bf16>>,
    ) -> Result<Buffer<bf16>> {
        let (tokens, outputs) = (x.len() / self.inputs, self.bias.len());
        let mut out = stream.alloc::<bf16>(tokens * outputs)?;
        if let (1, Some(residual)) = (tokens, residual) {
            let (projection, form) = self.single(None);
            stream.launch(planes(stream, outputs), single::project_onto(projection, x, residual, &mut out, form))?;
            return Ok(out);
        }
        let x = TensorArg::new(x, [tokens, self.inputs])?;
        let weights = TensorArg::new(&self.weights, [outputs, self.inputs])?.permute([1, 0])?;
        let residual = residual.map_or(self.bias.slice(..0), |residual| residual.slice(..));
        let finish = fuse!([bias: &[bf16] = &self.bias, residual: &[bf16] = &residual] |sum: f32, at: At| {
            let before = residual.get(at.offset).map_or(0.0, |before| before.to_f32());
            bf16::from_f32(before + sum + bias[at.column].to_f32())
        });
        matmul(stream, x, weights, store_with(TensorMutArg::new(&mut out, [tokens, outputs])?, finish))?;
        Ok(out)
    }
}
