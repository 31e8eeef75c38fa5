//! Random programs that are well typed, pass the borrow checker and end.
//!
//! Every expression's text can take a method call, and has its type whatever is round it. A function that gives
//! `None` could not make its form here, and its caller tries another.

mod control;
mod item;
mod iterator;
mod library;
mod number;
mod pattern;
mod place;
mod plane;
mod statement;
mod template;
mod types;
mod value;

use super::{Setting, batch::PARAMETERS, text::mark};
use fastrand::Rng;
use types::{F32, FLOATS, I32, INTS, Ty, U32, USIZE};

/// How many compound expressions and statements most programs have. Nearly all the time goes to rustc, by their number.
const FUEL: std::ops::Range<i32> = 2..5;
/// The same for one program in twelve.
const MORE_FUEL: std::ops::Range<i32> = 5..20;

#[derive(Clone)]
struct Var {
    /// A place, such as `v1` or `(*v1)`.
    name: String,
    ty: Ty,
    mutable: bool,
    /// Whether a `move` closure would take a borrow with it.
    borrowed: bool,
}

/// What a `break` can leave.
#[derive(Clone)]
struct Label {
    /// Empty for a loop's condition, which nothing can leave and which an unlabelled jump cannot cross.
    name: String,
    is_loop: bool,
    value: Ty,
}

/// What code may use. Borrows are kept apart by taking variables out of it, or making them immutable, for a while.
#[derive(Clone, Default)]
struct Scope {
    vars: Vec<Var>,
    labels: Vec<Label>,
    returns: Option<Ty>,
    log: bool,
    planes: bool,
    depth: u32,
}

struct Generator {
    rng: Rng,
    setting: Setting,
    fuel: i32,
    /// Whether many operands log themselves, which shows the order of evaluation.
    traced: bool,
    names: u32,
    /// The numbers that this program mostly uses, so that its variables fit its expressions.
    palette: Vec<Ty>,
    scope: Scope,
    items: String,
}

/// The items of a module with a function `run`.
pub(super) fn program(mut rng: Rng, setting: Setting) -> String {
    let mut number = |floats: u8| {
        if rng.u8(..100) < floats { Ty::Float(FLOATS[rng.usize(..4)]) } else { Ty::Int(INTS[rng.usize(..12)]) }
    };
    let palette = vec![number(0), number(20), number(50), [U32, I32][rng.usize(..2)].clone()];
    let fuel = if rng.u8(..12) == 0 { MORE_FUEL } else { FUEL };
    let (fuel, scope) = (rng.i32(fuel), Scope { log: true, planes: setting.planes, ..Scope::default() });
    let traced = rng.u8(..6) == 0;
    let mut g = Generator { rng, setting, fuel, traced, names: 0, palette, scope, items: String::new() };
    let inputs = [Ty::Int("u64"), Ty::Int("i64"), U32, I32, F32, Ty::Float("f64"), USIZE, U32];
    "abcdxytu".chars().zip(inputs).for_each(|(field, ty)| g.declare(&format!("i.{field}"), &ty, false));
    g.declare_borrowed("data", &Ty::Slice(I32.into()), false);
    g.declare_borrowed("out", &Ty::Slice(U32.into()), true);
    if g.chance(25) {
        g.declare_borrowed("pairs", &Ty::Slice(Ty::Pair(Ty::Int("i16").into()).into()), true);
    }
    let parameters = g.scope.vars.len();
    g.scope.returns = Some(U32.optional());
    // Half start with a plain variable, so that their fuel goes to the statements that change it.
    let kept = if setting.planes || g.chance(50) { std::mem::take(&mut g.fuel) } else { 0 };
    let mut body = g.local();
    g.fuel += kept;
    while g.fuel > 0 {
        body += &g.statement();
    }
    body += &g.observe(parameters);
    format!("{}#[device]\npub fn run({PARAMETERS}) -> Option<u32> {{\n{body}None\n}}\n", g.items)
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Whether to write something that may panic.
    fn risks(&mut self) -> bool {
        self.setting.faults && self.chance(40)
    }

    /// Whether the parameters of `run` can be named here.
    fn has_input(&self) -> bool {
        self.scope.vars.iter().any(|var| var.name == "i.t")
    }

    fn name(&mut self, letter: &str) -> String {
        self.names += 1;
        format!("{letter}{}", self.names)
    }

    fn declare(&mut self, name: &str, ty: &Ty, mutable: bool) {
        self.scope.vars.push(Var { name: name.into(), ty: ty.clone(), mutable, borrowed: false });
    }

    fn declare_borrowed(&mut self, name: &str, ty: &Ty, mutable: bool) {
        self.scope.vars.push(Var { name: name.into(), ty: ty.clone(), mutable, borrowed: true });
    }

    /// Undoes whatever `make` does to the scope.
    fn nested<R>(&mut self, make: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.scope.clone();
        let made = make(self);
        self.scope = outer;
        made
    }

    /// For code that runs while any variable may be borrowed.
    fn freeze(&mut self) {
        self.scope.vars.iter_mut().for_each(|var| var.mutable = false);
    }

    fn frozen<R>(&mut self, make: impl FnOnce(&mut Self) -> R) -> R {
        self.nested(|g| {
            g.freeze();
            make(g)
        })
    }

    /// For code that runs while this variable is borrowed mutably.
    fn hide(&mut self, name: &str) {
        self.scope.vars.retain(|var| var.name != name);
    }

    fn number_type(&mut self) -> Ty {
        if self.chance(90) { self.pick(&self.palette.clone()) } else { Ty::Int(self.pick(&INTS)) }
    }

    fn int_type(&mut self) -> Ty {
        Some(self.number_type()).filter(Ty::is_int).unwrap_or_else(|| self.palette[0].clone())
    }

    fn any_type(&mut self) -> Ty {
        let known: Vec<_> = self.scope.vars.iter().filter(|var| var.mutable && !var.borrowed).cloned().collect();
        if !known.is_empty() && self.chance(25) { self.pick(&known).ty } else { self.type_within(2) }
    }

    fn type_within(&mut self, depth: u32) -> Ty {
        if depth == 0 || self.chance(if depth == 2 { 55 } else { 80 }) {
            return if self.chance(10) { Ty::Bool } else { self.number_type() };
        }
        let inner = self.type_within(depth - 1);
        match self.rng.u8(..12) {
            0 | 1 => inner.with(&self.type_within(depth - 1)),
            2 | 3 => inner.array(self.rng.usize(1..5)),
            // Too long to be kept as separate values.
            4 if inner.is_scalar() && self.chance(30) => inner.array(self.pick(&[19, 70])),
            4..=6 => inner.optional(),
            7 => Ty::Pair(inner.into()),
            8 => Ty::Vector(self.number_type().into(), self.rng.usize(2..5)),
            9 => Ty::Point,
            _ => Ty::Shape,
        }
    }

    fn expr(&mut self, ty: &Ty) -> String {
        let compound = self.fuel > 0 && self.chance(100_u32.saturating_sub(17 * self.scope.depth));
        let text = if compound { self.compound(ty) } else { self.leaf(ty) };
        let text = mark(&ty.simplest(), &text);
        let logged = self.traced && self.scope.log && self.chance(50);
        if logged { mark(&ty.simplest(), &format!("see({text}, log)")) } else { text }
    }

    /// An expression where its type is known, so that a literal needs no suffix.
    fn operand(&mut self, ty: &Ty) -> String {
        if ty.is_number() && !ty.is_half() && self.chance(20) { self.bare_literal(ty) } else { self.expr(ty) }
    }

    fn compound(&mut self, ty: &Ty) -> String {
        self.fuel -= 1;
        loop {
            let made = self.nested(|g| {
                g.scope.depth += 1;
                match g.rng.u8(..100) {
                    _ if g.scope.planes && g.chance(35) => g.plane_operation(ty),
                    0..37 => g.operation(ty),
                    37..40 => g.library(ty),
                    40..48 => g.general_operation(ty),
                    48..55 => g.scope.log.then(|| format!("see({}, log)", g.expr(ty))),
                    55..70 => g.control(ty),
                    70..76 => g.consume(ty),
                    76..82 => g.call(ty),
                    82..88 => g.closure_call(ty),
                    88..96 => g.mutation(ty),
                    _ => g.inferred(ty),
                }
            });
            if let Some(made) = made {
                return made;
            }
        }
    }
}
