//! The names of the methods that the lowering has built in. The macros probe a call by its method's name, and the
//! lowering refuses one whose probes it needs and lacks.

use crate::{Receiver, listed};
use std::{collections::HashMap, sync::LazyLock};

/// Those that every number has without a trait.
pub const OF_NUMBERS: &str = "to_be_bytes to_le_bytes to_ne_bytes";
/// Those of `bool`.
pub const OF_BOOL: &str = "then then_some";
/// Those of every float.
pub const OF_FLOATS: &str = "is_nan is_infinite is_finite is_normal classify is_sign_positive is_sign_negative signum \
                             copysign min max clamp total_cmp to_bits";
/// Those of `f16` and `bf16` alone.
pub const OF_HALVES: &str = "to_f32 to_f64 to_f32_const to_f64_const";
/// Those of `f32` and `f64` alone.
pub const OF_WIDE_FLOATS: &str = "floor ceil round round_ties_even trunc fract abs mul_add div_euclid rem_euclid powi \
    powf sqrt exp exp2 ln log log2 log10 cbrt hypot sin cos tan asin acos atan atan2 sin_cos exp_m1 ln_1p sinh cosh tanh \
    asinh acosh atanh is_subnormal recip to_degrees to_radians midpoint next_up next_down abs_sub to_int_unchecked";
/// Those of signed integers alone.
pub const OF_SIGNED: &str = "abs unsigned_abs signum is_positive is_negative cast_unsigned";
/// Those of unsigned integers alone.
pub const OF_UNSIGNED: &str = "div_ceil next_multiple_of is_multiple_of is_power_of_two next_power_of_two cast_signed";
/// Those of `Option` or `Result`.
pub const OF_OPTIONS: &str = "is_some is_some_and is_none is_none_or is_ok is_ok_and is_err is_err_and as_ref as_mut \
    as_pin_ref as_pin_mut as_slice as_mut_slice as_deref as_deref_mut expect expect_err unwrap unwrap_or unwrap_or_else \
    unwrap_or_default unwrap_unchecked unwrap_err unwrap_err_unchecked map map_or map_or_else map_err inspect inspect_err \
    ok err ok_or ok_or_else iter iter_mut and and_then filter or or_else xor insert get_or_insert get_or_insert_default \
    get_or_insert_with take take_if replace zip unzip copied cloned transpose flatten";
/// Those of arrays, which come before a slice's.
pub const OF_ARRAYS: &str = "map each_ref each_mut as_slice as_mut_slice";
/// Those of some range.
pub const OF_RANGES: &str = "contains is_empty start end into_inner";
/// Those of `Ordering`.
pub const OF_ORDERING: &str = "is_eq is_ne is_lt is_le is_gt is_ge reverse then then_with";
/// Those of slices whose generic argument is a length.
pub const CHUNKING: &str = "first_chunk first_chunk_mut last_chunk last_chunk_mut as_chunks as_chunks_mut";
/// Those that `Number` gives.
pub const OF_NUMBER_TRAIT: &str = "cast to_f32";

/// Those that make an iterator from another, which they take by value.
pub const ADAPTERS: &str = "map filter filter_map flat_map flatten take_while skip_while map_while scan copied cloned \
                            rev enumerate take skip zip chain step_by cycle";
/// Those that take an iterator by value, and run it.
pub const CONSUMERS: &str =
    "count sum product min max min_by max_by min_by_key max_by_key last reduce fold rfold for_each";
/// Those that make an iterator from a slice.
pub const ITERATING: &str = "iter iter_mut chunks chunks_mut chunks_exact chunks_exact_mut windows";

/// The binary operators that give a value.
pub const OPERATORS: &str = "add sub mul div rem bitand bitor bitxor shl shr";
/// Those that take `&self`, and that `&mut T` has from a trait where `T` does.
pub const FORWARDED: &str = "eq ne lt le gt ge cmp partial_cmp len";
/// Those of `Iterator` and its kin that take `&mut self`.
pub const ADVANCING: &str =
    "next next_back nth nth_back by_ref any all find rfind find_map position rposition try_fold try_rfold try_for_each";
/// Those that kernels lack, of the traits in the standard library and in Biplane's dependencies that their types have.
pub const OF_OTHER_TRAITS: &str = "size_hint collect partition unzip fuse inspect peekable is_sorted is_sorted_by \
    is_sorted_by_key to_owned to_string clone_from clone_into borrow borrow_mut type_id hash fmt index index_mut deref \
    deref_mut serialize";

/// Whether every integer has this method without a trait.
pub fn is_of_ints(name: &str) -> bool {
    let own = "count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones rotate_left rotate_right \
               swap_bytes reverse_bits to_be to_le pow isqrt div_euclid rem_euclid ilog ilog2 ilog10 abs_diff midpoint \
               min max clamp";
    let families = "checked_ wrapping_ overflowing_ saturating_ unchecked_ strict_ unbounded_ carrying_ borrowing_";
    listed(own, name) || families.split(' ').any(|family| name.starts_with(family))
}

/// Whether some number has this method, by itself or from Biplane's traits.
pub fn is_of_a_number(name: &str) -> bool {
    let lists = [OF_NUMBERS, OF_BOOL, OF_FLOATS, OF_HALVES, OF_WIDE_FLOATS, OF_SIGNED, OF_UNSIGNED, OF_NUMBER_TRAIT];
    lists.iter().any(|list| listed(list, name))
        || is_of_ints(name)
        || listed("erf rsqrt", name)
        || name.starts_with("fast_")
}

/// The methods that kernels have for numbers, arrays, slices, ranges, `Option`, `Result` and `Ordering`, by how they
/// take `self` and by their number of arguments. A name is here once; [`receiver_on`] has the exceptions.
const BUILT_IN: [(Receiver, &[&str]); 3] = [
    (
        Receiver::Value,
        &[
            "count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones reverse_bits swap_bytes \
             to_be to_le abs unsigned_abs cast_unsigned cast_signed is_positive is_negative signum is_power_of_two \
             next_power_of_two ilog2 to_be_bytes to_le_bytes to_ne_bytes to_bits is_nan is_infinite is_finite is_normal \
             is_subnormal is_sign_positive is_sign_negative cast to_f32 to_f64 to_f32_const to_f64_const floor ceil \
             round round_ties_even trunc fract recip sqrt cbrt rsqrt erf exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan \
             sin_cos asin acos atan sinh cosh tanh asinh acosh atanh to_degrees to_radians fast_exp fast_exp2 fast_ln \
             fast_log2 fast_log10 fast_recip fast_rsqrt fast_sin fast_cos fast_tan fast_tanh fast_sin_cos unwrap \
             unwrap_unchecked unwrap_or_default ok err copied cloned flatten unzip isqrt ilog10 checked_isqrt \
             checked_ilog2 checked_ilog10 checked_next_power_of_two next_up next_down is_eq is_ne is_lt is_le is_gt \
             is_ge",
            "min max pow rotate_left rotate_right abs_diff div_euclid rem_euclid div_ceil next_multiple_of \
             is_multiple_of midpoint copysign powi powf log hypot atan2 fast_powf fast_div then then_some expect \
             unwrap_or unwrap_or_else map is_some_and is_ok_and is_none_or and and_then or or_else ok_or filter zip \
             ok_or_else map_err xor then_with ilog checked_ilog checked_next_multiple_of checked_signed_diff \
             unbounded_shl unbounded_shr",
            "clamp mul_add map_or map_or_else carrying_add borrowing_sub carrying_mul",
            "carrying_mul_add",
        ],
    ),
    (
        Receiver::Shared,
        &[
            "len is_empty iter first last as_slice is_some is_none is_ok is_err as_ref start end split_first \
             split_last first_chunk last_chunk as_chunks as_flattened each_ref is_ascii is_ascii_alphabetic \
             is_ascii_alphanumeric is_ascii_control is_ascii_digit is_ascii_graphic is_ascii_hexdigit \
             is_ascii_lowercase is_ascii_punctuation is_ascii_uppercase is_ascii_whitespace to_ascii_lowercase \
             to_ascii_uppercase",
            "get get_unchecked split_at chunks chunks_exact windows contains total_cmp starts_with ends_with \
             binary_search binary_search_by partition_point eq_ignore_ascii_case",
            "binary_search_by_key",
        ],
    ),
    (
        Receiver::Mutable,
        &[
            "iter_mut first_mut last_mut as_mut_slice reverse as_mut take split_first_mut split_last_mut \
             first_chunk_mut last_chunk_mut as_chunks_mut as_flattened_mut each_mut sort sort_unstable \
             make_ascii_lowercase make_ascii_uppercase",
            "get_mut get_unchecked_mut split_at_mut chunks_mut chunks_exact_mut fill copy_from_slice replace sort_by \
             sort_by_key sort_unstable_by sort_unstable_by_key get_or_insert get_or_insert_with",
            "swap copy_within",
        ],
    ),
];

/// The operations that integers have in each way of meeting overflow, by their number of arguments.
const OVERFLOWING: [&str; 2] = [
    "neg abs",
    "add sub mul div rem div_euclid rem_euclid pow shl shr add_signed add_unsigned sub_signed sub_unsigned",
];

/// Each built-in method's name, how it takes `self`, and its number of arguments.
pub fn built_in() -> impl Iterator<Item = (String, Receiver, usize)> {
    let mut all = Vec::new();
    let mut add = |prefix: &str, takes, lists: &[&str]| {
        for (count, list) in lists.iter().enumerate() {
            all.extend(list.split_whitespace().map(|name| (format!("{prefix}{name}"), takes, count)));
        }
    };
    for (takes, lists) in BUILT_IN {
        add("", takes, lists);
    }
    for family in ["wrapping_", "overflowing_", "checked_", "saturating_"] {
        add(family, Receiver::Value, &OVERFLOWING);
    }
    all.into_iter()
}

/// How the built-in method with this name and number of arguments takes `self`.
pub fn receiver_of(name: &str, arguments: usize) -> Option<Receiver> {
    static BY_NAME: LazyLock<HashMap<String, (Receiver, usize)>> =
        LazyLock::new(|| built_in().map(|(name, takes, count)| (name, (takes, count))).collect());
    BY_NAME.get(name).filter(|(_, count)| *count == arguments).map(|(takes, _)| *takes)
}

/// The same where the receiver is known to be an array or a slice, or not to be one.
pub fn receiver_on(sequence: bool, name: &str, arguments: usize) -> Option<Receiver> {
    match name {
        "reverse" | "rotate_left" | "rotate_right" => Some(if sequence { Receiver::Mutable } else { Receiver::Value }),
        _ => receiver_of(name, arguments),
    }
}

/// How the standard library's method with this name and number of arguments takes `self`, if every one of that name
/// that kernels have borrows it, or it is an operator's.
pub fn standard_receiver(name: &str, arguments: usize) -> Option<Receiver> {
    match name {
        // An iterator's and an `Ordering`'s take it by value.
        "last" | "reverse" => None,
        _ if listed(OPERATORS, name) || listed("neg not", name) => Some(Receiver::Value),
        _ if listed("clone eq ne lt le gt ge cmp partial_cmp", name) => Some(Receiver::Shared),
        _ if listed(ADVANCING, name) || name.ends_with("_assign") => Some(Receiver::Mutable),
        _ => receiver_of(name, arguments).filter(|takes| *takes != Receiver::Value),
    }
}
