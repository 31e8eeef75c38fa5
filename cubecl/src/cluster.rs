//! CubeCL's clusters are boxes of cubes, and Biplane's are rows of blocks along x.
//!
//! So a launch lays each box out as a row, in the order of its cubes' ranks, and the importer undoes that.

/// The cubes of a cluster along x, y and z. None is zero, and their product is a `u32`.
#[derive(Clone, Copy)]
pub struct Cluster([u32; 3]);

impl Cluster {
    /// `None` if it would have no cubes, or more than can be counted.
    pub fn new(sides: [u32; 3]) -> Option<Self> {
        sides.into_iter().try_fold(1, u32::checked_mul).is_some_and(|cubes| cubes > 0).then_some(Self(sides))
    }

    pub fn sides(self) -> [u32; 3] {
        self.0
    }

    pub fn cubes(self) -> u32 {
        self.0.iter().product()
    }

    /// The blocks to launch for so many cubes; `None` unless those are whole clusters. What overflows is too many for
    /// any device, and fails as such.
    pub fn blocks(self, cubes: [u32; 3]) -> Option<[u32; 3]> {
        let ([x, y, z], [_, rows, layers]) = (cubes, self.0);
        let is_whole = cubes.into_iter().zip(self.0).all(|(count, side)| count.is_multiple_of(side));
        is_whole.then_some([x.saturating_mul(rows * layers), y / rows, z / layers])
    }
}
