//! Statements.

use super::{
    super::text::mark,
    Generator,
    pattern::Mode,
    place::MIN_SLICE,
    types::{Ty, U32},
};

const CHECKS: &str =
    "assert!(@B || @B, \"neither\") ¦ assert!(@B, \"{} is wrong, {{and}} {1}\", @~@T, @U) ¦ assert_ne!(@~@U, @U)
    ¦ assert_eq!(@~@U & 1, 0, \"{}\", @T) ¦ if @B && @B { let @v = @T; panic!(\"got {@v}\") }
    ¦ if @B { unreachable!(\"{x} {}\", @~@U, x = @T) }
    ¦ assert!(@B, \"{:#x} {:>+9.2} {:?}\", @~@U, @T, (@O, @B)) ¦ assert_eq!(@~@P, None, \"{0:08b} {0:^5?}\", @U)";

impl Generator {
    pub(super) fn statement(&mut self) -> String {
        self.fuel -= 1;
        loop {
            let made = match self.rng.u8(..100) {
                _ if self.fuel < 0 => Some(self.effect()),
                _ if self.scope.planes && self.chance(25) => Some(self.any_loop() + ";\n"),
                _ if self.setting.faults && self.chance(8) => Some(self.check()),
                _ if self.setting.prints && self.chance(25) => self.print(),
                _ if self.scope.log && self.chance(12) => self.nested(Self::library_statement),
                0..20 => return self.local(),
                20..40 => Some(self.effect()),
                40..54 => self.control(&Ty::Unit).map(|text| text + ";\n"),
                54..68 => Some(self.any_loop() + ";\n"),
                68..74 => self.exit().map(|exit| format!("if {} {exit}\n", self.condition())),
                74..78 => self.let_else(),
                78..84 => self.nested(Self::destructuring),
                84..92 => self.nested(Self::borrow),
                92..96 => self.nested(Self::slice_update),
                _ => Some(self.stored_closure()),
            };
            if let Some(made) = made {
                return mark("", &made);
            }
        }
    }

    pub(super) fn local(&mut self) -> String {
        let (ty, name) = (self.type_within(2), self.name("v"));
        let text = match self.rng.u8(..8) {
            0 | 1 => {
                let value = self.expr(&ty);
                return mark("", &format!("let {} = {value};\n", self.irrefutable(&ty, Mode::Value)));
            }
            2 => format!("let mut {name}: {ty} = {};\n", self.operand(&ty)),
            3 if self.fuel > 0 => {
                self.fill(&format!("let mut {name};\nif @B {{ {name} = @T; }} else {{ {name} = @T; }}\n"), &ty, &ty)
            }
            _ => format!("let mut {name} = {};\n", self.expr(&ty)),
        };
        self.declare(&name, &ty, true);
        mark("", &text)
    }

    /// An assignment, or a value for the log.
    pub(super) fn effect(&mut self) -> String {
        if self.scope.planes && self.scope.log && self.chance(60) {
            if self.has_input() && self.chance(35) {
                return format!("see({}, log);\n", self.reduction_of_input());
            }
            let ty = if self.chance(30) { Ty::Int("u64") } else { self.number_type() };
            if let Some(operation) = self.plane_operation(&ty) {
                return format!("see({operation}, log);\n");
            }
        }
        let ty = self.any_type();
        let assigned = if self.chance(70) { self.value_place(true).map(|(_, ty)| ty) } else { None };
        match assigned.and_then(|ty| self.assignment(&ty)) {
            Some(assignment) => assignment + ";\n",
            None if self.scope.log => format!("see({}, log);\n", self.expr(&ty)),
            None => String::new(),
        }
    }

    /// Logs the variables from `first` on.
    pub(super) fn observe(&mut self, first: usize) -> String {
        let vars = self.scope.vars.iter().skip(first).filter(|var| !matches!(var.ty, Ty::Slice(_) | Ty::Closure(..)));
        vars.filter(|_| self.scope.log).map(|var| mark("", &format!("see({}, log);\n", var.name))).collect()
    }

    fn check(&mut self) -> String {
        let (shown, int) = (self.number_type(), self.int_type());
        // Without a message, an assertion shows its own text, which rustc lays out anew unless it is simple.
        if self.chance(15)
            && let Some(condition) = self.converted(&Ty::Bool)
        {
            return format!("assert!({condition});\n");
        }
        self.choose(&[CHECKS], &shown, &int) + ";\n"
    }

    fn let_else(&mut self) -> Option<String> {
        let (ty, exit) = (self.any_type(), self.exit()?);
        let value = self.expr(&ty);
        Some(format!("let {} = {value} else {exit};\n", self.refutable(&ty, Mode::Value)))
    }

    fn destructuring(&mut self) -> Option<String> {
        let ((a, first), (b, second)) = (self.value_place(true)?, self.value_place(true)?);
        let (a, b) = (a.text, b.text);
        let (left, ty) = match self.rng.u8(..4) {
            0 if first == second => (format!("[{a}, .., {b}]"), first.array(3)),
            1 if first == second => (format!("Pair {{ b: {a}, a: {b} }}"), Ty::Pair(first.into())),
            2 if first == second && !(a.clone() + &b).contains('[') => {
                return Some(format!("({a}, {b}) = ({b}, {a});\n"));
            }
            3 => (format!("({a}, (_, {b}))"), first.with(&Ty::Bool.with(&second))),
            _ => (format!("({a}, {b})"), first.with(&second)),
        };
        Some(format!("{left} = {};\n", self.expr(&ty)))
    }

    /// A block in which a reference stands for a place.
    fn borrow(&mut self) -> Option<String> {
        let name = self.name("v");
        if self.chance(15) {
            let mutable = self.chance(60);
            let long = |ty: &Ty| matches!(ty, Ty::Slice(_) | Ty::Array(_, MIN_SLICE..9));
            let (place, ty) = self.place_where(mutable, long)?;
            let len = if let Ty::Array(_, len) = ty { len } else { MIN_SLICE };
            self.hide(&place.root);
            let (start, kind) = (self.small(len + 1 - MIN_SLICE), if mutable { "&mut " } else { "&" });
            self.declare_borrowed(&name, &Ty::Slice(ty.fields().pop()?.1.into()), mutable);
            return Some(format!("{{\nlet {name} = {kind}{}[{start}..];\n{}\n}}\n", place.text, self.block(&Ty::Unit)));
        }
        let (place, ty) = self.value_place(true)?;
        self.hide(&place.root);
        if !ty.is_scalar() && self.chance(60) {
            let (pattern, block) = self.block_with(&Ty::Unit, |g| g.refutable(&ty, Mode::Mutable));
            return Some(format!("if let {pattern} = &mut {} {block}\n", place.text));
        }
        let mut declaration = format!("ref mut {name} = {}", place.text);
        if let Some(other) = self.place(&ty, true) {
            self.hide(&other.root);
            if self.chance(30) {
                return Some(format!("mem::swap(&mut {}, &mut {});\n", place.text, other.text));
            }
            declaration =
                format!("{name} = if {} {{ &mut {} }} else {{ &mut {} }}", self.condition(), place.text, other.text);
        } else if self.chance(80) {
            declaration = format!("{name} = &mut {}", place.text);
        }
        self.declare_borrowed(&format!("(*{name})"), &ty, true);
        Some(format!("{{\nlet {declaration};\n{}\n}}\n", self.block(&Ty::Unit)))
    }

    fn slice_update(&mut self) -> Option<String> {
        let (place, element) = self.slice_where(true, |_| true)?;
        self.hide(&place.root);
        let forms = "SLICE.fill(@t) ¦ SLICE.reverse() ¦ if let Some(@v) = SLICE.get_mut(@I) { *@v = @t; }
            ¦ if let [first, .., last] = &mut SLICE[..] { mem::swap(first, last); }
            ¦ for @v in SLICE.chunks_exact_mut(2) { @v.swap(0, 1); } ¦ if let Some(@v) = SLICE.last_mut() { *@v = @t; }
            ¦ ?SLICE.swap(@I, @I) ¦ ?SLICE.copy_from_slice(&[@T, @t]) ¦ ?SLICE.split_at_mut(@I).1.fill(@t)";
        if element == U32 && self.risks() {
            return Some(format!("Vector({}).store(&mut {}[..], 1);\n", self.literal(&U32.array(3)), place.text));
        }
        Some(self.choose(&[forms], &element, &element).replace("SLICE", &place.text) + ";\n")
    }
}
