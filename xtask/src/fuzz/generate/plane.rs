//! Plane operations, and conditions that part the lanes in the ways that the compiler tells apart.

use super::{
    Generator,
    number::cast,
    types::{Ty, U8, USIZE},
};

const EXCHANGES: &str =
    "plane::first(@T) ¦ plane::shuffle(@T, @U % 70) ¦ plane::shuffle(@T, @U) ¦ plane::shuffle(@T, @I)
    ¦ plane::shuffle_xor(@T, @I) ¦ plane::shuffle_xor(@T, 16) ¦ plane::shuffle_xor(@T, 33) ¦ plane::shuffle_up(@T, @I)
    ¦ plane::shuffle_down(@T, @I) ¦ plane::shuffle_down(@T, @U) ¦ plane::shuffle_up(@T, 17) ¦ plane::broadcast(@T, 2)
    ¦ plane::broadcast(@T, 40) ¦ plane::broadcast(@T, plane::first(@U) % 40)";
const CONDITIONS: &str =
    "(plane::lane() % 3 == @I) ¦ (plane::lane() < 5) ¦ (plane::lane() >= @I * 9) ¦ (plane::lane() & 1 == 0)
    ¦ (plane::lane() + 1 < plane::width()) ¦ plane::elect() ¦ plane::any(@T) ¦ plane::all(@T)";
/// Uniform in the grid, in planes of 32 lanes, or in all planes.
const UNIFORM: &str =
    "(i.u > 2) ¦ (i.t < 32) ¦ (i.t < 64) ¦ (i.t / plane::width() == 0) ¦ (i.t / 32 == 1) ¦ (i.t < 40)";

impl Generator {
    pub(super) fn lane_condition(&mut self) -> String {
        self.choose(&[CONDITIONS, if self.has_input() { UNIFORM } else { "" }], &Ty::Bool, &USIZE)
    }

    /// A reduction of numbers that have both signs among the lanes, mostly one in which the sign matters.
    pub(super) fn reduction_of_input(&mut self) -> String {
        let ty = self.pick(&["i8", "i16", "i32", "i32", "i64", "i128", "u8", "u32", "u64"]);
        let scan = self.pick(&["", "", "", "inclusive_", "exclusive_"]);
        format!("plane::{scan}{}(i.b as {ty})", self.pick(&["min", "max", "min", "max", "sum"]))
    }

    pub(super) fn plane_operation(&mut self, ty: &Ty) -> Option<String> {
        let scan = self.pick(&["", "", "inclusive_", "exclusive_"]);
        Some(match ty {
            Ty::Bool => self.choose(&["plane::any(@T) ¦ plane::all(@T) ¦ plane::elect()"], ty, ty),
            Ty::Int("u64") if self.chance(60) => self.choose(&["plane::ballot(true) ¦ plane::ballot(@B)"], ty, ty),
            _ if !ty.is_number() => return None,
            _ if self.chance(40) => self.choose(&[EXCHANGES], ty, &USIZE),
            Ty::Int(_) => {
                let name = self.pick(&["sum", "sum", "product", "min", "max", "and", "or", "xor"]);
                format!("plane::{scan}{name}({})", self.expr(ty))
            }
            // The order of a float reduction is open, so these sums are exact and no NaN or zero's sign shows.
            _ if self.chance(50) => {
                let addend = cast(&self.fill("(@T & 3)", &U8, ty), &U8, ty);
                format!("(plane::{scan}sum({addend}) + {ty}::ZERO)")
            }
            _ => format!("(plane::{scan}{}(settled({})) + {ty}::ZERO)", self.pick(&["min", "max"]), self.expr(ty)),
        })
    }
}
