//! What the product's kernel is compiled for, and the types whose sizes follow from it.

use super::{Access, Forms};
use crate::tiled::Order;
use biplane::{
    comptime::{define, placeholder},
    device,
    mma::Element,
    tile::{Best, Either, Plain, Space, Swizzled, Tile, Tiles},
    warpgroup,
};

/// The neighbours that a thread transposes, or multiplies by itself, at a time.
pub const QUAD: usize = 4;
/// The rows of a warpgroup's instruction: a *band* of a tile.
pub const GROUP_ROWS: usize = 64;

/// What multiplies.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Scalars,
    Fragments,
    Groups,
}

/// How elements get to shared memory.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Threads load them, and store them a step later.
    Registers,
    /// Threads start asynchronous copies.
    Copies,
    /// One thread asks the copy engine for whole tiles.
    Engine,
}

/// How a factor gets to its tiles.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Feed {
    pub access: Access,
    pub route: Route,
    /// Whether threads turn runs that lie across k into runs along it.
    pub transposes: bool,
    /// Whether each whole step is the one before, moved on by a constant, so that it needs no masks.
    pub is_steady: bool,
    /// The tile's size across k, and the bytes of its elements.
    pub side: usize,
    pub bytes: usize,
    /// How many threads share the work.
    pub threads: usize,
}

#[device]
impl Feed {
    /// Whether k counts the rows of its tiles.
    pub fn lies_across(self) -> bool {
        self.access.runs_down && !self.transposes
    }

    /// The runs that a thread takes together: its *piece*.
    pub fn piece(self) -> usize {
        if self.transposes { QUAD } else { 1 }
    }

    /// The pieces of a tile.
    pub fn pieces(self, depth: usize) -> usize {
        self.side * depth / self.access.width / self.piece()
    }

    /// The most runs that a thread loads in a step.
    pub fn runs(self, depth: usize) -> usize {
        self.pieces(depth).div_ceil(self.threads) * self.piece()
    }
}

#[device]
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub forms: Forms,
    pub left: Feed,
    pub right: Feed,
    pub result: Access,
    /// Whether the result's closure must not see sums past an edge.
    pub fuses_result: bool,
    /// The tile.
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub planes_down: usize,
    pub planes_across: usize,
    pub teams: usize,
    /// Whether blocks stay, and have a warpgroup that only feeds the others.
    pub has_producer: bool,
    /// The registers of each thread that multiplies, if the producer gives it some; or 0.
    pub taken_registers: usize,
    /// Whether one warpgroup starts after the other, so that each finishes its sums while the other multiplies.
    pub staggers: bool,
    /// Whether the launch may begin before earlier ones end.
    pub starts_early: bool,
    pub unit: Unit,
    /// The position in the catalogue of the fragments' instruction.
    pub instruction: usize,
    /// How much of k fragments hold: a *slice* of a step.
    pub slice_depth: usize,
    pub stages: usize,
    /// How many products of warpgroups may still run when the next step starts.
    pub in_flight: usize,
    /// Whether warpgroups add up each step's products by themselves first.
    pub promotes: bool,
    pub prefetch: bool,
    pub swizzles: bool,
    /// Whether to keep the compiler from reordering a step.
    pub hints: bool,
    pub order: Order,
    /// Among how many dies neighbouring blocks are dealt.
    pub dies: usize,
    pub cluster: usize,
    /// The *part* of its sums that a plane passes through shared memory at a time.
    pub part_rows: usize,
    pub part_columns: usize,
    /// The columns of the result that a tensor copy stores at a time, or 0.
    pub stored_columns: usize,
    /// How many such stores each warpgroup has room for.
    pub outlets: usize,
    /// The bytes of the left factor's stages, of [`Shared`], and of the [`Outlet`].
    pub right_start: usize,
    pub shared_bytes: usize,
    pub outlet_bytes: usize,
}

pub const LEFT_ROWS: usize = placeholder(0);
pub const LEFT_COLUMNS: usize = placeholder(1);
pub const LEFT_WIDTH: usize = placeholder(2);
pub const RIGHT_ROWS: usize = placeholder(3);
pub const RIGHT_COLUMNS: usize = placeholder(4);
pub const RIGHT_WIDTH: usize = placeholder(5);
pub const RESULT_WIDTH: usize = placeholder(6);
pub const PLANE_COLUMNS: usize = placeholder(7);
pub const SLICE_DEPTH: usize = placeholder(8);
pub const INSTRUCTION: usize = placeholder(9);
pub const STAGES: usize = placeholder(10);
pub const PENDING_COPIES: usize = placeholder(11);
pub const PART_ROWS: usize = placeholder(12);
pub const PART_COLUMNS: usize = placeholder(13);
pub const STAGING_ROWS: usize = placeholder(14);
pub const STAGING_COLUMNS: usize = placeholder(15);
pub const STORED_COLUMNS: usize = placeholder(16);
pub const PLANES: usize = placeholder(17);
pub const GROUPS: usize = placeholder(18);
pub const CLUSTER: usize = placeholder(19);
pub const SHARED_BYTES: usize = placeholder(20);
pub const OUTLET_BYTES: usize = placeholder(21);
pub const SWIZZLES: usize = placeholder(22);
pub const OUTLET_TILES: usize = placeholder(23);

/// Warpgroups read only swizzled tiles, so for them the narrowest swizzle stands for none.
pub type Arranged = Either<SWIZZLES, Best, Either<GROUPS, Swizzled<32>, Plain>>;
pub type LeftTile<F> = Tile<F, LEFT_ROWS, LEFT_COLUMNS, Arranged>;
pub type RightTile<G> = Tile<G, RIGHT_ROWS, RIGHT_COLUMNS, Arranged>;
/// A plane's part on its way out, with rows that run as the result's memory does.
pub type Staging<S> = Tile<S, STAGING_ROWS, STAGING_COLUMNS>;
pub type Stagings<S> = Tiles<S, STAGING_ROWS, STAGING_COLUMNS, PLANES>;
/// The stages' memory, which the sums then pass through, unless a copy engine goes on filling it.
pub type Shared = Space<SHARED_BYTES>;
/// What they pass through otherwise.
pub type Outlet = Space<OUTLET_BYTES>;

/// Every stage's tiles.
#[device]
#[derive(Clone, Copy)]
pub struct Stages<F: Element, G: Element> {
    pub left: Tiles<F, LEFT_ROWS, LEFT_COLUMNS, STAGES, Arranged>,
    pub right: Tiles<G, RIGHT_ROWS, RIGHT_COLUMNS, STAGES, Arranged>,
}

/// The pair, or with `swaps` the other way round.
#[device]
pub fn swapped(swaps: bool, first: usize, second: usize) -> (usize, usize) {
    if swaps { (second, first) } else { (first, second) }
}

#[device]
impl Plan {
    /// How many steps asynchronous copies are ahead.
    pub fn ahead(self) -> usize {
        (self.stages - self.in_flight).max(2) - 1
    }

    /// How many steps' copies a wait leaves running. A producer with few stages needs them all to hide its loads.
    fn pending_copies(self) -> usize {
        if self.has_producer && self.ahead() <= 2 { self.ahead() } else { self.ahead() - 1 }
    }

    /// In how many turns a step's last products are made. Fragments take one for each band of a part's rows.
    pub fn turns(self) -> usize {
        if self.unit == Unit::Fragments { self.rows / self.planes_down / self.part_rows } else { 1 }
    }

    /// The warpgroups that multiply, in all teams.
    pub fn groups(self) -> usize {
        self.teams * self.planes_down / warpgroup::PLANES
    }

    /// The bands of a tile that each of them has.
    pub fn bands(self) -> usize {
        self.rows / self.planes_down / (GROUP_ROWS / warpgroup::PLANES)
    }

    /// Whether a producer's threads copy a factor themselves.
    pub fn gathers(self) -> bool {
        self.left.route != Route::Engine || self.right.route != Route::Engine
    }

    pub fn define_sizes(self) {
        let (rows, columns) = swapped(self.left.lies_across(), self.rows, self.depth);
        define::<LEFT_ROWS>(rows);
        define::<LEFT_COLUMNS>(columns);
        define::<LEFT_WIDTH>(self.left.access.width);
        let (rows, columns) = swapped(self.right.lies_across(), self.columns, self.depth);
        define::<RIGHT_ROWS>(rows);
        define::<RIGHT_COLUMNS>(columns);
        define::<RIGHT_WIDTH>(self.right.access.width);
        let (rows, columns) = swapped(self.result.runs_down, self.part_rows, self.part_columns);
        define::<STAGING_ROWS>(rows);
        define::<STAGING_COLUMNS>(columns);
        define::<RESULT_WIDTH>(self.result.width);
        define::<PLANE_COLUMNS>(self.columns / self.planes_across);
        define::<SLICE_DEPTH>(self.slice_depth);
        define::<INSTRUCTION>(self.instruction);
        define::<STAGES>(self.stages);
        define::<PENDING_COPIES>(self.pending_copies());
        define::<PART_ROWS>(self.part_rows);
        define::<PART_COLUMNS>(self.part_columns);
        define::<STORED_COLUMNS>(self.stored_columns);
        define::<PLANES>(self.planes_down * self.planes_across * self.teams);
        define::<GROUPS>(if self.unit == Unit::Groups { self.groups() } else { 0 });
        define::<OUTLET_TILES>(self.groups() * self.outlets);
        define::<CLUSTER>(self.cluster);
        define::<SHARED_BYTES>(self.shared_bytes);
        define::<OUTLET_BYTES>(self.outlet_bytes);
        define::<SWIZZLES>(self.swizzles as usize);
    }

    pub fn tiles<F: Element, G: Element>(self, shared: Shared) -> Stages<F, G> {
        Stages { left: shared.tiles(0), right: shared.tiles(self.right_start) }
    }
}
