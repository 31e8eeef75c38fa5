//! Literals, casts and operations that give a number or a `bool`.

use super::{
    Generator,
    types::{INTS, Ty, U32, USIZE},
};

const INT: &str =
    "(@T + @t) ¦ (@t + @T) ¦ (@T - @t) ¦ (@T * @t) ¦ (@T & @t) ¦ (@T | @t) ¦ (@t ^ @T) ¦ (!@T) ¦ (@T / @D)
    ¦ (@T % @D) ¦ (@T << @U) ¦ (@T >> @U) ¦ (@T << @N) ¦ (@T >> @N) ¦ (@T + @T * @t - @t) ¦ (@T & @t | !@T ^ @t)
    ¦ (&@T + @~@T) ¦ @T.wrapping_add(@t) ¦ @T.wrapping_sub(@t) ¦ #T::wrapping_mul(@t, @t) ¦ @T.wrapping_neg()
    ¦ @T.wrapping_shl(@N) ¦ @T.wrapping_shr(@N) ¦ @T.wrapping_pow(@N) ¦ @T.wrapping_div(@D) ¦ @T.wrapping_rem(@D)
    ¦ @T.saturating_add(@t) ¦ @T.saturating_sub(@t) ¦ @T.saturating_mul(@t) ¦ @T.saturating_pow(@N)
    ¦ @T.saturating_div(@D) ¦ @T.pow(@N) ¦ @T.min(@t) ¦ @T.max(@t) ¦ cmp::min(@T, @t) ¦ cmp::max(@t, @T)
    ¦ @T.clamp(2, 90) ¦ @T.div_euclid(@D) ¦ @T.rem_euclid(@D) ¦ @T.rotate_left(@N) ¦ @T.rotate_right(@N)
    ¦ @T.swap_bytes() ¦ @T.reverse_bits() ¦ #T::from_be_bytes(@T.to_le_bytes()) ¦ #T::from_le_bytes(@T.to_be_bytes())
    ¦ (@U.count_ones() as #T) ¦ (@U.count_zeros() as #T) ¦ (@U.leading_zeros() as #T) ¦ (@U.trailing_zeros() as #T)
    ¦ (@U.leading_ones() as #T) ¦ (@U.trailing_ones() as #T) ¦ (@U.max(1).ilog2() as #T) ¦ (@U.abs_diff(@u) as #T)
    ¦ (@T as #U as #T) ¦ #T::from(@B) ¦ (@U.cmp(&@~@U) as #T) ¦ (@I as #T) ¦ #T::try_from(@U).unwrap_or(@t)
    ¦ ?(@T / @t) ¦ ?(@T % @t) ¦ ?@T.div_euclid(@t) ¦ ?@T.rem_euclid(@t) ¦ ?@T.wrapping_div(@t) ¦ ?@T.clamp(@t, @t)
    ¦ ?(@U.ilog2() as #T) ¦ ?@T.wrapping_rem_euclid(@t) ¦ ?@T.saturating_div(@t) ¦ ?@T.overflowing_rem(@t).0";
const SIGNED: &str = "(-@T) ¦ (-@T * @t) ¦ @T.abs() ¦ @T.signum() ¦ @T.wrapping_abs() ¦ @T.saturating_neg()
    ¦ @T.saturating_abs() ¦ @T.saturating_add_unsigned(@U as _) ¦ @T.saturating_sub_unsigned(@U as _)
    ¦ @T.wrapping_add_unsigned(@U as _) ¦ (@T.unsigned_abs() as #T >> 1) ¦ @T.cast_unsigned().cast_signed()";
const UNSIGNED: &str = "@T.div_ceil(@D) ¦ @T.next_multiple_of(@D) ¦ @T.next_power_of_two() ¦ @T.abs_diff(@t)
    ¦ @T.midpoint(@t) ¦ @T.saturating_add_signed(@U as _) ¦ @T.wrapping_add_signed(@U as _)
    ¦ #T::from(@T.is_power_of_two()) ¦ #T::from(@T.is_multiple_of(@t)) ¦ ?@T.div_ceil(@t) ¦ ?@T.next_multiple_of(@t)";
pub const CHECKED: &str = "@T.checked_add(@t) ¦ @T.checked_sub(@t) ¦ @T.checked_mul(@t) ¦ @T.checked_div(@t)
    ¦ @T.checked_rem(@t) ¦ @T.checked_neg() ¦ @T.checked_shl(@N) ¦ @T.checked_shr(@N) ¦ @T.checked_pow(@N)
    ¦ @T.checked_div_euclid(@t) ¦ @T.checked_rem_euclid(@t) ¦ #T::try_from(@U).ok()";
pub const OVERFLOWING: &str = "@T.overflowing_add(@t) ¦ @T.overflowing_sub(@t) ¦ @T.overflowing_mul(@t)
    ¦ @T.overflowing_neg() ¦ @T.overflowing_shl(@N) ¦ @T.overflowing_shr(@N) ¦ @T.overflowing_pow(@N)
    ¦ @T.overflowing_div(@D) ¦ ?@T.overflowing_div_euclid(@t)";
/// Adding zero hides the sign of a zero from `min` and `max`, which Rust leaves open.
const FLOAT: &str =
    "(@T + @t) ¦ (@t - @T) ¦ (@T * @t) ¦ (@T / @t) ¦ (@T % @t) ¦ (-@T) ¦ (@T * @t + @t) ¦ (@T - @T * @t)
    ¦ @T.abs() ¦ @T.sqrt() ¦ @T.floor() ¦ @T.ceil() ¦ @T.trunc() ¦ @T.round() ¦ @T.round_ties_even() ¦ @T.fract()
    ¦ @T.recip() ¦ @T.signum() ¦ @T.mul_add(@t, @t) ¦ @T.copysign(settled(@T)) ¦ (@T.min(@t) + #T::ZERO)
    ¦ (@T.max(@t) + #T::ZERO) ¦ @T.clamp(-#T::ONE, #T::MAX) ¦ #T::from_bits(@U as _)
    ¦ #T::from_bits(settled(@T).to_bits() ^ 0x41) ¦ @T.rem_euclid(@t) ¦ @T.div_euclid(@t) ¦ @T.to_degrees()
    ¦ @T.to_radians() ¦ ?@T.clamp(@t, @t)";
const FLOAT_TEST: &str =
    "@U.is_nan() ¦ @U.is_finite() ¦ @U.is_infinite() ¦ @U.is_normal() ¦ settled(@U).is_sign_negative()
    ¦ (settled(@U).total_cmp(&settled(@U)) == cmp::Ordering::Less)";
const COMPARISON: &str = "(@U < @~@u) ¦ (@U <= @~@u) ¦ (@U > @~@u) ¦ (@U >= @~@u) ¦ (@U == @~@u) ¦ (@U != @~@u)";
const SCALAR_COMPARISON: &str = "(@U < @u) ¦ (@U >= @u) ¦ (@U == @u) ¦ (@U..@u).contains(&@U) ¦ (@U..=@u).contains(&@U)
    ¦ @U.lt(&@~@U) ¦ (@U.partial_cmp(&@~@U) == Some(cmp::Ordering::Greater))";
const LOGIC: &str =
    "(@B && @B) ¦ (@B || @B) ¦ (@B || @B && !@B) ¦ (@B & @B) ¦ (@B | @B) ¦ (@B ^ @B) ¦ (!@B) ¦ @P.is_some()
    ¦ @P.is_none() ¦ @P.is_some_and(@F) ¦ @P.is_none_or(@F)";

impl Generator {
    pub(super) fn number_operation(&mut self, ty: &Ty) -> String {
        let int = self.int_type();
        match ty {
            _ if self.chance(18) => {
                let from = self.number_type();
                cast(&self.expr(&from), &from, ty)
            }
            Ty::Int(_) if self.chance(6) => self.choose(&[CHECKED], ty, &int) + &self.fill(".unwrap_or(@t)", ty, ty),
            Ty::Int(_) if self.chance(4) && self.scope.log => {
                format!("see({}, log).0", self.choose(&[OVERFLOWING], ty, ty))
            }
            Ty::Int(_) if self.chance(3) && ty.bits() >= 32 && !ty.to_string().ends_with("size") => {
                let narrower = Ty::Int(self.pick(&INTS[..2]));
                self.choose(&["#T::from(@U) ¦ ({ let @v: #T = @U.into(); @v })"], ty, &narrower)
            }
            Ty::Int(_) if ty.is_signed() && self.chance(3) => self.fill("@U.cast_signed()", ty, &ty.counterpart()),
            Ty::Int(_) => self.choose(&[INT, if ty.is_signed() { SIGNED } else { UNSIGNED }], ty, &int),
            _ => self.choose(&[FLOAT], ty, &int),
        }
    }

    pub(super) fn bool_operation(&mut self) -> String {
        let (number, any) = (self.number_type(), self.any_type());
        match self.rng.u8(..10) {
            0..3 => self.choose(&[LOGIC], &Ty::Bool, &any),
            3 if !number.is_int() => self.choose(&[FLOAT_TEST], &Ty::Bool, &number),
            4 => self.nested(|g| format!("matches!({}, {})", g.expr(&any), g.arm_head(&any))),
            5 | 6 if !has_vector(&any) => self.choose(&[COMPARISON], &Ty::Bool, &any),
            _ if number.is_half() => self.choose(&[COMPARISON], &Ty::Bool, &number),
            _ => self.choose(&[COMPARISON, SCALAR_COMPARISON], &Ty::Bool, &number),
        }
    }

    /// A `bool` that is seldom a constant.
    pub(super) fn condition(&mut self) -> String {
        if self.scope.planes && self.chance(40) { self.lane_condition() } else { self.expr(&Ty::Bool) }
    }

    /// Neither zero nor minus one.
    pub(super) fn divisor(&mut self, ty: &Ty) -> String {
        if self.chance(40) {
            self.pick(&["1", "2", "3", "7", "8", "10", "64", "100"]).into()
        } else {
            self.fill("(@T & !1 | 2)", ty, ty)
        }
    }

    /// A `usize` below `limit`.
    pub(super) fn small(&mut self, limit: usize) -> String {
        if self.chance(45) {
            format!("{}usize", self.rng.usize(..limit))
        } else {
            format!("({} % {limit})", self.expr(&USIZE))
        }
    }

    /// Literals whose types rustc must infer from what comes later, or from its defaults.
    pub(super) fn inferred(&mut self, ty: &Ty) -> Option<String> {
        let int =
            "({ let @v = 1 << @N; @T + @v }) ¦ ({ let mut @v = 100; @v *= 77; @v ^= @T; @v }) ¦ ((1 << 31 >> @N) as #T)
            ¦ ((2_000_000_000 + 2_000_000_000) as #T) ¦ (!0 as #T >> @N) ¦ ({ let @v = [1, 2, 3]; @v[@I % 3] * @T })
            ¦ ({ let @v = (100 + 100) / 3; @T.max(@v) }) ¦ (300.7 as #T) ¦ (b'a' as #T) ¦ (@T - if @B { 1 } else { !0 })
            ¦ ({ let mut @v = None; if @B { @v = Some(!5 / 2); } @v.unwrap_or(@T) })";
        let float = "({ let @v = 0.1 + 0.2; @T * @v }) ¦ ((0.1 + 0.2) as #T) ¦ (16_777_217 as #T) ¦ (@T + 1e-3 / 3.)
            ¦ ({ let @v = 16_777_217.0 - 1.0; @v - @T })";
        (ty.is_number() && !ty.is_half()).then(|| self.choose(&[if ty.is_int() { int } else { float }], ty, ty))
    }

    pub(super) fn bare_literal(&mut self, ty: &Ty) -> String {
        let magnitude = match ty {
            Ty::Int(_) => {
                let most = u128::MAX >> (128 - ty.bits() + u32::from(ty.is_signed()));
                let any = self.rng.u128(..=most) >> self.rng.u32(..ty.bits());
                let power = 1 << self.rng.u32(..ty.bits() - 1);
                if self.chance(55) { self.rng.u128(..9) } else { self.pick(&[most, most - 1, any, power, power - 1]) }
                    .to_string()
            }
            _ => self
                .pick(&["0.0", "1.0", "0.5", "2.0", "0.1", "3.75", "1e-40", "255.5", "65519.0", "3e9", "1e30"])
                .into(),
        };
        if (ty.is_signed() || !ty.is_int()) && self.chance(30) { format!("-{magnitude}") } else { magnitude }
    }

    pub(super) fn scalar_literal(&mut self, ty: &Ty) -> String {
        let constants = ["MIN", "MAX", "INFINITY", "NEG_INFINITY", "NAN", "EPSILON", "MIN_POSITIVE"];
        match ty {
            Ty::Bool => self.rng.bool().to_string(),
            _ if self.chance(15) => format!("{ty}::{}", self.pick(&constants[..if ty.is_int() { 2 } else { 7 }])),
            _ if ty.is_half() => format!("{ty}::from_f32_const({})", self.bare_literal(ty)),
            _ => match self.bare_literal(ty) {
                negative if negative.starts_with('-') => format!("({negative}{ty})"),
                positive => format!("{positive}{ty}"),
            },
        }
    }

    /// A scalar from a variable of another type.
    pub(super) fn converted(&mut self, ty: &Ty) -> Option<String> {
        let fits = |from: &Ty| from.is_number() && (from.is_int() || !ty.is_int());
        let anything = self.chance(15);
        let sources: Vec<_> =
            self.scope.vars.iter().filter(|var| fits(&var.ty) || anything && var.ty.is_scalar()).cloned().collect();
        let source = (!sources.is_empty()).then(|| self.pick(&sources))?;
        Some(match ty {
            Ty::Bool if source.ty.is_int() && self.chance(50) => {
                format!("({} & {} == 0)", source.name, self.rng.u8(1..4))
            }
            Ty::Bool if source.ty.is_int() => {
                format!("({} {} {})", source.name, self.pick(&["<", ">"]), self.rng.u8(1..6))
            }
            Ty::Bool => format!("({} < {})", source.name, source.ty.simplest()),
            _ => cast(&source.name, &source.ty, ty),
        })
    }
}

/// Vectors have no order.
fn has_vector(ty: &Ty) -> bool {
    ty.to_string().contains("Vector")
}

/// To a number.
pub fn cast(text: &str, from: &Ty, to: &Ty) -> String {
    match from {
        Ty::Bool if !to.is_int() => cast(&format!("({text} as u32)"), &U32, to),
        Ty::Float(wide @ ("f32" | "f64")) if to.is_half() => format!("{to}::from_{wide}({text})"),
        _ if from.is_half() || to.is_half() => format!("{text}.cast::<{to}>()"),
        _ => format!("({text} as {to})"),
    }
}
