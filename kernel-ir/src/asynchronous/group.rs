//! Products of tiles by a group of four planes, and the sums that they leave in its registers.

use super::AsyncOp;
use crate::{
    Binary, Builder, Compare, Error, Index, Op, Pure, Say, Scalar, Type, Value,
    fragment::{FragmentType, choice},
    target::{Element, Feature, GroupInstruction, Layout, MatrixInstruction, Role},
    tile::{CHUNK_BYTES, TileLayout},
};

const M: u32 = GroupInstruction::M;
const PLANE_ROWS: u32 = M / GroupInstruction::PLANES;

/// How an instruction finds its part of a tile. All is in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Descriptor {
    /// From the pointer to the part's first element.
    pub start: u32,
    /// From one panel to the next, if the part has several.
    pub leading: u32,
    /// From eight rows of the tile to the next eight.
    pub stride: u32,
    /// The span of the swizzle.
    pub swizzle: u32,
    /// Whether k counts the tile's rows, and not its columns.
    pub transposed: bool,
    /// From the pointer to the end of the part.
    pub reach: u32,
}

/// A factor in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct SharedFactor {
    /// The tile's address.
    pub tile: Value,
    /// The tile's layout.
    pub layout: TileLayout,
    /// Whether k counts the tile's rows, and not its columns.
    pub transposed: bool,
}

/// The left factor.
#[derive(Clone, Copy, Debug)]
pub enum Left<'a> {
    /// A tile, and which 64 of its lines across k, as a `u64`.
    Shared(SharedFactor, Value),
    /// Each plane's 16 rows, with the fragment's parts.
    Fragment(FragmentType, &'a [Value]),
}

impl SharedFactor {
    /// Its size across k, and along it.
    fn sides(&self) -> [u32; 2] {
        let [rows, columns] = self.layout.shape();
        if self.transposed { [columns, rows] } else { [rows, columns] }
    }

    /// The descriptor of `lines` lines, for the instruction at this position along k.
    fn describe(&self, b: &Builder, instruction: GroupInstruction, lines: u32, step: u32) -> Result<Descriptor, Error> {
        let Some(swizzle) = self.layout.standard_swizzle() else {
            return Err(
                b.misuse("a warpgroup's product needs swizzled tiles: rows of 32 bytes or a multiple, 8 at a time")
            );
        };
        let (panel, transposed) = (self.layout.panel_bytes(), self.transposed);
        let (start, leading, reach) = if !transposed {
            let (whole, within) =
                (step * GroupInstruction::K_BYTES / swizzle, step * GroupInstruction::K_BYTES % swizzle);
            (whole * panel + within, 0, whole * panel + lines * swizzle)
        } else if instruction.transposes() {
            let panels = (2 * lines).div_ceil(swizzle);
            (step * instruction.k() * swizzle, if panels > 1 { panel } else { 0 }, panels * panel)
        } else {
            return Err(b.misuse(format!("k must run along the rows of a tile of {}", instruction.elements[0])));
        };
        Ok(Descriptor { start, leading, stride: 8 * swizzle, swizzle, transposed, reach })
    }

    /// The address of the `band`th 64 lines.
    fn band(&self, b: &mut Builder, band: Value) -> Result<Value, Error> {
        let (lines, pitch) = (self.sides()[0], self.layout.pitch());
        if !lines.is_multiple_of(M) {
            return Err(b.misuse(format!("the left factor has {lines} rows, which is not a multiple of {M}")));
        }
        check_band(b, band, lines);
        let bytes = if self.transposed {
            M * self.layout.element().bytes() / pitch * self.layout.panel_bytes()
        } else {
            M * pitch
        };
        Ok(b.offset(self.tile, band, bytes.into()))
    }
}

/// The type of a plane's fragment whose elements are in the order of the instruction's registers.
fn native(b: &Builder, instruction: GroupInstruction, role: Role, columns: u32) -> Result<FragmentType, Error> {
    let (element, wanted) =
        (instruction.elements[role as usize], GroupInstruction { n: 8, ..instruction }.layout(role));
    let rank = |row: &MatrixInstruction| (Some(choice::layout(row, role)) == wanted).then_some(0);
    FragmentType::chosen(b, role, (element.scalar(), Some(element)), [PLANE_ROWS, columns], rank)
}

/// Two 16-bit numbers as a `u32`.
fn pack_pair(b: &mut Builder, element: Scalar, pair: &[Value]) -> Value {
    let pair = b.pure(Pure::Vector, pair, Type::Vector(element, 2));
    b.bitcast(pair, Scalar::U32)
}

fn check_band(b: &mut Builder, band: Value, rows: u32) {
    let count = b.constant(u64::from(rows / M));
    let ok = b.compare(Compare::Lt, band, count);
    b.check(ok, &[Say::Text("there is no band "), Say::Value(band), Say::Text(&format!(" of {M} rows among {rows}"))]);
}

/// The type of 64×n sums. Its value is each thread's registers, which hold `n / 2` numbers.
#[derive(Clone, Copy, Debug)]
pub struct SumsType {
    n: u32,
    element: Element,
    layout: Layout,
}

impl SumsType {
    /// The sums of so many columns, if the target has an instruction for them, and the block is whole groups.
    pub fn new(b: &Builder, element: Element, columns: u64) -> Result<Self, Error> {
        b.require(Feature::GroupProducts)?;
        let (target, threads) = (b.kernel().target, b.kernel().geometry.threads());
        let group = GroupInstruction::PLANES * target.plane_width;
        if !threads.is_multiple_of(group) {
            return Err(b.misuse(format!("a warpgroup has {group} threads, but the block has {threads}")));
        }
        let fits = |row: &GroupInstruction| u64::from(row.n) == columns && row.elements[2] == element;
        match target.group_instructions().find(fits).and_then(|row| row.layout(Role::C)) {
            Some(layout) => Ok(Self { n: columns as u32, element, layout }),
            None => Err(b.misuse(format!(
                "{target} has no warpgroup product with {columns} columns of {element}; it has f32 and f16 with multiples \
                 of 8 up to 256, and i32 with 8, 24 and multiples of 16 up to 256"
            ))),
        }
    }

    /// The types of a thread's registers.
    pub fn types(&self) -> Vec<Type> {
        let (register, count) = GroupInstruction { n: self.n, elements: [self.element; 3] }.sum_registers();
        vec![register.into(); count as usize]
    }

    /// The registers that hold a thread's numbers.
    pub fn pack(&self, b: &mut Builder, values: &[Value]) -> Vec<Value> {
        if self.element.bytes() != 2 {
            return values.into();
        }
        values.chunks(2).map(|pair| pack_pair(b, self.element.scalar(), pair)).collect()
    }

    /// The numbers that a thread's registers hold.
    pub fn unpack(&self, b: &mut Builder, registers: &[Value]) -> Vec<Value> {
        let scalar = self.element.scalar();
        let halves = |&register: &Value| {
            let pair = b.bitcast(register, Type::Vector(scalar, 2));
            [0, 1].map(|slot| b.pure(Pure::Extract(slot), &[pair], scalar.into()))
        };
        if scalar.bytes() == 2 { registers.iter().flat_map(halves).collect() } else { registers.into() }
    }

    /// The type of the fragment whose elements are a plane's share of these sums, in their order.
    pub fn fragment(&self, b: &Builder) -> Result<FragmentType, Error> {
        native(b, GroupInstruction { n: self.n, elements: [self.element; 3] }, Role::C, self.n)
    }

    /// The first of this plane's rows, as a `u32`.
    fn first_row(b: &mut Builder) -> Value {
        let plane = b.index(Index::Plane);
        let plane = b.binary_with(Binary::Rem, plane, GroupInstruction::PLANES.into());
        b.binary_with(Binary::Mul, plane, PLANE_ROWS.into())
    }

    /// The row and column, as `u64`, of each of this thread's values.
    pub fn positions(&self, b: &mut Builder) -> Vec<[Value; 2]> {
        let (lane, first) = (b.index(Index::Lane), Self::first_row(b));
        let [row, pair] = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, lane, 4));
        let own = [b.binary(Binary::Add, first, row), b.binary_with(Binary::Mul, pair, 2)];
        let own = own.map(|index| b.convert(index, Scalar::U64));
        let place = |slot| {
            [0, 1].map(|axis| b.binary_with(Binary::Add, own[axis], self.layout.slot_position(slot)[axis].into()))
        };
        (0..self.n / 2).map(place).collect()
    }

    /// Starts `sums += left × right` as one group of instructions, and gives the sums in flight.
    pub fn start_product(
        &self,
        b: &mut Builder,
        [left_element, right_element]: [Element; 2],
        left: Left<'_>,
        right: SharedFactor,
        sums: &[Value],
    ) -> Result<Vec<Value>, Error> {
        let instruction = GroupInstruction { n: self.n, elements: [left_element, right_element, self.element] };
        let (target, [n, k]) = (b.kernel().target, right.sides());
        if !target.group_instructions().any(|row| row == instruction) {
            let rows = target.group_instructions().filter(|row| row.n == self.n).map(|row| row.to_string());
            return Err(
                b.misuse(format!("{target} has no {instruction}; it has {}", rows.collect::<Vec<_>>().join(", ")))
            );
        }
        let (depth, registers) = match left {
            Left::Shared(factor, _) => (factor.sides()[1], Vec::new()),
            Left::Fragment(fragment, parts) => {
                let depth = fragment.slot_positions().len() as u32 * target.plane_width / PLANE_ROWS;
                let native = native(b, instruction, Role::A, depth)?;
                let words = fragment.rearrange(b, parts, &native, false).into_iter().flat_map(|part| {
                    let words = b.bitcast(part, Type::Vector(Scalar::U32, 4));
                    [0, 1, 2, 3].map(|slot| b.pure(Pure::Extract(slot), &[words], Scalar::U32.into()))
                });
                (depth, words.collect())
            }
        };
        if (n, k) != (self.n, depth) || !k.is_multiple_of(instruction.k()) {
            let (step, wanted) = (instruction.k(), self.n);
            return Err(b.misuse(format!(
                "cannot add {M}×{depth} times {k}×{n} to {M}×{wanted} sums, with instructions {step} deep"
            )));
        }
        let band = if let Left::Shared(factor, band) = left { Some((factor, factor.band(b, band)?)) } else { None };
        // The first instruction can overwrite the registers, which spares clearing them.
        let is_zero = |&sum: &Value| b.kernel().constant(sum).is_some_and(|sum| sum.bits() == 0);
        let sums = if sums.iter().all(is_zero) { &[] } else { sums };
        let fenced = b.issue_on(AsyncOp::GroupFence, &[], &[&registers, sums].concat());
        let (registers, mut sums) = (&fenced[..registers.len()], fenced[registers.len()..].to_vec());
        for step in 0..k / instruction.k() {
            let (a, mut args) = match band {
                Some((factor, address)) => (Some(factor.describe(b, instruction, M, step)?), vec![address]),
                None => (None, registers[4 * step as usize..][..4].to_vec()),
            };
            args.push(right.tile);
            let op = AsyncOp::GroupProduct { instruction, a, b: right.describe(b, instruction, n, step)? };
            args.extend(sums);
            sums = b.emit(Op::Async(op), &args, &self.types()).into_vec();
        }
        b.issue(AsyncOp::CommitProducts, &[]);
        Ok(sums)
    }

    /// Writes a thread's `values`, which have the tile's type, to the `band`th 64 rows of the tile.
    pub fn store(&self, b: &mut Builder, values: &[Value], tile: Value, layout: TileLayout, band: Value) {
        check_band(b, band, layout.shape()[0]);
        let (element, top) = (layout.element(), b.binary_with(Binary::Mul, band, M.into()));
        if element.bytes() != 2 {
            for (values, [row, column]) in values.chunks(2).zip(self.positions(b).into_iter().step_by(2)) {
                let row = b.binary(Binary::Add, top, row);
                let (address, pair) =
                    (layout.address(b, tile, [row, column]), b.pure(Pure::Vector, values, Type::Vector(element, 2)));
                b.store(address, pair);
            }
            return;
        }
        // Lanes point at the rows of four 8×8 matrices: upper left, lower left, upper right and lower right.
        let (lane, first, top) = (b.index(Index::Lane), Self::first_row(b), b.convert(top, Scalar::U32));
        let [half, row] = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, lane, PLANE_ROWS.into()));
        let row = [first, top].into_iter().fold(row, |sum, term| b.binary(Binary::Add, sum, term));
        for (values, left) in values.chunks(8).zip((0_u32..).step_by(16)) {
            let column = b.binary_with(Binary::Mul, half, if values.len() == 8 { CHUNK_BYTES / 2 } else { 0 }.into());
            let column = b.binary_with(Binary::Add, column, left.into());
            let mut args = vec![layout.address(b, tile, [row, column])];
            args.extend(values.chunks(2).map(|pair| pack_pair(b, element, pair)));
            b.issue(AsyncOp::StoreMatrices, &args);
        }
    }
}
