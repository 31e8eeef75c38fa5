//! What to compute.

/// One loop of a [`Problem`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loop {
    /// Its number of rounds.
    pub extent: usize,
    /// How many elements a round moves on in the left factor, the right one and the result; 0 in one that lacks it.
    pub strides: [usize; 3],
}

/// One of the two factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// A, which has the loops of m.
    Left,
    /// B, which has the loops of n.
    Right,
}

/// An axis of a convolution's image, on which the position is `output × stride + filter × dilation − padding`.
/// Outside `0..size` the image is zero.
///
/// The strides of the two loops already include `stride × step` and `dilation × step`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The factor that is the image.
    pub side: Side,
    /// The position of the output's loop among those of m, or for the right factor those of n.
    pub output: usize,
    /// The position of the filter's loop among those of k.
    pub filter: usize,
    /// The distance between neighbouring outputs.
    pub stride: usize,
    /// The distance between the filter's taps.
    pub dilation: usize,
    /// The zeros before the image.
    pub padding: usize,
    /// The length of the axis.
    pub size: usize,
    /// How many elements apart the image's neighbours along the axis are.
    pub step: usize,
}

/// `C[batch, m, n] = Σ A[batch, m, k] × B[batch, k, n]`, where each index is a group of loops, outermost first.
/// An empty group has the extent 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Problem {
    /// The loops over separate products.
    pub batch: Vec<Loop>,
    /// Those of the left factor and the result.
    pub m: Vec<Loop>,
    /// Those of the right factor and the result.
    pub n: Vec<Loop>,
    /// Those that are summed over.
    pub k: Vec<Loop>,
    /// The padded axes of images.
    pub windows: Vec<Window>,
    /// Whether the card may cut the fractions of `f32` factors to 10 bits.
    pub tf32: bool,
}

impl Problem {
    /// One product of an m×k and a k×n matrix. Each matrix has the strides of its rows and of its columns.
    pub fn matmul([m, n, k]: [usize; 3], left: [usize; 2], right: [usize; 2], result: [usize; 2]) -> Self {
        Self {
            m: vec![Loop { extent: m, strides: [left[0], 0, result[0]] }],
            n: vec![Loop { extent: n, strides: [0, right[1], result[1]] }],
            k: vec![Loop { extent: k, strides: [left[1], right[0], 0] }],
            ..Self::default()
        }
    }

    /// The extents of batch, m, n and k. They saturate.
    pub fn sizes(&self) -> [usize; 4] {
        self.groups().map(|group| group.iter().fold(1_usize, |size, own| size.saturating_mul(own.extent)))
    }

    pub(super) fn groups(&self) -> [&[Loop]; 4] {
        [&self.batch, &self.m, &self.n, &self.k]
    }
}
