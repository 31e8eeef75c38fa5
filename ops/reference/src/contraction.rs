//! Contractions, convolutions and pooling, one element of the result at a time.

/// What becomes of the values along the reduced loops. A value is the product of the operands' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// Their sum, in which padding is zero.
    Sum,
    /// The greatest that is not padding, or a NaN.
    Max,
    /// The least, likewise.
    Min,
    /// Their mean, in which padding is zero.
    Mean,
    /// The mean of those that are not padding.
    MeanOfInside,
}

/// The index along one axis of an operand. Outside `0..len` it is in the padding.
#[derive(Clone, Debug)]
pub struct Axis {
    /// The axis's length.
    pub len: usize,
    /// Each loop that moves it, with its factor.
    pub terms: Vec<(usize, i64)>,
    /// Its value when all the counters are zero.
    pub start: i64,
}

impl Axis {
    /// One that is just a loop's counter.
    pub fn of_loop(position: usize, len: usize) -> Self {
        Self { len, terms: vec![(position, 1)], start: 0 }
    }
}

/// Loops, and the operands that they index.
#[derive(Clone, Debug)]
pub struct Nest {
    /// How often each loop runs.
    pub extents: Vec<usize>,
    /// The axes of each operand.
    pub operands: Vec<Vec<Axis>>,
    /// The loop of each of the result's axes. The others are reduced.
    pub result: Vec<usize>,
    /// How they are reduced.
    pub fold: Fold,
}

/// The indices of the element at a row-major position.
pub fn indices(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut indices = vec![0; shape.len()];
    for (index, &len) in indices.iter_mut().zip(shape).rev() {
        (*index, position) = (position % len, position / len);
    }
    indices
}

/// The row-major position of an element.
pub fn position(indices: &[usize], shape: &[usize]) -> usize {
    indices.iter().zip(shape).fold(0, |position, (index, len)| position * len + index)
}

impl Nest {
    /// Of the result.
    pub fn shape(&self) -> Vec<usize> {
        self.result.iter().map(|&at| self.extents[at]).collect()
    }

    /// The counters at the first point for the result's element at a row-major position.
    pub fn counters(&self, element: usize) -> Vec<usize> {
        let mut counters = vec![0; self.extents.len()];
        self.result.iter().zip(indices(element, &self.shape())).for_each(|(&at, index)| counters[at] = index);
        counters
    }

    /// The result's element at a row-major position.
    ///
    /// `load` gives an operand's element from the operand's number, the element's row-major position, and the counters.
    pub fn element(&self, element: usize, load: impl Fn(usize, usize, &[usize]) -> f64) -> f64 {
        let reduced: Vec<_> = (0..self.extents.len()).filter(|at| !self.result.contains(at)).collect();
        let (points, mut counters) =
            (reduced.iter().map(|&at| self.extents[at]).fold(1, usize::saturating_mul), self.counters(element));
        let (mut sum, mut inside, mut greatest, mut least) = (0.0, 0.0, f64::NEG_INFINITY, f64::INFINITY);
        for _ in 0..points {
            let (mut value, mut is_inside) = (1.0, true);
            for (operand, axes) in self.operands.iter().enumerate() {
                let position = axes.iter().try_fold(0, |position, axis| {
                    let index = axis.start + axis.terms.iter().map(|&(at, by)| by * counters[at] as i64).sum::<i64>();
                    (0..axis.len as i64).contains(&index).then(|| position * axis.len + index as usize)
                });
                value *= position.map_or(0.0, |position| load(operand, position, &counters));
                is_inside &= position.is_some();
            }
            sum += value;
            if is_inside {
                inside += 1.0;
                [greatest, least] = if value.is_nan() || least.is_nan() {
                    [f64::NAN; 2]
                } else {
                    [greatest.max(value), least.min(value)]
                };
            }
            for &at in reduced.iter().rev() {
                counters[at] = (counters[at] + 1) % self.extents[at];
                if counters[at] > 0 {
                    break;
                }
            }
        }
        match self.fold {
            Fold::Sum => sum,
            Fold::Max => greatest,
            Fold::Min => least,
            Fold::Mean => sum / points as f64,
            Fold::MeanOfInside => sum / inside,
        }
    }

    /// The product of an `[m, k]` matrix and a `[k, n]` one, or an `[n, k]` one, for each of a batch.
    pub fn product([batch, m, n, k]: [usize; 4], is_transposed: bool) -> Self {
        let extents = vec![batch, m, n, k];
        let right = if is_transposed { [0, 2, 3] } else { [0, 3, 2] };
        let operands = [[0, 1, 3], right].map(|loops| loops.map(|at| Axis::of_loop(at, extents[at])).into()).into();
        Self { extents, operands, result: vec![0, 1, 2], fold: Fold::Sum }
    }

    /// The convolution of an image `[n, c, ..]` with filters `[f, c / groups, ..]`, as PyTorch defines it.
    pub fn convolution(image: &[usize], filters: &[usize], groups: usize, steps: &[Steps]) -> Self {
        let (axes, channels) = (steps.len(), filters[1]);
        let mut extents = vec![image[0], groups, filters[0] / groups, channels];
        let of_loops = |loops: [usize; 3]| loops.map(|at| Axis::of_loop(at, extents[at])).to_vec();
        let (mut left, mut right) = (of_loops([0, 1, 3]), of_loops([1, 2, 3]));
        for (axis, steps) in steps.iter().enumerate() {
            let (len, window, output) = (image[2 + axis], filters[2 + axis], extents.len());
            extents.extend([(len + 2 * steps.padding - steps.dilation * (window - 1) - 1) / steps.stride + 1, window]);
            let terms = vec![(output, steps.stride as i64), (output + 1, steps.dilation as i64)];
            left.push(Axis { len, terms, start: -(steps.padding as i64) });
            right.push(Axis::of_loop(output + 1, window));
        }
        let result = (0..3).chain((0..axes).map(|axis| 4 + 2 * axis)).collect();
        Self { extents, operands: vec![left, right], result, fold: Fold::Sum }
    }

    /// The pooling of an image `[n, c, ..]`.
    pub fn pooling(fold: Fold, image: &[usize], window: &[usize], steps: &[Steps]) -> Self {
        let mut nest = Self::convolution(image, &[&[image[1], 1], window].concat(), image[1], steps);
        nest.operands.truncate(1);
        Self { fold, ..nest }
    }
}

/// How a window moves along one axis of an image.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Steps {
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}
