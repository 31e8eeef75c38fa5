//! What the arithmetic instructions compute, by their mnemonics.

/// A letter and a number of bits, as in `i32`.
type Type = (char, u32);

pub fn mask(bits: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - bits)
}

pub fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

fn number((letter, bits): Type, value: u64) -> i128 {
    if letter == 'i' { signed(value, bits).into() } else { (value & mask(bits)).into() }
}

fn float(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

pub fn field((letter, bits): Type, value: u64, first: u32, width: u32) -> u64 {
    if width == 0 {
        0
    } else {
        number((letter, width.min(bits)), (number((letter, bits), value) >> first) as u64) as u64
    }
}

pub fn with_carry(subtracts: bool, a: u64, b: u64, carries: bool) -> (u64, bool) {
    let b = (b & mask(32)) + u64::from(carries);
    let exact = if subtracts { (a & mask(32)).wrapping_sub(b) } else { (a & mask(32)) + b };
    (exact, exact >> 32 != 0)
}

pub fn by_table(table: u64, sources: &[u64]) -> u64 {
    let row = |bit: u64| sources.iter().fold(0, |row, source| row << 1 | source >> bit & 1);
    (0..32).map(|bit| (table >> row(bit) & 1) << bit).sum()
}

pub fn compare(test: &str, ty: Type, a: u64, b: u64) -> Option<bool> {
    let order = if ty.0 == 'f' { float(a).partial_cmp(&float(b)) } else { Some(number(ty, a).cmp(&number(ty, b))) };
    Some(match test {
        "eq" => order.is_some_and(|order| order.is_eq()),
        "ne" | "lg" => order.is_some_and(|order| order.is_ne()),
        "lt" => order.is_some_and(|order| order.is_lt()),
        "le" => order.is_some_and(|order| order.is_le()),
        "gt" => order.is_some_and(|order| order.is_gt()),
        "ge" => order.is_some_and(|order| order.is_ge()),
        _ => !compare(test.strip_prefix('n')?, ty, a, b)?,
    })
}

/// The reciprocal is rounded correctly, which is as good as a card's can be.
fn compute_float(stem: &str, sources: &[f32]) -> Option<f32> {
    Some(match (stem, sources) {
        ("rcp" | "rcp_iflag", &[a]) => a.recip(),
        ("trunc", &[a]) => a.trunc(),
        ("add", &[a, b]) => a + b,
        ("sub", &[a, b]) | ("subrev", &[b, a]) => a - b,
        ("mul", &[a, b]) => a * b,
        ("fma" | "fmamk" | "fmaak", &[a, b, c]) => a.mul_add(b, c),
        ("mad" | "madmk" | "madak", &[a, b, c]) => a * b + c,
        _ => return None,
    })
}

/// `None` for an instruction that it does not know.
pub fn compute(stem: &str, types: &[Type], raw: &[u64], clamps: bool) -> Option<u64> {
    let (result, ty @ (letter, bits)) = (types[0], *types.last()?);
    match (stem, result.0, letter) {
        (_, 'f', _) if result.1 != 32 => return None,
        ("cvt", 'f', 'i' | 'u') => return Some((number(ty, raw[0]) as f32).to_bits().into()),
        ("cvt", 'u', 'f') => return Some((float(raw[0]) as u32).into()),
        ("cvt", 'i', 'f') => return Some((float(raw[0]) as i32 as u32).into()),
        _ if let Some(byte) = stem.strip_prefix("cvt_ubyte") => {
            return Some(f32::from((raw[0] >> (8 * byte.parse::<u32>().ok()?)) as u8).to_bits().into());
        }
        (_, _, 'f') => {
            return Some(compute_float(stem, &Vec::from_iter(raw.iter().copied().map(float)))?.to_bits().into());
        }
        _ => {}
    }
    let sources = Vec::from_iter(raw.iter().map(|&value| number(ty, value)));
    let count = |count: i128| count as u32 % bits;
    let position = |found: u32| if found >= bits { -1 } else { found.into() };
    let byte = |word: u64, index: u64| word >> (8 * index) & 0xff;
    let exact = match (stem, &sources[..]) {
        ("mov" | "readfirstlane" | "sext" | "cvt", &[a]) => a,
        ("not", &[a]) => !a,
        ("abs", &[a]) => a.abs(),
        ("bfrev" | "brev", &[a]) => ((a as u64).reverse_bits() >> (64 - bits)).into(),
        ("bcnt1", &[a]) => a.count_ones().into(),
        ("bcnt", &[a, b]) => i128::from(a.count_ones()) + b,
        ("ffbh" | "flbit" | "clz", &[a]) if letter != 'i' => position(a.leading_zeros() - (128 - bits)),
        ("ffbl" | "ff1" | "ctz", &[a]) => position(a.trailing_zeros()),
        ("add", &[a, b]) => a + b,
        ("sub", &[a, b]) | ("subrev", &[b, a]) => a - b,
        ("absdiff", &[a, b]) => i128::from((a - b) as i32).abs(),
        ("mul" | "mul_lo", &[a, b]) => a.wrapping_mul(b),
        ("mul_hi", &[a, b]) => (a * b) >> 32,
        ("mad" | "mad_legacy", &[a, b, _]) => a * b + number(result, raw[2]),
        ("sad", &[a, b, c]) if bits == 32 => (a - b).abs() + c,
        ("add3", &[a, b, c]) => a + b + c,
        ("and", &[a, b]) => a & b,
        ("or", &[a, b]) => a | b,
        ("xor", &[a, b]) => a ^ b,
        ("nand", &[a, b]) => !(a & b),
        ("nor", &[a, b]) => !(a | b),
        ("xnor", &[a, b]) => !(a ^ b),
        ("and_not1", &[a, b]) => a & !b,
        ("or_not1" | "orn2", &[a, b]) => a | !b,
        ("or3", &[a, b, c]) => a | b | c,
        ("xor3", &[a, b, c]) => a ^ b ^ c,
        ("and_or", &[a, b, c]) => a & b | c,
        ("xad", &[a, b, c]) => (a ^ b) + c,
        ("bfi", &[a, b, c]) => a & b | !a & c,
        ("lshl", &[a, b]) | ("lshlrev", &[b, a]) => a << count(b),
        ("lshr" | "ashr", &[a, b]) | ("lshrrev" | "ashrrev", &[b, a]) => a >> count(b),
        ("lshl_or", &[a, b, c]) => a << count(b) | c,
        ("lshl_add", &[a, b, c]) => (a << count(b)) + c,
        ("add_lshl", &[a, b, c]) => (a + b) << count(c),
        ("lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add", &[a, b]) => (a << (stem.as_bytes()[4] - b'0')) + b,
        ("alignbit", &[a, b, c]) => (a << 32 | b) >> count(c),
        ("alignbyte", &[a, b, c]) => (a << 32 | b) >> (8 * (c & 3)),
        ("bfe", &[_, b, c]) => field(ty, raw[0], count(b), count(c)).into(),
        ("bfm", &[a, b]) => ((1 << count(a)) - 1) << count(b),
        ("min" | "min3", all) => *all.iter().min()?,
        ("max" | "max3", all) => *all.iter().max()?,
        ("med3", &[a, b, c]) => a.max(b).min(a.min(b).max(c)),
        ("minmax", &[a, b, c]) => a.min(b).max(c),
        ("maxmin", &[a, b, c]) => a.max(b).min(c),
        (_, &[_, _]) if let Some(halves) = stem.strip_prefix("pack_") => {
            let half = |at: usize| raw[at] >> (16 * u32::from(halves.as_bytes()[at] == b'h')) & 0xffff;
            (half(0) | half(1) << 16).into()
        }
        ("dot4", &[_, _, _]) => {
            let product = |at| number(ty, byte(raw[0], at)) * number(ty, byte(raw[1], at));
            (0..4).map(product).sum::<i128>() + number(result, raw[2])
        }
        ("perm", &[a, b, _]) => {
            let both = (a << 32 | b) as u64;
            let pick = |selector: u64| match selector {
                0..8 => byte(both, selector),
                8..12 => 0xff * (both >> (16 * (selector - 8) + 15) & 1),
                12 => 0,
                _ => 0xff,
            };
            (0..4).map(|at| pick(byte(raw[2], at)) << (8 * at)).sum::<u64>().into()
        }
        _ => return None,
    };
    let limits = [1 << (result.1 - 1), mask(result.1 - 1)].map(|limit| number(result, limit));
    let [least, greatest] = if result.0 == 'i' { limits } else { [0, mask(result.1).into()] };
    Some((if clamps { exact.clamp(least, greatest) } else { exact }) as u64 & mask(result.1))
}
