//! Leaves, and the operations that build values or take them apart.

use super::{
    Generator,
    number::{CHECKED, OVERFLOWING},
    types::{F32, I32, Ty, U8, U16, U32},
};

const GENERAL: &str = "(@T, @U).0 ¦ (@U, @T).1 ¦ [@T, @t, @t][@I % 3] ¦ @O.unwrap_or(@t) ¦ @O.@A
    ¦ @O.unwrap_or_else(@Z) ¦ @P.map_or(@T, @F) ¦ (*&@T) ¦ @T.clone() ¦ (Pair { b: @T, a: @t }).a
    ¦ (*(Pair { a: @T, b: @t }).side(@B)) ¦ @O.ok_or(@U).unwrap_or_else(@F)
    ¦ ?@O.unwrap() ¦ ?@O.expect(\"nothing there\") ¦ ?[@T, @t, @t][@I]
    ¦ ?(if @B { @T } else { panic!(\"{} and {}\", @~@N, @B) }) ¦ ?(match @O { Some(@v) => @v, _ => unreachable!() })";
const OPTION: &str = "Some(@T) ¦ @P.map(@F) ¦ @P.and_then(@G) ¦ @O.or(@O) ¦ @O.filter(@Q) ¦ @P.and(@O) ¦ @B.then(@Z)
    ¦ @B.then_some(@T) ¦ @O.as_ref().copied() ¦ [@T, @t].get(@I).copied() ¦ @O.zip(@P).map(|(@v, _)| @v)";
const VECTOR: &str =
    "(@T + @T) ¦ (@T - @U) ¦ (@T * @T) ¦ (@T * @U) ¦ <#T>::splat(@u) ¦ ({ let mut @v = @T; @v += @T; @v })";

impl Generator {
    pub(super) fn leaf(&mut self, ty: &Ty) -> String {
        if self.chance(if self.scope.vars.iter().any(|var| var.mutable && var.ty == *ty) { 75 } else { 55 })
            && let Some(place) = self.place(ty, false)
        {
            return place.text;
        }
        if !ty.is_scalar() {
            return self.construct(ty, Self::expr);
        }
        self.chance(if *ty == Ty::Bool { 95 } else { 70 })
            .then(|| self.converted(ty))
            .flatten()
            .unwrap_or_else(|| self.literal(ty))
    }

    /// A constant expression.
    pub(super) fn literal(&mut self, ty: &Ty) -> String {
        if ty.is_scalar() { self.scalar_literal(ty) } else { self.construct(ty, Self::literal) }
    }

    fn construct(&mut self, ty: &Ty, part: fn(&mut Self, &Ty) -> String) -> String {
        match ty {
            Ty::Tuple(first, second) => format!("({}, {})", part(self, first), part(self, second)),
            Ty::Array(element, len) if *len > 4 || self.chance(25) => format!("[{}; {len}]", part(self, element)),
            Ty::Array(element, len) => {
                format!("[{}]", (0..*len).map(|_| part(self, element)).collect::<Vec<_>>().join(", "))
            }
            Ty::Vector(element, len) => format!("Vector({})", self.construct(&element.array(*len), part)),
            Ty::Option(inner) if self.chance(20) => format!("None::<{inner}>"),
            Ty::Option(inner) => format!("Some({})", part(self, inner)),
            Ty::Pair(side) => format!("(Pair {{ b: {}, a: {} }})", part(self, side), part(self, side)),
            Ty::Point => {
                format!(
                    "(Point {{ y: {}, x: {}, z: {} }})",
                    part(self, &U8),
                    part(self, &I32),
                    part(self, &U16.array(2))
                )
            }
            Ty::Shape => match self.rng.u8(..7) {
                0 => "Shape::Empty".into(),
                1 | 2 => format!("Shape::Dot({})", part(self, &I32)),
                3 | 4 => format!("Shape::Line({}, {})", part(self, &I32), part(self, &U8)),
                _ => format!("(Shape::Tile {{ h: {}, w: {} }})", part(self, &F32), part(self, &U16)),
            },
            _ => "()".into(),
        }
    }

    /// An operation that only this kind of type has.
    pub(super) fn operation(&mut self, ty: &Ty) -> Option<String> {
        let other = self.any_type();
        Some(match ty {
            Ty::Bool => self.bool_operation(),
            Ty::Int(_) | Ty::Float(_) if self.chance(4) => {
                let vector = Ty::Vector(ty.clone().into(), self.rng.usize(2..5));
                self.choose(&["@U.sum() ¦ @U[@~@I % 2] ¦ ?@U[@~@I]"], ty, &vector)
            }
            Ty::Int(_) | Ty::Float(_) => self.number_operation(ty),
            _ if self.chance(20) => self.construct(ty, Self::expr),
            Ty::Option(inner) if inner.is_int() && self.chance(40) => {
                let int = self.int_type();
                self.choose(&[CHECKED], inner, &int)
            }
            Ty::Option(inner) if self.chance(15) => {
                let slice = self.slice(inner, false)?.text;
                self.freeze();
                slice + &self.choose(&[".get(@I).copied() ¦ .first().copied() ¦ .last().cloned()"], inner, inner)
            }
            Ty::Option(inner) => self.choose(&[OPTION], inner, &other),
            Ty::Tuple(first, second) if first.is_int() && **second == Ty::Bool => {
                self.choose(&[OVERFLOWING], first, first)
            }
            Ty::Array(element, len) => match self.rng.u8(..3) {
                0 => self.fill("rotated(@T, @I)", ty, ty),
                1 => self.repeated(|g| {
                    format!("array::from_fn::<_, {len}, _>({})", g.repeated_closure(&super::USIZE, element))
                }),
                _ => {
                    let source = self.expr(&other.array(*len));
                    self.repeated(|g| format!("{source}.map({})", g.repeated_closure(&other, element)))
                }
            },
            Ty::Vector(element, len) => match self.rng.u8(..6) {
                0 => {
                    let source = Ty::Vector(self.number_type().into(), *len);
                    self.fill("@U.cast::<#T>()", element, &source)
                }
                1 if self.risks() => {
                    self.fill(&format!("Vector::<_, {len}>::load(data, @I).cast::<#T>()"), element, ty)
                }
                1 => format!("Vector::<_, {len}>::load(&{}, 1)", self.expr(&element.array(len + 1))),
                _ => self.choose(
                    &[VECTOR, if element.is_int() { "(@T ^ @T) ¦ (!@T)" } else { "(@T / @T) ¦ (-@T)" }],
                    ty,
                    element,
                ),
            },
            Ty::Pair(side) => self.choose(&["@T.flipped() ¦ (Pair { b: @U, ..@T })"], ty, side),
            Ty::Point => self.choose(&["(@T + @T) ¦ (-@T) ¦ (@T * @u) ¦ (Point { y: @U as u8, ..@T })"], ty, &U32),
            _ => return None,
        })
    }

    /// An operation that can give any type.
    pub(super) fn general_operation(&mut self, ty: &Ty) -> Option<String> {
        let other = self.any_type();
        if matches!(self.scope.returns, Some(Ty::Option(_))) && self.chance(20) {
            return Some(self.fill("@O?", ty, ty));
        }
        let ordered =
            !["f16", "f32", "f64", "Pair", "Point", "Shape", "Vector"].iter().any(|name| ty.to_string().contains(name));
        Some(self.choose(
            &[GENERAL, if ordered { "@T.min(@T) ¦ @T.max(@T) ¦ cmp::max(@T, @T)" } else { "" }],
            ty,
            &other,
        ))
    }
}
