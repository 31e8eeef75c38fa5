//! What Biplane adds to Rust, besides planes: prints, atomics, tensor views, FP8 and maths.

use super::{
    Generator,
    number::cast,
    types::{F32, FLOATS, I32, Ty, U8},
};

const PRINTS: &str = "println!(\"{:?}\", @T) ¦ print!(\"{} {1:#x}, \", @~@B, @U) ¦ println!(\"{:#?}\", @O)
    ¦ { let @v = @U; println!(\"{@v:>+7} {{{x:?}}} {@v:#010b}\", x = @T) } ¦ println!(\"{1:?}|{0:*^9o}\", @~@U, @T)";
const NUMBER_PRINTS: &str = "println!(\"{}\", @T) ¦ print!(\"{:8.3} {:<+6}\", @~@T, @T) ¦ println!(\"{:08.1?}\", @T)";
const FP8: [&str; 4] = ["F8E4M3", "F8E5M2", "F8E4M3Fnuz", "F8E5M2Fnuz"];
const FP8_BITS: &str = "FP8::from_f32(@T).to_bits() ¦ FP8::from_f32_saturating(@T).to_bits()
    ¦ u8::from(FP8::from_bits(@u) < FP8::from_f32(@T))";
const FP8_VALUES: &str =
    "FP8::from_f32(@T).to_f32() ¦ f32::from(FP8::from_f32_saturating(@T)) ¦ FP8::from_bits(@u).to_f32()";
const ORDERINGS: [&str; 5] = ["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"];
/// Those that use no approximate instruction. The host runs the same source.
const MATHS: &str = "math::exp(@T) ¦ math::exp_m1(@T) ¦ math::sin(@T) ¦ math::cos(@T) ¦ math::sinh(@T) ¦ math::cosh(@T)
    ¦ math::powi(@T, i32::from(@U as i8))";
const SINGLE_MATHS: &str = "math::ln(@T) ¦ math::log2(@T) ¦ math::log10(@T) ¦ math::ln_1p(@T)";

/// Of a tensor with two columns.
const READS: &str = "get([@I, @I % 2]).copied() ¦ select::<1>(1, @I % 2).get([@I]).copied()
    ¦ get_row(@I).map(|row| row[[1]]) ¦ get_tile([@I % 3, @I % 2], [2, 1]).map(|tile| tile[[1, 0]])
    ¦ ?tile([@I, 0], [1, 2]).get([0, @I]).copied() ¦ ?row(@I).get([@I]).copied()";
const WRITES: &str = "if let Some(@v) = TENSOR.get_mut([@I, @I % 2]) { *@v = @t; }
    ¦ if let Some(@v) = TENSOR.select_mut::<1>(1, @I % 2).get_mut([@I]) { *@v = @t; }
    ¦ if let Some(mut @v) = TENSOR.get_tile_mut([@I % 3, 1], [1, 1]) { @v[[0, 0]] = @t; } ¦ ?TENSOR[[@I, @I]] = @t";

impl Generator {
    pub(super) fn library(&mut self, ty: &Ty) -> Option<String> {
        match (self.rng.u8(..5), ty) {
            (0, _) => self.tensor_read(ty),
            _ if !ty.is_number() => None,
            (1, _) => Some(self.through_fp8(ty)),
            (2, Ty::Float("f32")) => Some(self.choose(&[MATHS, SINGLE_MATHS], ty, &U8)),
            (2, Ty::Float("f64")) => Some(self.choose(&[MATHS], ty, &U8)),
            (2 | 3, _) => Some(self.generic_call(ty)),
            _ => self.atomic(ty),
        }
    }

    /// Few expressions have a type that these forms need, so this picks the type for them.
    pub(super) fn library_statement(&mut self) -> Option<String> {
        let ty = match self.rng.u8(..8) {
            0 => return self.tensor_write(),
            1 | 2 => I32,
            3 => self.number_type(),
            4 => Ty::Float(self.pick(&FLOATS)),
            _ => Ty::Float(self.pick(&["f32", "f64"])),
        };
        Some(format!("see({}, log);\n", self.library(&ty)?))
    }

    /// Prints and atomics show the order of evaluation as the log does, so they stand only where it may be written.
    pub(super) fn print(&mut self) -> Option<String> {
        let (shown, int) = (self.any_type(), self.int_type());
        let lists = [PRINTS, if shown.is_number() { NUMBER_PRINTS } else { "" }];
        self.scope.log.then(|| self.choose(&lists, &shown, &int) + ";\n")
    }

    /// An operation on one of the thread's own cells. What it leaves there is logged.
    fn atomic(&mut self, ty: &Ty) -> Option<String> {
        if !(self.scope.log && self.has_input()) {
            return None;
        }
        let own = self.pick(&["u8", "i16", "u32", "i32", "u64", "i64", "f32", "f64"]);
        let own = if own.starts_with('f') { Ty::Float(own) } else { Ty::Int(own) };
        // Small whole numbers, since an atomic addition may flush subnormals.
        let operand = if own.is_int() { "@t" } else { "(@U as i8 as #T)" };
        let mut forms = String::from("swap(X, ORDER) ¦ fetch_add(X, ORDER) ¦ fetch_sub(X, ORDER)");
        if own.is_int() {
            forms += "¦ fetch_min(X, ORDER) ¦ fetch_max(X, ORDER) ¦ fetch_and(X, ORDER) ¦ fetch_or(X, ORDER)
                ¦ fetch_xor(X, ORDER)
                ¦ compare_exchange(@T & 1, X, ORDER, Ordering::Acquire).unwrap_or_else(|old| !old)";
        }
        let scope = self.pick(&["", "", ".scoped(Scope::Block)", ".scoped(Scope::System)"]);
        let (cell, order) = (format!("cells.{own}[0]{scope}"), format!("Ordering::{}", self.pick(&ORDERINGS)));
        let stored =
            if self.chance(70) { format!("{cell}.store({operand}, Ordering::Release); ") } else { String::new() };
        let stored = self.fill(&stored, &own, &U8);
        let operation = self.choose(&[&forms.replace('X', operand).replace("ORDER", &order)], &own, &U8);
        let left = format!("see({cell}.load(Ordering::Acquire), log)");
        Some(cast(&format!("({{ {stored}({cell}.{operation}, {left}).0 }})"), &own, ty))
    }

    fn tensor_read(&mut self, ty: &Ty) -> Option<String> {
        let slice = self.slice(ty, false)?.text;
        self.freeze();
        let read = self.choose(&[READS], ty, ty) + &self.fill(".unwrap_or(@t)", ty, ty);
        Some(format!("({{ let all = &{slice}[..]; Tensor::new(all, [all.len() / 2, 2]).{read} }})"))
    }

    fn tensor_write(&mut self) -> Option<String> {
        let (slice, element) = self.slice_where(true, |_| true)?;
        self.hide(&slice.root);
        let write = self.choose(&[&WRITES.replace("TENSOR", "TensorMut::new(all, shape)")], &element, &element);
        Some(format!("{{ let all = &mut {}[..]; let shape = [all.len() / 2, 2]; {write}; }}\n", slice.text))
    }

    /// A number that has been through one of the FP8 types.
    fn through_fp8(&mut self, ty: &Ty) -> String {
        let (forms, result) = if ty.is_int() { (FP8_BITS, U8) } else { (FP8_VALUES, F32) };
        let forms = forms.replace("FP8", self.pick(&FP8));
        cast(&self.choose(&[&forms], &F32, &U8), &result, ty)
    }
}
