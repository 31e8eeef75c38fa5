//! Closures, and calls of the functions, methods, traits, operators and constants that a program declares.

use super::{
    super::text::mark,
    Generator, Scope,
    pattern::Mode,
    types::{Ty, U32},
};

/// The bodies of functions that are generic over `N` with that bound and a constant `M`, with parameters `a` and `b`.
const OVER_NUMBER: &str = "a * b - N::ONE ¦ if a >= b { a - b } else { N::MAX } ¦ [a, b].into_iter().product()
    ¦ let mut c = a; c += b; c *= M.cast(); c ¦ N::from_f32(a.to_f32() + 0.5) + b ¦ a.cast::<i16>().cast::<N>() - b";
const OVER_FLOAT: &str = "a.mul_add(b, -N::ONE) ¦ (a / b).floor() + N::EPSILON ¦ a.abs().sqrt() % b
    ¦ if a.is_finite() { a.max(b) + N::ZERO } else { b.round() } ¦ let mut c = a; for _ in 0..M { c /= b; } c";
const OVER_INT: &str =
    "a.wrapping_mul(b) + N::ONE ¦ if a < b { b - a } else { a >> M } ¦ a.max(b).rotate_left(N::BITS - M)
    ¦ a.checked_add(b).unwrap_or(N::MIN) ¦ [a, b, !a].into_iter().sum() ¦ (a.cast::<f32>() * 0.5).cast::<N>() ^ b
    ¦ let mut c = a; for _ in 0..M { c *= b; } c ¦ a.clamp(N::ZERO, N::MAX).saturating_sub(b) ¦ ?a / b ¦ ?a % b";

/// How a closure is written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// It is an argument, which gives its parameters their types.
    Inferred,
    /// The same, and the model of planes counts its calls as rounds.
    Counted,
    Annotated,
}

impl Generator {
    /// Each parameter is what comes before its pattern, and its type.
    pub(super) fn closure(&mut self, params: &[(&str, &Ty)], result: &Ty) -> String {
        self.closure_in(Style::Inferred, params, result)
    }

    /// A closure that is called several times, within [`Self::repeated`].
    pub(super) fn repeated_closure(&mut self, param: &Ty, result: &Ty) -> String {
        self.closure_in(Style::Counted, &[("", param)], result)
    }

    fn closure_in(&mut self, style: Style, params: &[(&str, &Ty)], result: &Ty) -> String {
        self.nested(|g| {
            let (first, annotated) = (g.scope.vars.len(), style == Style::Annotated || g.chance(25));
            (g.scope.labels, g.scope.returns) = (Vec::new(), annotated.then(|| result.clone()));
            let param = |&(prefix, ty): &(&str, &Ty)| {
                let pattern = g.irrefutable(ty, Mode::Value);
                let pattern = if prefix.is_empty() { pattern } else { format!("{prefix}({pattern})") };
                if annotated { format!("{pattern}: {prefix}{ty}") } else { pattern }
            };
            let params = params.iter().map(param).collect::<Vec<_>>().join(", ");
            match if style == Style::Counted { g.round() } else { "" } {
                round if annotated => format!("|{params}| -> {result} {{ {round}{}}}", g.body(result, first)),
                "" => format!("|{params}| {}", g.expr(result)),
                round => format!("|{params}| {{ {round} {} }}", g.expr(result)),
            }
        })
    }

    /// Leaves in scope only what a `move` closure copies.
    fn copy_captures(&mut self) {
        self.scope.vars.retain(|var| !var.borrowed);
        self.scope.log = false;
    }

    /// A closure that keeps the values that its captures have now.
    pub(super) fn stored_closure(&mut self) -> String {
        let changing = self.scope.vars.iter().rfind(|var| var.mutable && !var.borrowed).cloned();
        let (name, param) = (self.name("v"), self.any_type());
        let result = changing.as_ref().map_or_else(|| self.number_type(), |var| var.ty.clone());
        let closure = self.frozen(|g| {
            g.copy_captures();
            g.closure_in(Style::Annotated, &[("", &param)], &result)
        });
        self.declare(&name, &Ty::Closure(param.clone().into(), result.clone().into()), false);
        let statements = self.assignment(&result).map_or_else(|| self.effect(), |assignment| assignment + ";\n");
        let call = self.stored_call(&result).filter(|_| self.scope.log).map(|call| format!("see({call}, log);\n"));
        format!("let {name} = move {closure};\n{}{}", mark("", &statements), mark("", &call.unwrap_or_default()))
    }

    fn stored_call(&mut self, ty: &Ty) -> Option<String> {
        // It may hold plane operations.
        let allowed = self.scope.planes == self.setting.planes;
        let (place, own) =
            self.place_where(false, |own| allowed && matches!(own, Ty::Closure(_, result) if **result == *ty))?;
        let Ty::Closure(param, _) = own else { return None };
        let forms = "NAME(@u) ¦ apply(@U, NAME) ¦ apply(@U, &NAME)".replace("NAME", &place.text);
        Some(self.repeated(|g| g.choose(&[&forms], ty, &param)))
    }

    pub(super) fn closure_call(&mut self, ty: &Ty) -> Option<String> {
        if let Some(call) = self.stored_call(ty) {
            return Some(call);
        }
        let (other, name) = (self.any_type(), self.name("v"));
        Some(match self.rng.u8(..4) {
            0 => {
                let argument = self.expr(&other);
                self.freeze();
                self.scope.log = false;
                format!("apply({argument}, {})", self.closure(&[("", &other)], ty))
            }
            1 => {
                let start = self.expr(ty);
                self.repeated(|g| format!("twice({start}, {})", g.repeated_closure(ty, ty)))
            }
            kind => {
                let (arguments, moves) = (format!("({}, {})", self.expr(&other), self.expr(&other)), kind == 2);
                if moves {
                    self.copy_captures();
                }
                let closure = self.closure_in(Style::Annotated, &[("", &other)], ty);
                let [first, second] = [0, 1].map(|which| self.repeated(|_| format!("{name}(both.{which})")));
                let capture = if moves { "move " } else { "" };
                format!("({{\nlet both = {arguments};\nlet mut {name} = {capture}{closure};\n{first};\n{second}\n}})")
            }
        })
    }

    /// The parameters after any receiver, the result and the body of a function.
    fn function(&mut self, receiver: Option<(&str, &Ty, bool)>, param: &Ty, result: &Ty, log: bool) -> String {
        self.nested(|g| {
            g.scope =
                Scope { returns: Some(result.clone()), log, planes: g.scope.planes, depth: 1, ..Scope::default() };
            if let Some((name, ty, mutable)) = receiver {
                g.declare_borrowed(name, ty, mutable);
            }
            let (pattern, body) = g.block_with(result, |g| g.irrefutable(param, Mode::Value));
            format!("{pattern}: {param}{}) -> {result} {body}", if log { ", log: &mut u64" } else { "" })
        })
    }

    fn add_item(&mut self, text: &str) {
        self.items += &mark("", &format!("{text}\n"));
    }

    /// Calls a function that is generic over numbers.
    pub(super) fn generic_call(&mut self, ty: &Ty) -> String {
        let name = self.name("h");
        let kind = if ty.is_int() { ("Int", OVER_INT) } else { ("Float", OVER_FLOAT) };
        let (bound, bodies) = self.pick(&[kind, kind, ("Number", OVER_NUMBER)]);
        let body = self.choose(&[bodies], ty, ty);
        self.add_item(&format!("#[device]\nfn {name}<N: {bound}, const M: u32>(a: N, b: N) -> N {{\n{body}\n}}"));
        format!("{name}::<_, {}>({}, {})", self.rng.u8(..5), self.expr(ty), self.operand(ty))
    }

    /// Declares a function here or in a module, and gives a path to it.
    fn declare_somewhere(&mut self, name: String, function: &str) -> String {
        let (module, alias, item) = (self.name("h"), self.name("h"), format!("#[device]\npub fn {name}({function}"));
        let inside = format!("mod {module} {{\nuse super::*;\n{item}\n}}");
        let (text, path) = self.pick(&[
            (item, name.clone()),
            (inside.clone(), format!("{module}::{name}")),
            (format!("{inside}\nuse {module}::{name} as {alias};"), alias),
        ]);
        self.add_item(&text);
        path
    }

    pub(super) fn call(&mut self, ty: &Ty) -> Option<String> {
        let (own, param, logs) = (self.any_type(), self.any_type(), self.scope.log);
        let (name, log) = (self.name("h"), if logs { ", log" } else { "" });
        Some(match self.rng.u8(..8) {
            0 if self.chance(25) => {
                let (constant, value) = (self.name("K"), self.literal(ty));
                self.add_item(&format!("const {constant}: {ty} = {value};"));
                constant
            }
            0 => {
                let (kind, table, len) = (self.pick(&["const", "static"]), self.name("K"), self.rng.usize(1..5));
                let values = self.literal(&ty.array(len));
                self.add_item(&format!("{kind} {table}: [{ty}; {len}] = {values};"));
                let limit = len + usize::from(self.risks());
                format!("{table}[{}]", self.small(limit))
            }
            1 if ty.is_number() => self.generic_call(ty),
            1 | 2 => {
                let function = self.function(None, &param, ty, logs);
                let path = self.declare_somewhere(name, &function);
                format!("{path}({}{log})", self.operand(&param))
            }
            3 => {
                let (place, own) = self.value_place(true)?;
                let function = self.function(Some(("(*target)", &own, true)), &param, ty, logs);
                self.add_item(&format!("#[device]\nfn {name}(target: &mut {own}, {function}"));
                self.hide(&place.root);
                format!("{name}(&mut {}, {}{log})", place.text, self.operand(&param))
            }
            4 => self.trait_call(&own, ty),
            5 => {
                let (wrapper, function) =
                    (self.name("S"), self.function(Some(("self.0", &own, false)), &param, ty, false));
                let (method, bound, operator) =
                    self.pick(&[("add", "Add", "+"), ("shl", "Shl", "<<"), ("rem", "Rem", "%")]);
                self.add_item(&format!(
                    "#[device]\nstruct {wrapper}({own});\n#[device]\nimpl ops::{bound}<{param}> for {wrapper} {{\n\
                     type Output = {ty};\nfn {method}(self, {function}\n}}"
                ));
                format!("({wrapper}({}) {operator} {})", self.operand(&own), self.expr(&param))
            }
            _ => {
                let (wrapper, receiver) = (self.name("S"), self.pick(&["self", "mut self", "&self", "&mut self"]));
                let function = self.function(Some(("self.0", &own, receiver.contains("mut"))), &param, ty, logs);
                self.add_item(&format!(
                    "#[device]\n#[derive(Clone, Copy)]\nstruct {wrapper}({own});\n#[device]\nimpl {wrapper} {{\n\
                     fn {name}({receiver}, {function}\n}}"
                ));
                let after = if logs { "see(@v.0, log);\n" } else { "" };
                let form =
                    format!("({{\nlet mut @v = {wrapper}(@t);\nlet result = @v.{name}(@u{log});\n{after}result\n}})");
                self.fill(&form, &own, &param)
            }
        })
    }

    /// Calls a default method that uses a required one and a constant.
    fn trait_call(&mut self, own: &Ty, ty: &Ty) -> String {
        let (name, required, provided) = (self.name("T"), self.name("h"), self.name("h"));
        let (constant, function) = (self.literal(&U32), self.function(Some(("(*self)", own, false)), &U32, ty, false));
        let overridden = if self.chance(50) { format!("const BIAS: u32 = {constant};\n") } else { String::new() };
        self.add_item(&format!(
            "#[device]\ntrait {name} {{\nconst BIAS: u32 = 3;\nfn {required}(&self, by: u32) -> {ty};\n\
             fn {provided}(&self, by: u32) -> {ty} {{\nself.{required}(by ^ Self::BIAS)\n}}\n}}\n\
             #[device]\nimpl {name} for {own} {{\n{overridden}fn {required}(&self, {function}\n}}"
        ));
        let forms = format!("@T.{provided}(@~@u) ¦ <#T as {name}>::{provided}(&@T, @~@u)");
        self.choose(&[&forms], own, &U32)
    }
}
