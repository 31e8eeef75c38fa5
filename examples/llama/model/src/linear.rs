//! A projection, with what comes before and after it fused in.
//!
//! A decode step of a small model is bound by its number of launches, so one token's norm, projection and gate are one
//! kernel. Several tokens take the library's operations, which use matrix instructions.

use biplane::{
    Stream,
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMutArg},
};
use biplane_ops::{
    Norm, Result, activation, chunk,
    contraction::{At, matmul, store_with},
    elementwise, rms_norm,
};

/// Elements in 16 bytes.
const CHUNK: usize = 8;
/// The chunks of each row that a lane asks for before it uses any.
const IN_FLIGHT: usize = 4;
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

/// What becomes of a projection's outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum After {
    Nothing,
    /// The first half gates the second.
    SwiGlu,
}

impl Linear {
    /// The projection of each row of `x`, after a norm.
    pub(crate) fn normed(
        &self,
        stream: &Stream,
        x: &Buffer<bf16>,
        before: Before,
        after: After,
    ) -> Result<Buffer<bf16>> {
        let (tokens, outputs) = (x.len() / self.inputs, self.bias.len());
        let width = if after == After::SwiGlu { outputs / 2 } else { outputs };
        if tokens == 1 {
            let mut out = stream.alloc(width)?;
            return self.last_normed(stream, x, before, after, &mut out).map(|()| out);
        }
        let (mut normed, shape) = (stream.alloc(x.len())?, [tokens, self.inputs]);
        let norm = Norm::new(before.epsilon).weight(before.gain);
        rms_norm(stream, TensorArg::new(x, shape)?, TensorMutArg::new(&mut normed, shape)?, norm)?;
        let projected = self.project(stream, &normed, None)?;
        if after == After::Nothing {
            return Ok(projected);
        }
        let (both, mut out) = (TensorArg::new(&projected, [tokens, outputs])?, stream.alloc(tokens * width)?);
        let (gate, up) = (both.slice(1, 0..width)?, both.slice(1, width..outputs)?);
        let gated = fuse!(|(gate, up): (bf16, bf16)| bf16::from_f32(activation::swiglu(gate.to_f32(), up.to_f32())));
        elementwise(stream, TensorMutArg::new(&mut out, [tokens, width])?, (gate, up), gated)?;
        Ok(out)
    }

    /// [`normed`](Self::normed), of the last row alone.
    pub(crate) fn last_normed<O: Float>(
        &self,
        stream: &Stream,
        x: &Buffer<bf16>,
        Before { gain, epsilon }: Before,
        after: After,
        out: &mut Buffer<O>,
    ) -> Result<()> {
        let x = x.slice(x.len() - self.inputs..);
        let (x, gain) = (TensorArg::new(&x, [self.inputs])?, TensorArg::new(gain, [self.inputs])?);
        let weights = TensorArg::new(&self.weights, [self.bias.len(), self.inputs])?;
        let grid = Grid::new(out.len().div_ceil(PLANES), PLANES * stream.device().plane_width());
        let is_gated = after == After::SwiGlu;
        Ok(stream.launch(grid, normed_matvec::<O>(x, gain, epsilon, weights, &self.bias, out, is_gated))?)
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

/// Each plane gives one output. It adds up the squares of `x` for itself, which costs less than waiting for a norm.
#[kernel]
fn normed_matvec<O: Float>(
    x: Tensor<'_, bf16, 1>,
    gain: Tensor<'_, bf16, 1>,
    epsilon: f32,
    weights: Tensor<'_, bf16, 2>,
    bias: &[bf16],
    out: &mut [O],
    #[comptime] is_gated: bool,
) {
    let (output, [len]) = (block::index() * PLANES + plane::index(), x.shape());
    if output >= out.len() {
        return;
    }
    let rows = [output, if is_gated { output + out.len() } else { output }];
    let (mut squares, mut sums) = (0.0_f32, [0.0_f32; 2]);
    for first in (0..len).step_by(IN_FLIGHT * CHUNK * plane::width()) {
        let load = |line: Tensor<'_, bf16, 1>| -> [[bf16; CHUNK]; IN_FLIGHT] {
            std::array::from_fn(|i| chunk::load(line, first + (i * plane::width() + plane::lane()) * CHUNK, bf16::ZERO))
        };
        let (own, other) = (load(weights.row(rows[0])), load(weights.row(rows[1])));
        let (values, gains) = (load(x), load(gain));
        #[unroll]
        for i in 0..IN_FLIGHT {
            #[unroll]
            for j in 0..CHUNK {
                let value = values[i][j].to_f32();
                let scaled = value * gains[i][j].to_f32();
                squares = value.mul_add(value, squares);
                sums = [scaled.mul_add(own[i][j].to_f32(), sums[0]), scaled.mul_add(other[i][j].to_f32(), sums[1])];
            }
        }
    }
    let scale = (plane::sum(squares) / len as f32 + epsilon).rsqrt();
    let finish = |which: usize| plane::sum(sums[which]).mul_add(scale, bias[rows[which]].to_f32());
    let result = if is_gated { activation::swiglu(finish(0), finish(1)) } else { finish(0) };
    if plane::lane() == 0 {
        out[output] = result.cast();
    }
}
