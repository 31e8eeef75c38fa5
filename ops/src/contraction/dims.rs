//! The part that each loop plays in a contraction or a convolution. The answers are those of MLIR's `linalg`.

use super::maps::{Index, Maps, Term};
use serde::{Deserialize, Serialize};

/// The loops of a contraction, as positions among [`Maps::loops`], in rising order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct ContractionDims {
    /// Of both operands and the result.
    pub batch: Vec<usize>,
    /// Of the first operand and the result.
    pub m: Vec<usize>,
    /// Of the second operand and the result.
    pub n: Vec<usize>,
    /// Of both operands, and reduced.
    pub k: Vec<usize>,
}

/// The loops of a convolution of an image, the first operand, with a filter. They are positions among [`Maps::loops`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct ConvolutionDims {
    /// Of the image and the result.
    pub batch: Vec<usize>,
    /// The result's loops that move a window over the image.
    pub output_image: Vec<usize>,
    /// Of the filter and the result.
    pub output_channel: Vec<usize>,
    /// For each loop of `output_image`, the one that runs within its window.
    pub filter_loop: Vec<usize>,
    /// Of the image and the filter, and reduced.
    pub input_channel: Vec<usize>,
    /// Of the image, the filter and the result: groups, or the channels of a depthwise convolution.
    pub depth: Vec<usize>,
    /// The factor of each loop of `output_image`.
    pub strides: Vec<i32>,
    /// The factor of each loop of `filter_loop`.
    pub dilations: Vec<i32>,
}

/// Whether one of a map's indices is just this loop, and no other depends on it.
fn is_axis(map: &[Index], position: usize) -> bool {
    let mut users = map.iter().filter(|index| index.uses(position));
    users.next().is_some_and(|index| index.as_loop().is_some()) && users.next().is_none()
}

impl Maps {
    /// The first of the result's axes that is not a loop of its own.
    pub(super) fn improper_result_axis(&self) -> Option<usize> {
        let is_proper = |index: &Index| index.as_loop().is_some_and(|position| is_axis(self.result(), position));
        self.result().iter().position(|index| !is_proper(index))
    }

    /// The loops that are, or are not, an axis of each operand and of the result.
    fn loops_in(&self, wanted: [bool; 3]) -> Vec<usize> {
        let maps = [&self.operands()[0][..], self.operands().get(1).map_or(&[][..], Vec::as_slice), self.result()];
        (0..self.loops.len()).filter(|&position| maps.map(|map| is_axis(map, position)) == wanted).collect()
    }

    /// The contraction that lies within the operation: loops that play no part in one, such as a convolution's
    /// windows, are left out. `None` for one operand, or if the result's indices are not different loops.
    pub fn contraction(&self) -> Option<ContractionDims> {
        (self.operands().len() == 2 && self.improper_result_axis().is_none()).then(|| ContractionDims {
            batch: self.loops_in([true, true, true]),
            m: self.loops_in([true, false, true]),
            n: self.loops_in([false, true, true]),
            k: self.loops_in([true, true, false]),
        })
    }

    /// Whether the operation is nothing but its [`contraction`](Self::contraction).
    pub fn is_contraction(&self) -> bool {
        let is_plain = |map: &Vec<Index>| map.iter().all(|index| index.as_loop().is_some_and(|at| is_axis(map, at)));
        let count = |dims: ContractionDims| dims.batch.len() + dims.m.len() + dims.n.len() + dims.k.len();
        self.tensors.iter().all(is_plain) && self.contraction().map(count) == Some(self.loops.len())
    }

    /// The convolution that lies within the operation. `None` unless an index of the first operand is the sum of two
    /// loops, one of them the result's. With one operand it is a pooling, which has no filter to read.
    pub fn convolution(&self) -> Option<ConvolutionDims> {
        if self.improper_result_axis().is_some() {
            return None;
        }
        let image = &self.operands()[0];
        let is_single = |term: Term| image.iter().filter(|index| index.uses(term.position)).count() == 1;
        let mut windows = Vec::new();
        for index in image.iter().filter(|index| index.constant == 0) {
            if let [first, second] = index.terms[..]
                && is_single(first)
                && is_single(second)
            {
                windows.extend([(first, second), (second, first)]);
            }
        }
        windows.retain(|(output, _)| is_axis(self.result(), output.position));
        windows.sort_by_key(|(output, _)| output.position);
        (!windows.is_empty()).then(|| ConvolutionDims {
            batch: self.loops_in([true, false, true]),
            output_image: windows.iter().map(|(output, _)| output.position).collect(),
            output_channel: self.loops_in([false, true, true]),
            filter_loop: windows.iter().map(|(_, filter)| filter.position).collect(),
            input_channel: self.loops_in([true, true, false]),
            depth: self.loops_in([true, true, true]),
            strides: windows.iter().map(|(output, _)| output.factor).collect(),
            dilations: windows.iter().map(|(_, filter)| filter.factor).collect(),
        })
    }
}
