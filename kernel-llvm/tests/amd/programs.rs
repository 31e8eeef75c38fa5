//! Random integer arithmetic, rich in the bytes and halves that the code generator has patterns for.

use biplane_ir::{Binary, Builder, Compare, Constant, Scalar, Unary, Value};

const INTEGERS: [Scalar; 10] = {
    use Scalar::*;
    [I8, U8, I16, U16, I32, U32, I32, U32, I64, U64]
};

pub struct Random(pub u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(32)
    }

    fn below(&mut self, limit: usize) -> usize {
        self.bits() as usize % limit
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Often with bytes at which operations change their ways.
    pub fn word(&mut self) -> u32 {
        let (any, is_plain) = (self.bits() as u32, self.below(2) == 0);
        u32::from_le_bytes(
            any.to_le_bytes().map(|byte| if is_plain { byte } else { self.pick(&[0, 0, 255, 255, 128, 127, 1, byte]) }),
        )
    }
}

struct Program<'a> {
    b: &'a mut Builder,
    random: Random,
    values: Vec<Value>,
}

/// The same seed gives the same function of the inputs.
pub fn random(b: &mut Builder, seed: u64, inputs: [Value; 3]) -> Value {
    let mut program = Program { b, random: Random(seed), values: inputs.into() };
    // Some only move bytes about.
    let moves = program.random.below(2) == 0;
    for _ in 0..2 + program.random.below(8) {
        let value = if moves { program.movement() } else { program.step() };
        program.values.push(value);
    }
    program.values[program.values.len() - 1]
}

impl Program<'_> {
    /// Mostly a recent value.
    fn operand(&mut self, scalar: Scalar) -> Value {
        let reach = self.random.pick(&[1, 2, 3, self.values.len()]);
        let value = self.values[self.values.len() - 1 - self.random.below(reach)];
        self.b.convert(value, scalar)
    }

    fn constant(&mut self, scalar: Scalar) -> Value {
        let [low, high] = [(); 2].map(|()| u128::from(self.random.word()));
        let bits = [high << 32 | low, low & 15, (1 << (low % 33)) - 1];
        self.b.constant(Constant::new(scalar, self.random.pick(&bits)))
    }

    /// So many bits of one of the values, from a whole byte on, and widened with or without its sign.
    fn piece(&mut self, values: [Value; 2], bits: u32, scalar: Scalar) -> Value {
        let value = self.random.pick(&values);
        let first = 8 * self.random.below(self.b.kernel().ty(value).scalar().unwrap().bytes() as usize);
        let shifted = self.b.binary_with(Binary::Shr, value, first as u128);
        let narrow = if bits == 8 { [Scalar::U8, Scalar::I8] } else { [Scalar::U16, Scalar::I16] };
        let narrow = self.b.convert(shifted, if scalar.is_signed() { narrow[1] } else { narrow[0] });
        self.b.convert(narrow, scalar)
    }

    fn movement(&mut self) -> Value {
        use Binary::*;
        let scalar = self.random.pick(&INTEGERS);
        let (x, y) = (self.operand(scalar), self.operand(scalar));
        let bits = 8 * self.random.below(scalar.bytes() as usize) as u128;
        match self.random.below(10) {
            0..4 => self.b.binary_with(self.random.pick(&[Shl, Shr, Shr]), x, bits),
            4 => self.b.binary_with(And, x, self.random.pick(&[0xff, 0xffff, 0xff_00ff]) << bits),
            5..7 => self.b.binary(self.random.pick(&[Or, Or, Xor, Add]), x, y),
            _ => self.packed(),
        }
    }

    fn packed(&mut self) -> Value {
        let (bits, zero) = (self.random.pick(&[8, 16]), self.b.constant(0_u32));
        let values = [(); 2].map(|()| self.random.pick(&INTEGERS)).map(|scalar| self.operand(scalar));
        (0..32).step_by(bits).fold(zero, |word, first| {
            let piece = self.piece(values, bits as u32, Scalar::U32);
            let placed = self.b.binary_with(Binary::Shl, piece, first as u128);
            self.b.binary(Binary::Or, word, placed)
        })
    }

    fn step(&mut self) -> Value {
        use Binary::*;
        let scalar = self.random.pick(&INTEGERS);
        let x = self.operand(scalar);
        let y = if self.random.below(4) == 0 { self.constant(scalar) } else { self.operand(scalar) };
        match self.random.below(23) {
            // The chips have instructions for 24 bits.
            20.. => {
                let (spare, z) = (u128::from(scalar.bits().saturating_sub(24)), self.operand(scalar));
                let [x, y] = [x, y].map(|value| {
                    let raised = self.b.binary_with(Shl, value, spare);
                    self.b.binary_with(Shr, raised, spare)
                });
                let product = self.b.binary(Mul, x, y);
                self.b.binary(self.random.pick(&[Add, Sub, Xor]), z, product)
            }
            0..5 => self.b.binary(self.random.pick(&[And, Or, Xor]), x, y),
            5..8 => self.b.binary(self.random.pick(&[Add, Sub, Mul]), x, y),
            8 => self.b.binary(self.random.pick(&[Min, Max, SaturatingAdd, SaturatingSub, Shl, Shr]), x, y),
            9..13 => {
                let count = self.random.below(scalar.bits() as usize) & self.random.pick(&[!7, !0]);
                self.b.binary_with(self.random.pick(&[Shl, Shr, Shr]), x, count as u128)
            }
            13 => {
                use Unary::*;
                self.b.unary(self.random.pick(&[Not, Neg, SwapBytes, CountOnes, LeadingZeros, TrailingZeros]), x)
            }
            14 => {
                let holds = self.b.compare(self.random.pick(&[Compare::Eq, Compare::Lt, Compare::Le]), x, y);
                let (flag, other) = (self.b.convert(holds, scalar), self.operand(scalar));
                if self.random.below(2) == 0 {
                    self.b.select(holds, x, other)
                } else {
                    self.b.binary(self.random.pick(&[Add, Sub]), other, flag)
                }
            }
            15 => {
                // Neither zero nor -1, which cannot divide the least number.
                let odd = self.b.binary_with(Or, y, 1);
                let divisor = self.b.binary_with(And, odd, !2);
                self.b.binary(self.random.pick(&[Div, Rem]), x, divisor)
            }
            16..19 => self.packed(),
            19 => {
                let scalar = self.random.pick(&[Scalar::U32, Scalar::I32]);
                let start = self.operand(scalar);
                (0..2 + self.random.below(3)).fold(start, |sum, _| {
                    let [left, right] = [(); 2].map(|()| self.piece([x, y], 8, scalar));
                    let product = self.b.binary(Mul, left, right);
                    self.b.binary(Add, sum, product)
                })
            }
        }
    }
}
