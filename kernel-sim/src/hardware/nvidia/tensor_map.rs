//! Tensor maps. A driver's are opaque; these hold the encoder's arguments, in a form of the simulator's own.

use crate::hardware::{flush, number::Number};
use biplane_ir::{Scalar, asynchronous::TiledTensor};

const MAGIC: u64 = u64::from_le_bytes(*b"tile map");
const ADDED: [Option<Scalar>; 6] =
    [None, Some(Scalar::U32), Some(Scalar::I32), Some(Scalar::F16), Some(Scalar::BF16), Some(Scalar::F32)];

/// Encodes a map for the simulator, or says which of the rules of `cuTensorMapEncodeTiled` in `cuda.h` it breaks.
pub fn encode_tensor_map(tensor: &TiledTensor) -> Result<[u8; 128], &'static str> {
    let TiledTensor { address, element_bytes, added_as, rank, sizes, strides, part, swizzle_bytes } = *tensor;
    let kind = ADDED.iter().position(|&known| known == added_as).ok_or("no map has elements of this type")?;
    if !(1..=5).contains(&rank) {
        return Err("the rank must be 1 to 5");
    }
    let row_bytes = u64::from(part[0]) * u64::from(element_bytes);
    let rules = [
        (matches!(element_bytes, 1 | 2 | 4 | 8), "an element must have 1, 2, 4 or 8 bytes"),
        (address.is_multiple_of(16), "the address must be a multiple of 16"),
        (sizes[..rank].iter().all(|size| (1..=1 << 31).contains(size)), "each size must be 1 to 2^31"),
        (strides[..rank - 1].iter().all(|stride| stride.is_multiple_of(16)), "each stride must be a multiple of 16"),
        (strides[..rank - 1].iter().all(|&stride| stride < 1 << 40), "each stride must be under 2^40"),
        (rank == 1 || strides[0] >= sizes[0].saturating_mul(element_bytes.into()), "the first stride must cover a row"),
        (part[..rank].iter().all(|side| (1..=256).contains(side)), "each side of the box must be 1 to 256"),
        (row_bytes.is_multiple_of(16), "a row of the box must be a multiple of 16 bytes"),
        (matches!(swizzle_bytes, 0 | 32 | 64 | 128), "a swizzle must span 32, 64 or 128 bytes"),
        (swizzle_bytes == 0 || row_bytes <= swizzle_bytes.into(), "a row of the box must fit the swizzle's span"),
    ];
    if let Some((_, rule)) = rules.into_iter().find(|rule| !rule.0) {
        return Err(rule);
    }
    let small = [element_bytes, rank as u32, swizzle_bytes]
        .into_iter()
        .chain(part)
        .chain([kind as u32])
        .flat_map(u32::to_le_bytes);
    let wide = [MAGIC, address].into_iter().chain(sizes).chain(strides).flat_map(u64::to_le_bytes);
    let mut bytes = [0; 128];
    bytes.iter_mut().zip(wide.chain(small)).for_each(|(byte, value)| *byte = value);
    Ok(bytes)
}

/// What [`encode_tensor_map`] was given, or `None` for bytes that it did not give.
pub fn decode_tensor_map(bytes: &[u8; 128]) -> Option<TiledTensor> {
    let wide = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
    let small = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[22 + at]);
    let tensor = TiledTensor {
        address: wide(1),
        sizes: std::array::from_fn(|axis| wide(2 + axis)),
        strides: std::array::from_fn(|axis| wide(7 + axis)),
        element_bytes: small(0),
        added_as: *ADDED.get(small(8) as usize)?,
        rank: small(1) as usize,
        swizzle_bytes: small(2),
        part: std::array::from_fn(|axis| small(3 + axis)),
    };
    (encode_tensor_map(&tensor).as_ref() == Ok(bytes)).then_some(tensor)
}

/// Adds elements of a map's type, a word at a time. Like other atomics in global memory, it flushes subnormal `f32`s.
pub(crate) fn add(added_as: Option<Scalar>, sums: &mut [u8], terms: &[u8]) {
    let number = match added_as {
        Some(Scalar::F16) => Number::Half,
        Some(Scalar::BF16) => Number::BFloat,
        Some(Scalar::F32) => Number::Float,
        _ => Number::Int,
    };
    let settle = |x: f64| if number == Number::Float { flush(x) } else { x };
    for (sum, term) in sums.as_chunks_mut().0.iter_mut().zip(terms.as_chunks().0) {
        let [mut words, terms] = [*sum, *term].map(|bytes| [u32::from_le_bytes(bytes)]);
        for bit in (0..32).step_by(number.bits() as usize) {
            let total = settle(number.read(&words, bit)) + settle(number.read(&terms, bit));
            number.write(&mut words, bit, settle(total));
        }
        *sum = words[0].to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_kept() {
        let (sizes, strides, part) = ([100, 50, 1, 1, 1], [208; 4], [64, 8, 1, 1, 1]);
        let good = TiledTensor {
            address: 4096,
            element_bytes: 2,
            added_as: None,
            rank: 2,
            sizes,
            strides,
            part,
            swizzle_bytes: 128,
        };
        assert_eq!(decode_tensor_map(&encode_tensor_map(&good).unwrap()), Some(good.clone()));
        assert_eq!(decode_tensor_map(&[0; 128]), None);
        type Change = fn(&mut TiledTensor);
        let cases: [(Change, &str); 13] = [
            (|tensor| tensor.rank = 0, "rank"),
            (|tensor| tensor.rank = 6, "rank"),
            (|tensor| tensor.element_bytes = 3, "an element"),
            (|tensor| tensor.address += 8, "address"),
            (|tensor| tensor.sizes[1] = 0, "each size"),
            (|tensor| tensor.sizes[1] = (1 << 31) + 1, "each size"),
            (|tensor| tensor.strides[0] = 200, "stride must be a multiple"),
            (|tensor| tensor.strides[0] = 1 << 40, "2^40"),
            (|tensor| tensor.strides[0] = 192, "cover a row"),
            (|tensor| tensor.part[1] = 257, "each side"),
            (|tensor| tensor.part[0] = 12, "box must be a multiple"),
            (|tensor| tensor.swizzle_bytes = 16, "must span"),
            (|tensor| tensor.swizzle_bytes = 64, "fit the swizzle"),
        ];
        for (change, rule) in cases {
            let mut bad = good.clone();
            change(&mut bad);
            assert!(encode_tensor_map(&bad).unwrap_err().contains(rule), "{rule}");
        }
    }
}
