//! Where the elements of a matrix lie in shared memory, so that reading down a column meets no bank twice.

use crate::{Binary, Builder, Compare, Error, Pure, Say, Scalar, Type, Value, target::swizzle::Keys};

/// The widest access. Arrangements move only whole chunks of this size.
pub const CHUNK_BYTES: u32 = 16;
/// The spans that copy engines and matrix instructions can swizzle, the widest first.
const SPANS: [u32; 3] = [128, 64, 32];
/// Their patterns repeat after this many rows.
const PATTERN_ROWS: u32 = 8;

/// How a tile is asked to be laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrangement {
    /// The swizzle that suits the target, or padding where the shape allows none.
    Best,
    /// Row after row.
    Plain,
    /// Row after row, an odd number of chunks apart, or of pairs of them where that suits the target.
    Padded,
    /// The standard swizzle with a span of 32, 64 or 128 bytes.
    Swizzled(u32),
}

/// The layout of a row-major tile.
///
/// A swizzled tile is cut into *panels* as wide as its span, which follow each other. Within a panel, the number of
/// each chunk in its row is XORed with a key that depends on the row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileLayout {
    element: Scalar,
    shape: [u32; 2],
    pitch: u32,
    key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    None,
    /// The number of the 128-byte line that the row starts in.
    Standard,
    /// What each of the low bits of the row's number contributes. No hardware needs to know it.
    Own(Keys),
}

/// The keys that count 128-byte lines, or the rows of a wider span.
fn standard_keys(span: u32) -> Keys {
    std::array::from_fn(|bit| ((1 << bit) / (SPANS[0] / span).max(1) % (span / CHUNK_BYTES)) as u8)
}

impl TileLayout {
    /// The layout of `[rows, columns]` elements on the kernel's target.
    pub fn new(b: &Builder, element: Scalar, shape: [u64; 2], arrangement: Arrangement) -> Result<Self, Error> {
        let target = b.kernel().target;
        let bytes = shape.iter().fold(u64::from(element.bytes()), |bytes, &side| bytes.saturating_mul(side.max(1)));
        Error::limit("bytes of shared memory", bytes, target.max_shared_bytes)?;
        let shape @ [rows, columns] = shape.map(|side| side as u32);
        let row_bytes = columns * element.bytes();
        let fits = |span: &u32| rows.is_multiple_of(PATTERN_ROWS) && row_bytes.is_multiple_of(*span);
        let (chunks, line_bytes) = (row_bytes.div_ceil(CHUNK_BYTES).max(1), 4 * target.shared_banks);
        let (pitch, key) = match (arrangement, SPANS.into_iter().find(fits)) {
            (Arrangement::Best, Some(span)) => {
                let span = Some(line_bytes).filter(fits).unwrap_or(span);
                // No instruction multiplies 64-bit integers.
                let mut listed = target.swizzles.iter().filter(|_| element.bytes() < 8 || element.is_float());
                match listed.find(|swizzle| (swizzle.element_bytes, swizzle.span) == (element.bytes(), span)) {
                    Some(swizzle) => (span, Key::Own(swizzle.keys)),
                    None if target.loads_matrices => (span, Key::Standard),
                    None => (span, Key::Own(standard_keys(span))),
                }
            }
            (Arrangement::Best | Arrangement::Padded, _) => {
                let unit = target.padding_chunks.min(chunks);
                ((chunks.div_ceil(unit) | 1) * unit * CHUNK_BYTES, Key::None)
            }
            (Arrangement::Plain, _) => (chunks * CHUNK_BYTES, Key::None),
            (Arrangement::Swizzled(span), _) if SPANS.contains(&span) && fits(&span) => (span, Key::Standard),
            (Arrangement::Swizzled(span), _) => {
                return Err(Error::Swizzle { at: b.location().clone(), span, rows, row_bytes });
            }
        };
        Ok(Self { element, shape, pitch, key })
    }

    /// What the IR holds each element as.
    pub fn element(&self) -> Scalar {
        self.element
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [u32; 2] {
        self.shape
    }

    /// The bytes from one row of a panel to the next. A tile without a swizzle is one panel.
    pub fn pitch(&self) -> u32 {
        self.pitch
    }

    /// The bytes from one panel to the next.
    pub fn panel_bytes(&self) -> u32 {
        self.shape[0] * self.pitch
    }

    /// Its size, which is a multiple of its [alignment](Self::align).
    pub fn bytes(&self) -> u32 {
        self.panel_bytes() * (self.shape[1] * self.element.bytes()).div_ceil(self.pitch)
    }

    /// The alignment that it needs. Hardware takes a swizzle's key from the address.
    pub fn align(&self) -> u32 {
        if self.key == Key::Standard { PATTERN_ROWS * self.pitch } else { CHUNK_BYTES }
    }

    /// The span of its swizzle, if that is the standard one that copy engines and matrix instructions know.
    pub fn standard_swizzle(&self) -> Option<u32> {
        (self.key == Key::Standard).then_some(self.pitch)
    }

    /// Whether its chunks are out of order.
    pub fn is_swizzled(&self) -> bool {
        self.key != Key::None
    }

    fn keys(&self) -> Keys {
        match self.key {
            Key::None => Keys::default(),
            Key::Standard => standard_keys(self.pitch),
            Key::Own(keys) => keys,
        }
    }

    /// What the place of a byte in a panel's row is XORed with. The row's bits that move equally far move together.
    fn key(&self, b: &mut Builder, row: Value) -> Value {
        let keys = self.keys().map(|key| u32::from(key) * CHUNK_BYTES);
        (0..self.pitch.ilog2()).fold(b.constant(0_u32), |key, shift| {
            let moved: u32 = (0..).zip(keys).map(|(bit, key)| key >> shift & 1 << bit).sum();
            let bits = b.binary_with(Binary::And, row, moved.into());
            let term = b.binary_with(Binary::Shl, bits, shift.into());
            b.binary(Binary::Xor, key, term)
        })
    }

    /// The bytes from the tile's start to an element, as a `u32`. The row and column are any integers inside the tile.
    pub fn offset(&self, b: &mut Builder, position: [Value; 2]) -> Value {
        let [row, column] = position.map(|index| b.convert(index, Scalar::U32));
        let start = b.binary_with(Binary::Mul, row, self.pitch.into());
        let bytes = b.binary_with(Binary::Mul, column, self.element.bytes().into());
        if !self.is_swizzled() {
            return b.binary(Binary::Add, start, bytes);
        }
        let [panel, within] = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, bytes, self.pitch.into()));
        let (panel, key) = (b.binary_with(Binary::Mul, panel, self.panel_bytes().into()), self.key(b, row));
        let (start, within) = (b.binary(Binary::Add, panel, start), b.binary(Binary::Xor, within, key));
        b.binary(Binary::Add, start, within)
    }

    /// The inverse of [`offset`](Self::offset), as `u32`s. In padding, the column is past the last.
    pub fn position(&self, b: &mut Builder, offset: Value) -> [Value; 2] {
        let offset = b.convert(offset, Scalar::U32);
        let [line, within] = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, offset, self.pitch.into()));
        let [panel, row] = [Binary::Div, Binary::Rem].map(|op| b.binary_with(op, line, self.shape[0].max(1).into()));
        let (panel, key) = (b.binary_with(Binary::Mul, panel, self.pitch.into()), self.key(b, row));
        let within = b.binary(Binary::Xor, within, key);
        let bytes = b.binary(Binary::Add, panel, within);
        [row, b.binary_with(Binary::Div, bytes, self.element.bytes().into())]
    }

    /// The address of an element.
    pub fn address(&self, b: &mut Builder, tile: Value, position: [Value; 2]) -> Value {
        let offset = self.offset(b, position);
        b.offset(tile, offset, 1)
    }

    /// The address of `base + step`, in a form that lets many steps share their arithmetic. Below `free`, which are
    /// powers of two, the two have no bit in common.
    pub(crate) fn address_after(
        &self,
        b: &mut Builder,
        tile: Value,
        base: [Value; 2],
        step: [u32; 2],
        free: [u32; 2],
    ) -> Value {
        // Whole periods of the pattern only add to the offset. Bits that cannot carry are swizzled by themselves.
        let rows = self.keys().iter().rposition(|&key| key != 0).map_or(1, |bit| 2 << bit);
        let period = [rows, if self.is_swizzled() { self.pitch / self.element.bytes() } else { 1 }];
        let apart = [0, 1].map(|axis| step[axis] % free[axis]);
        let carrying = [0, 1].map(|axis| (step[axis] - apart[axis]) % period[axis]);
        let whole = [0, 1].map(|axis| step[axis] - apart[axis] - carrying[axis]);
        let base = [0, 1].map(|axis| b.binary_with(Binary::Add, base[axis], carrying[axis].into()));
        let [apart, whole] = [apart, whole].map(|position| position.map(|index| b.constant(index)));
        let [base, apart, whole] = [base, apart, whole].map(|position| self.offset(b, position));
        let flipped = b.binary_with(Binary::Rem, apart, if self.is_swizzled() { self.pitch.into() } else { 1 });
        let offsets = [b.binary(Binary::Xor, base, flipped), b.binary(Binary::Sub, apart, flipped), whole];
        offsets.into_iter().fold(tile, |pointer, bytes| b.offset(pointer, bytes, 1))
    }

    /// Checks that `extent` rows and columns from `origin` (two `u64`s) are inside the tile, and that the column is a
    /// multiple of `step`.
    pub fn check_part(&self, b: &mut Builder, origin: [Value; 2], extent: [u32; 2], step: u32) {
        let ([rows, columns], [row, column]) = (self.shape, origin.map(Say::Value));
        let what = format!("{}×{} elements at row ", extent[0], extent[1]);
        let check = |b: &mut Builder, ok, problem: String| {
            b.check(ok, &[Say::Text(&what), row, Say::Text(", column "), column, Say::Text(&problem)]);
        };
        for axis in 0..2 {
            let starts = b.constant(u64::from((self.shape[axis] + 1).saturating_sub(extent[axis])));
            let inside = b.compare(Compare::Lt, origin[axis], starts);
            check(b, inside, format!(" are out of range for a {rows}×{columns} tile"));
        }
        let (rest, zero) = (b.binary_with(Binary::Rem, origin[1], step.into()), b.constant(0_u64));
        let aligned = b.compare(Compare::Eq, rest, zero);
        check(b, aligned, format!(" of a tile must start at a column that is a multiple of {step}"));
    }

    /// Checks a run of neighbours in a row, and gives the address and length of each access to it.
    fn accesses(&self, b: &mut Builder, tile: Value, origin: [Value; 2], len: u32) -> (Vec<Value>, usize) {
        let step = (1 << len.trailing_zeros().min(4)).min(CHUNK_BYTES / self.element.bytes());
        self.check_part(b, origin, [1, len], step);
        let address = |first: u32| {
            let column = b.binary_with(Binary::Add, origin[1], first.into());
            self.address(b, tile, [origin[0], column])
        };
        ((0..len).step_by(step as usize).map(address).collect(), step as usize)
    }

    /// Reads `len` neighbours in a row, in the widest accesses that their number allows.
    pub fn read(&self, b: &mut Builder, tile: Value, origin: [Value; 2], len: u32) -> Vec<Value> {
        let (addresses, step) = self.accesses(b, tile, origin, len);
        addresses.into_iter().flat_map(|address| load_run(b, address, self.element, step)).collect()
    }

    /// Writes where [`read`](Self::read) would read.
    pub fn write(&self, b: &mut Builder, tile: Value, origin: [Value; 2], elements: &[Value]) {
        let (addresses, step) = self.accesses(b, tile, origin, elements.len() as u32);
        for (address, run) in addresses.into_iter().zip(elements.chunks(step)) {
            store_run(b, address, self.element, run);
        }
    }
}

/// Reads neighbouring elements in one access.
pub(crate) fn load_run(b: &mut Builder, address: Value, element: Scalar, len: usize) -> Vec<Value> {
    if len == 1 {
        return vec![b.load(address, element)];
    }
    let run = b.load(address, Type::Vector(element, len as u8));
    (0..len as u8).map(|slot| b.pure(Pure::Extract(slot), &[run], element.into())).collect()
}

/// Writes neighbouring elements in one access.
pub(crate) fn store_run(b: &mut Builder, address: Value, element: Scalar, run: &[Value]) {
    let value =
        if let [only] = *run { only } else { b.pure(Pure::Vector, run, Type::Vector(element, run.len() as u8)) };
    b.store(address, value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Geometry, Specialization, target::Target};
    use std::collections::HashSet;

    fn builder(target: &str) -> Builder {
        let target = Target::named(target).unwrap();
        let geometry = Geometry::of_launch(target, [1; 3], [64, 1, 1]);
        Builder::new("tile", &Specialization { target, geometry, facts: Vec::new() })
    }

    fn offset(b: &mut Builder, layout: TileLayout, position: [u32; 2]) -> u32 {
        let position = position.map(|index| b.constant(index));
        let offset = layout.offset(b, position);
        assert_eq!(layout.position(b, offset), position);
        b.kernel().constant(offset).unwrap().bits() as u32
    }

    #[test]
    fn each_element_has_a_place_of_its_own() {
        use Arrangement::*;
        for mut b in ["sm_80", "sm_90a", "gfx942", "gfx950", "gfx1201"].map(builder) {
            for (shape, arrangement) in [
                ([72, 128], Best),
                ([40, 96], Best),
                ([16, 16], Best),
                ([5, 7], Best),
                ([8, 64], Padded),
                ([3, 9], Plain),
            ] {
                let layout = TileLayout::new(&b, Scalar::F16, shape, arrangement).unwrap();
                let [rows, columns] = layout.shape();
                let all = (0..rows * columns).map(|at| offset(&mut b, layout, [at / columns, at % columns]));
                let all: HashSet<_> = all.filter(|offset| offset % 2 == 0 && *offset < layout.bytes()).collect();
                assert_eq!(all.len() as u32, rows * columns, "{layout:?}");
            }
        }
    }

    /// CuTe's `Swizzle<B, 4, 3>`: bits from 7 of the address are XORed into those from 4.
    #[test]
    fn standard_swizzles_are_a_function_of_the_address() {
        let mut b = builder("gfx942");
        for span in SPANS {
            let layout = TileLayout::new(&b, Scalar::U8, [24, 256], Arrangement::Swizzled(span)).unwrap();
            for (row, column) in (0..24).flat_map(|row| (0..256).map(move |column| (row, column))) {
                let plain = (column / span * 24 + row) * span + column % span;
                assert_eq!(offset(&mut b, layout, [row, column]), plain ^ (plain >> 7 & (span / 16 - 1)) << 4);
            }
        }
    }

    #[test]
    fn impossible_tiles_are_refused() {
        let b = builder("sm_80");
        let refusal = |shape, span| TileLayout::new(&b, Scalar::F16, shape, Arrangement::Swizzled(span)).unwrap_err();
        for (shape, span) in [([8, 32], 128), ([4, 64], 128), ([8, 64], 16), ([8, 64], 0)] {
            assert!(matches!(refusal(shape, span), Error::Swizzle { .. }));
        }
        assert!(matches!(refusal([u64::MAX, 64], 128), Error::Limit { .. }));
    }
}
