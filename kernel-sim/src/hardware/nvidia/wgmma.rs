//! `wgmma.mma_async`: its forms, its matrix descriptors and its registers.

use crate::hardware::{asynchronous::Operand, number::Number};

/// One form of the instruction. Each warp has 16 of its 64 rows.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub n: u32,
    factors: [Number; 2],
    sum: Number,
    pub a_in_registers: bool,
    /// Whether it adds to the sums, and does not overwrite them.
    pub adds: bool,
    /// Whether A's, and B's, neighbours in memory lie along M or N.
    pub transposed: [bool; 2],
}

impl Product {
    /// `None` for a form that does not exist, or that negates a factor.
    pub(super) fn read(shape: &str, [a, b, sum]: [&str; 3], operands: &[Operand], results: usize) -> Option<Self> {
        use Number::*;
        let names = [("f16", Half), ("bf16", BFloat), ("tf32", Tensor), ("s8", Byte), ("e4m3", E4M3), ("e5m2", E5M2)];
        let number = |name| names.into_iter().find(|known| known.0 == name).map(|known| known.1);
        let (factors, (n, k)) = ([number(a)?, number(b)?], shape.strip_prefix("m64n")?.split_once('k')?);
        let flags = operands
            .iter()
            .filter_map(|operand| if let Operand::Immediate(flag) = operand { Some(*flag) } else { None });
        let flags: Vec<u64> = flags.collect();
        let a_in_registers = [2, 5].into_iter().position(|count| count + flags.len() == operands.len())? == 1;
        let transposed = match (factors, flags.get(1..)?, a_in_registers) {
            ([Half, Half] | [BFloat, BFloat], &[1, 1, a, b], false) => [a == 1, b == 1],
            ([Half, Half] | [BFloat, BFloat], &[1, 1, b], true) => [false, b == 1],
            ([Tensor, Tensor] | [E4M3 | E5M2, E4M3 | E5M2], [1, 1], _) | ([Byte, Byte], [], _) => [false; 2],
            _ => return None,
        };
        let sum = match (factors[0], sum) {
            (Byte, "s32") => Int,
            (Half | E4M3 | E5M2, "f16") => Half,
            (factor, "f32") if factor != Byte => Float,
            _ => return None,
        };
        let product = Self { n: n.parse().ok()?, factors, sum, a_in_registers, adds: flags[0] != 0, transposed };
        let step = if sum == Int && product.n > 24 { 16 } else { 8 };
        let exists = (8..=256).contains(&product.n) && product.n.is_multiple_of(step) && k.parse() == Ok(product.k());
        (exists && results as u32 * 64 == product.n * sum.bits()).then_some(product)
    }

    /// Adds to one of the sums in a thread's registers.
    pub fn add(self, registers: &mut [u32], element: u32, more: f64) {
        let bit = (element * self.sum.bits()) as usize;
        self.sum.write(registers, bit, self.sum.read(registers, bit) + more);
    }

    pub fn element_bytes(self) -> u32 {
        self.factors[0].bits() / 8
    }

    pub fn k(self) -> u32 {
        32 / self.element_bytes()
    }

    /// The value of an element of A (0) or B (1), from its little-endian bytes.
    pub fn decode(self, factor: usize, bytes: &[u8]) -> f64 {
        let bits = bytes.iter().rfold(0_u32, |high, &byte| high << 8 | u32::from(byte));
        self.factors[factor].read(&[bits], 0)
    }
}

/// The row and column of A for an element of a thread's registers, with so many elements in each register.
pub fn wgmma_factor_place(thread: u32, element: u32, per_register: u32) -> [u32; 2] {
    let (register, lane) = (element / per_register, thread % 32);
    let column = per_register * (lane % 4 + 4 * (register / 2)) + element % per_register;
    [16 * (thread / 32) + lane / 4 + 8 * (register % 2), column]
}

/// The row and column of one of the sums of a warpgroup's thread.
pub fn wgmma_sum_place(thread: u32, element: u32) -> [u32; 2] {
    let lane = thread % 32;
    [16 * (thread / 32) + lane / 4 + 8 * (element / 2 % 2), 8 * (element / 4) + 2 * (lane % 4) + element % 2]
}

/// The shared address from which `wgmma` reads an element: `line` counts along M or N. `None` if the descriptor has a
/// base offset, or a reserved bit.
pub fn wgmma_address(descriptor: u64, transposed: bool, element_bytes: u32, line: u32, k: u32) -> Option<u32> {
    let [start, leading, stride] = [0, 16, 32].map(|bit| 16 * ((descriptor >> bit) as u32 & 0x3fff));
    let span = [16, 128, 64, 32][(descriptor >> 62) as usize];
    // Memory is made of rows as long as the span, eight of which are a core matrix.
    let (row, byte) = if transposed { (k, line * element_bytes) } else { (line, k * element_bytes) };
    let (down, across) = if transposed && span == 16 { (leading, stride) } else { (stride, leading) };
    let plain = start + row / 8 * down + row % 8 * span + byte / span * across + byte % span;
    (descriptor & 0x3fff_c000_c000_c000 == 0).then(|| swizzle(plain, span))
}

/// Bits from 7 of an address are XORed into those from 4, as far as the span reaches.
pub(crate) fn swizzle(address: u32, span: u32) -> u32 {
    address ^ (address >> 7 & (span.max(16) / 16 - 1)) << 4
}
