//! Chains of iterators over a few items, and what consumes them.

use super::{
    Generator,
    place::MIN_SLICE,
    types::{Ty, USIZE},
};

pub struct Chain {
    pub text: String,
    pub item: Ty,
    pub reversible: bool,
    exact: bool,
    /// Whether taking an item may log or panic.
    effects: bool,
}

impl Generator {
    /// The chain may borrow anything, so this leaves the scope frozen.
    pub(super) fn chain(&mut self) -> Chain {
        let mut chain = self.source();
        while self.chance(55) && self.fuel > -2 {
            self.fuel -= 1;
            chain = self.adapt(chain);
        }
        chain
    }

    fn source(&mut self) -> Chain {
        if self.chance(35)
            && let Some((place, element)) = self.slice_where(false, |_| true)
        {
            self.freeze();
            let (pieces, size) = (self.pick(&["chunks_exact", "windows"]), self.rng.usize(MIN_SLICE..4));
            let (method, item) = match self.rng.u8(..7) {
                0 => (format!("{pieces}({size}).map(|piece| (piece[0], piece[1]))"), element.with(&element)),
                1 => {
                    let size = self.choose(&["(@I + 1) ¦ ?@I"], &USIZE, &USIZE);
                    (format!("chunks({size}).map(|piece| (piece[0], piece.len()))"), element.with(&USIZE))
                }
                2 => ("iter().map(|&item| item)".into(), element),
                3 => ("iter().cloned()".into(), element),
                _ => ("iter().copied()".into(), element),
            };
            return Chain {
                text: format!("{}.{method}", place.text),
                item,
                reversible: true,
                exact: true,
                effects: false,
            };
        }
        if self.chance(20) {
            let (item, len) = (self.any_type(), self.rng.usize(1..5));
            return Chain {
                text: self.expr(&item.array(len)) + ".into_iter()",
                item,
                reversible: true,
                exact: true,
                effects: false,
            };
        }
        let item = self.int_type();
        let forms =
            "(0..@T % 6) ¦ (@T % 3..@T % 7) ¦ (1..=@T & 3) ¦ (#T::MAX - (@T & 3)..=#T::MAX) ¦ (#T::MIN..#T::MIN + 3)
            ¦ ({ let @v = @T; @v..@v.saturating_add(5) }) ¦ ({ let @v = @T; @v.saturating_sub(2)..=@v }) ¦ (1..5#T)";
        let text = self.choose(&[forms], &item, &item);
        let exact = item.bits() <= 16 || !text.contains("..=") && (item.bits() == 32 || item == USIZE);
        Chain { text, item, reversible: true, exact, effects: false }
    }

    /// A closure that lives beside the others of its chain. At most one of them has the log.
    fn chain_closure(&mut self, params: &[(&str, &Ty)], result: &Ty) -> String {
        self.freeze();
        let logs = self.scope.log && self.chance(25);
        let closure = self.nested(|g| {
            (g.scope.log, g.scope.planes) = (logs, false);
            g.closure(params, result)
        });
        self.scope.log &= !logs;
        closure
    }

    fn adapt(&mut self, chain: Chain) -> Chain {
        let Chain { text, mut item, mut reversible, mut exact, mut effects } = chain;
        let log = self.scope.log;
        let method = match self.rng.u8(..13) {
            0..3 => {
                let result = self.any_type();
                format!("map({})", self.chain_closure(&[("", &std::mem::replace(&mut item, result.clone()))], &result))
            }
            3 | 4 if reversible => "rev()".into(),
            5 => {
                let name = self.pick(&["filter", "filter", "take_while"]);
                (reversible, exact) = (reversible && name == "filter", false);
                format!("{name}({})", self.chain_closure(&[("&", &item)], &Ty::Bool))
            }
            6 => {
                exact = false;
                format!("chain({})", self.expr(&item.array(2)))
            }
            // Rust leaves open whether a `zip` with no pair left takes any more items, so that must not show.
            7 | 8 if !effects => {
                let other = self.chain();
                (exact, effects) = (exact && other.exact, other.effects);
                (item, reversible) = (item.with(&other.item), reversible && other.reversible && exact && !effects);
                format!("zip({})", other.text)
            }
            7..=10 => {
                (item, reversible) = (USIZE.with(&item), reversible && exact);
                "enumerate()".into()
            }
            _ => {
                reversible &= exact;
                self.choose(&["step_by(@I + 1) ¦ step_by(2) ¦ skip(@I) ¦ take(@I) ¦ ?step_by(@I)"], &USIZE, &USIZE)
            }
        };
        effects |= log != self.scope.log || self.setting.faults && method.contains('|');
        Chain { text: format!("{text}.{method}"), item, reversible, exact, effects }
    }

    /// A value that a chain's items give.
    pub(super) fn consume(&mut self, ty: &Ty) -> Option<String> {
        let Chain { text, item, reversible, exact, .. } = self.chain();
        let mapped = |g: &mut Self, to: &Ty| {
            if item == *to { text.clone() } else { format!("{text}.map({})", g.chain_closure(&[("", &item)], to)) }
        };
        Some(match ty {
            _ if self.chance(25) => {
                format!("{text}.fold({}, {})", self.expr(ty), self.chain_closure(&[("", ty), ("", &item)], ty))
            }
            Ty::Bool => format!("{text}.{}({})", self.pick(&["any", "all"]), self.chain_closure(&[("", &item)], ty)),
            Ty::Int(_) if self.chance(25) => format!("({text}.{}() as {ty})", if exact { "len" } else { "count" }),
            Ty::Int(_) if self.chance(15) => {
                format!("({text}.position({}).unwrap_or(99) as {ty})", self.chain_closure(&[("", &item)], &Ty::Bool))
            }
            _ if ty.is_number() && self.chance(70) => {
                format!("{}.{}::<{ty}>()", mapped(self, ty), self.pick(&["sum", "product"]))
            }
            _ => {
                let (items, mut forms) = (mapped(self, ty), vec!["next() ¦ last() ¦ nth(@I)"]);
                forms.extend(reversible.then_some("next_back() ¦ nth_back(@I)"));
                forms.extend(ty.is_int().then_some("min() ¦ max()"));
                let method = match self.rng.u8(..5) {
                    0 => format!("find({})", self.chain_closure(&[("&", ty)], &Ty::Bool)),
                    1 => format!("reduce({})", self.chain_closure(&[("", ty), ("", ty)], ty)),
                    _ => self.choose(&forms, ty, ty),
                };
                format!("{items}.{method}.unwrap_or({})", ty.simplest())
            }
        })
    }
}
