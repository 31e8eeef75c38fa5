//! The three ways in which planes multiply a step's tiles.

use super::{
    Feed, Plan, QUAD, Unit,
    plan::{
        Arranged, GROUP_ROWS, INSTRUCTION, LeftTile, PART_COLUMNS, PART_ROWS, PLANE_COLUMNS, RightTile, SLICE_DEPTH,
        Staging, swapped,
    },
    store::zero,
};
use crate::tiled::{Factor, Sum};
use biplane::{
    Number, device,
    mma::{A, Accumulator, B, Fragment, Listed, Major},
    plane, schedule,
    tile::Tile,
    warpgroup::{self, Sums},
};

/// Lanes that multiply by themselves lie in rows of so many.
pub const LANES_ACROSS: usize = 8;
/// The most rows, or columns, of sums that such a lane has.
pub const MAX_THREAD_SIDE: usize = 16;
/// The most bands of rows in a plane's fragments.
const MAX_BANDS: usize = 16;
/// The same for a warpgroup.
pub const MAX_GROUP_BANDS: usize = 2;

/// A plane's sums.
#[device]
pub trait Product<F: Factor, G: Factor<Sum = F::Sum>> {
    /// Starts a step. Only warpgroups still read the tiles afterwards, and only if there are other stages.
    fn begin(&mut self, plan: Plan, left: LeftTile<F>, right: RightTile<G>);

    /// Does one [turn](Plan::turns) of the rest, which the next step's loads and stores can run beside.
    fn end(&mut self, plan: Plan, turn: usize);

    /// Follows the last step.
    fn settle(&mut self, plan: Plan);

    /// Writes one part of the sums, counting row by row.
    fn stage(&self, plan: Plan, part: usize, tile: Staging<F::Sum>);
}

/// Where this plane's sums start in the block's tile.
#[device]
pub fn plane_corner(plan: Plan) -> (usize, usize) {
    let (down, across) = (plane::index() / plan.planes_across % plan.planes_down, plane::index() % plan.planes_across);
    let row = if plan.unit == Unit::Groups {
        first_band(plan) * GROUP_ROWS + down % warpgroup::PLANES * plan.part_rows
    } else {
        down * (plan.rows / plan.planes_down)
    };
    (row, across * (plan.columns / plan.planes_across))
}

/// The first of this warpgroup's bands of a tile.
#[device]
pub fn first_band(plan: Plan) -> usize {
    warpgroup::index() % (plan.planes_down / warpgroup::PLANES) * plan.bands()
}

#[device]
fn major(transposed: bool) -> Major {
    if transposed { Major::Column } else { Major::Row }
}

#[device]
fn majors(plan: Plan) -> (Major, Major) {
    (major(plan.left.lies_across()), major(!plan.right.lies_across()))
}

type Left<F> = Fragment<A, F, PART_ROWS, SLICE_DEPTH, Listed<INSTRUCTION>>;
type Right<G> = Fragment<B, G, SLICE_DEPTH, PLANE_COLUMNS, Listed<INSTRUCTION>>;
type Accumulated<S> = Fragment<Accumulator, S, PART_ROWS, PLANE_COLUMNS, Listed<INSTRUCTION>>;

/// On a plane's matrix instructions, in bands of rows, with the factors of the slice that is still to be multiplied.
#[device]
pub struct Fragments<F: Factor, G: Factor> {
    sums: [Accumulated<F::Sum>; MAX_BANDS],
    left: [Left<F>; MAX_BANDS],
    right: Right<G>,
}

#[device]
impl<F: Factor, G: Factor> Fragments<F, G> {
    pub fn new() -> Self {
        let (left, right) = ([Left::<F>::fill(zero::<F>()); MAX_BANDS], Right::<G>::fill(zero::<G>()));
        Self { sums: [Accumulated::<F::Sum>::fill(F::Sum::ZERO); MAX_BANDS], left, right }
    }
}

#[device]
impl<F: Factor, G: Factor<Sum = F::Sum>> Product<F, G> for Fragments<F, G> {
    fn begin(&mut self, plan: Plan, left: LeftTile<F>, right: RightTile<G>) {
        let ((row, column), bands) = (plane_corner(plan), plan.turns());
        let read_left = |band: usize, slice: usize| {
            let (line, place) = swapped(plan.left.lies_across(), row + band * plan.part_rows, slice * plan.slice_depth);
            Left::<F>::load_tile(left, line, place, major(plan.left.lies_across()))
        };
        let read_right = |slice: usize| {
            let (line, place) = swapped(plan.right.lies_across(), column, slice * plan.slice_depth);
            Right::<G>::load_tile(right, line, place, major(!plan.right.lies_across()))
        };
        self.right = read_right(0);
        #[unroll]
        for band in 0..bands {
            self.left[band] = read_left(band, 0);
        }
        // Each band's next slice is read into the registers that its product has just freed.
        #[unroll]
        for slice in 1..plan.depth / plan.slice_depth {
            let now = self.right;
            #[unroll]
            for band in 0..bands {
                if plan.hints {
                    schedule::barrier();
                }
                if band + 1 == bands {
                    self.right = read_right(slice);
                }
                self.sums[band].accumulate(self.left[band], now);
                self.left[band] = read_left(band, slice);
            }
        }
    }

    fn end(&mut self, _: Plan, turn: usize) {
        self.sums[turn].accumulate(self.left[turn], self.right);
    }

    fn settle(&mut self, _: Plan) {}

    fn stage(&self, plan: Plan, part: usize, tile: Staging<F::Sum>) {
        let across = plan.columns / plan.planes_across / plan.part_columns;
        let sums = self.sums[part / across].part::<PART_ROWS, PART_COLUMNS>(part % across);
        sums.store_tile(tile, 0, 0, major(plan.result.runs_down));
    }
}

/// On a warpgroup's instructions, which read the tiles themselves.
#[device]
pub struct Groups<S: Sum> {
    pub sums: [Sums<S, PLANE_COLUMNS>; MAX_GROUP_BANDS],
    /// One step's, if they are kept apart. There is then one band.
    latest: Sums<S, PLANE_COLUMNS>,
}

#[device]
impl<S: Sum> Groups<S> {
    pub fn new() -> Self {
        let zeros = Sums::<S, PLANE_COLUMNS>::fill(S::ZERO);
        Self { sums: [zeros; MAX_GROUP_BANDS], latest: zeros }
    }

    /// As `new` and `start`, with no instructions to clear the sums.
    pub fn starting<F: Factor, G: Factor>(plan: Plan, left: LeftTile<F>, right: RightTile<G>) -> Self {
        let (left_major, right_major) = majors(plan);
        let mut own = Self::new();
        #[unroll]
        for band in 0..plan.bands() {
            let sums = Sums::<S, PLANE_COLUMNS>::product(left, left_major, first_band(plan) + band, right, right_major);
            if plan.promotes { own.latest = sums } else { own.sums[band] = sums }
        }
        own
    }

    /// Starts a step's products.
    pub fn start<F: Factor, G: Factor>(&mut self, plan: Plan, left: LeftTile<F>, right: RightTile<G>) {
        let (first, (left_major, right_major)) = (first_band(plan), majors(plan));
        if plan.promotes {
            self.latest = Sums::<S, PLANE_COLUMNS>::product(left, left_major, first, right, right_major);
        } else {
            #[unroll]
            for band in 0..plan.bands() {
                self.sums[band].add_product(left, left_major, first + band, right, right_major);
            }
        }
    }

    fn wait(&mut self, plan: Plan) {
        match (plan.promotes, plan.in_flight * plan.bands()) {
            (true, _) => self.latest.wait::<0>(),
            (_, 0) => self.sums[0].wait::<0>(),
            (_, 1) => self.sums[0].wait::<1>(),
            _ => self.sums[0].wait::<2>(),
        }
    }

    /// Ends all steps but those that may stay in flight.
    pub fn finish(&mut self, plan: Plan) {
        self.wait(plan);
        if plan.promotes {
            let sums = self.sums[0].to_fragment().zip_map(self.latest.to_fragment(), |sum, more| sum + more);
            self.sums[0] = Sums::<S, PLANE_COLUMNS>::from_fragment(sums);
        }
    }

    pub fn finish_all(&mut self, plan: Plan) {
        #[unroll]
        for band in 0..plan.bands() {
            self.sums[band].wait::<0>();
        }
    }
}

#[device]
impl<F: Factor, G: Factor<Sum = F::Sum>> Product<F, G> for Groups<F::Sum> {
    fn begin(&mut self, plan: Plan, left: LeftTile<F>, right: RightTile<G>) {
        self.start(plan, left, right);
        if plan.stages == 1 {
            self.wait(plan);
        }
    }

    fn end(&mut self, plan: Plan, _: usize) {
        self.finish(plan);
    }

    fn settle(&mut self, plan: Plan) {
        self.finish_all(plan);
    }

    fn stage(&self, plan: Plan, part: usize, tile: Staging<F::Sum>) {
        let across = plan.columns / plan.part_columns;
        let sums = self.sums[part / across].columns::<PART_COLUMNS>(part % across);
        sums.to_fragment().store_tile(tile, 0, 0, major(plan.result.runs_down));
    }
}

/// On each lane's own multiply-adds. A lane has four rows and four columns of each part.
#[device]
pub struct Scalars<S: Sum> {
    sums: [[S; MAX_THREAD_SIDE]; MAX_THREAD_SIDE],
}

#[device]
impl<S: Sum> Scalars<S> {
    pub fn new() -> Self {
        Self { sums: [[S::ZERO; MAX_THREAD_SIDE]; MAX_THREAD_SIDE] }
    }
}

/// A lane's rows, or its columns.
#[device]
#[derive(Clone, Copy)]
struct Lines {
    feed: Feed,
    lane: usize,
    lanes: usize,
    count: usize,
}

#[device]
impl Lines {
    fn of(plan: Plan) -> (Self, Self) {
        let (lane, down) = (plane::lane(), plane::width() / LANES_ACROSS);
        let (rows, columns) = (plan.rows / plan.planes_down, plan.columns / plan.planes_across);
        // Shared memory serves 16-byte reads twice as fast where lanes that are one or two apart read the same.
        let (row, column) = (lane / (2 * LANES_ACROSS) * 2 + lane % 2, lane / 2 % LANES_ACROSS);
        (
            Self { feed: plan.left, lane: row, lanes: down, count: rows / down },
            Self { feed: plan.right, lane: column, lanes: LANES_ACROSS, count: columns / LANES_ACROSS },
        )
    }

    /// Which of the plane's lines this is. Neighbouring lanes read neighbouring rows of a tile, or runs of one row.
    fn position(self, line: usize) -> usize {
        if self.feed.lies_across() {
            (line / QUAD * self.lanes + self.lane) * QUAD + line % QUAD
        } else {
            line * self.lanes + self.lane
        }
    }

    /// Four values of k, from `k` on, for each line.
    fn read<F: Factor, const ROWS: usize, const COLUMNS: usize>(
        self,
        tile: Tile<F, ROWS, COLUMNS, Arranged>,
        first: usize,
        k: usize,
    ) -> [[F::Sum; QUAD]; MAX_THREAD_SIDE] {
        let mut factors = [[F::Sum::ZERO; QUAD]; MAX_THREAD_SIDE];
        #[unroll]
        for line in 0..self.count {
            let (quad, own) = (line / QUAD * QUAD, line % QUAD);
            let (row, column) = if self.feed.lies_across() {
                (k + own, first + self.position(quad))
            } else {
                (first + self.position(line), k)
            };
            let run = tile.read::<QUAD>(row, column);
            #[unroll]
            for (i, factor) in run.into_iter().enumerate() {
                let (line, k) = if self.feed.lies_across() { (quad + i, own) } else { (line, i) };
                factors[line][k] = factor.widen();
            }
        }
        factors
    }
}

#[device]
impl<F: Factor, G: Factor<Sum = F::Sum>> Product<F, G> for Scalars<F::Sum> {
    fn begin(&mut self, plan: Plan, left: LeftTile<F>, right: RightTile<G>) {
        let ((rows, columns), (first_row, first_column)) = (Lines::of(plan), plane_corner(plan));
        for quad in 0..plan.depth / QUAD {
            let (a, b) = (rows.read(left, first_row, quad * QUAD), columns.read(right, first_column, quad * QUAD));
            #[unroll]
            for index in 0..QUAD * rows.count * columns.count {
                let (k, row, column) =
                    (index / columns.count / rows.count, index / columns.count % rows.count, index % columns.count);
                self.sums[row][column] = self.sums[row][column].plus_product(a[row][k], b[column][k]);
            }
        }
    }

    fn end(&mut self, _: Plan, _: usize) {}

    fn settle(&mut self, _: Plan) {}

    fn stage(&self, plan: Plan, part: usize, tile: Staging<F::Sum>) {
        let (rows, columns) = Lines::of(plan);
        let (down, across) = (part / (columns.count / QUAD) * QUAD, part % (columns.count / QUAD) * QUAD);
        #[unroll]
        for index in 0..QUAD * QUAD {
            let (row, column) =
                swapped(plan.result.runs_down, rows.position(index / QUAD), columns.position(index % QUAD));
            tile.set(row, column, self.sums[down + index / QUAD][across + index % QUAD]);
        }
    }
}
