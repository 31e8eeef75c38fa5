//! Forms with holes, in lists with a `¦` between them. A form that starts with `?` may panic.
//!
//! | Hole | Becomes |
//! |---|---|
//! | `@T`, `@U` | An expression of the first or second type |
//! | `@t`, `@u` | The same, or a literal without a suffix |
//! | `#T`, `#U` | The type |
//! | `@O`, `@P` | An `Option` of the first or second type |
//! | `@D` | A divisor of the first type |
//! | `@L` | A literal of the first type |
//! | `@B`, `@N`, `@I` | A `bool`, a `u32`, a small `usize` |
//! | `@F`, `@G`, `@Q`, `@Z` | A closure from `U` to `T`, from `U` to `Option<T>`, from `&T` to `bool`, from nothing to `T` |
//! | `@A` | A method that unwraps an `Option` of the first type to its default, or to another value if it has none |
//! | `@v` | A new name, the same throughout |
//! | `@~` | Nothing; what follows changes no variable |

use super::{
    Generator,
    types::{Ty, U32},
};

impl Generator {
    /// Fills in one form of the lists.
    pub(super) fn choose(&mut self, lists: &[&str], first: &Ty, second: &Ty) -> String {
        let forms: Vec<_> = lists.iter().flat_map(|list| list.split('¦')).map(str::trim).collect();
        let risky: Vec<_> = forms.iter().filter_map(|form| form.strip_prefix('?')).collect();
        let safe: Vec<_> = forms.into_iter().filter(|form| !form.is_empty() && !form.starts_with('?')).collect();
        let risks = !risky.is_empty() && self.risks();
        let form = self.pick(if risks { &risky } else { &safe });
        self.fill(form, first, second)
    }

    pub(super) fn fill(&mut self, form: &str, first: &Ty, second: &Ty) -> String {
        let form = form.replace("#T", &first.to_string()).replace("#U", &second.to_string());
        let (name, mut pieces) = (self.name("v"), form.split('@'));
        let start = pieces.next().unwrap_or_default().to_owned();
        self.nested(|g| {
            pieces.fold(start, |text, piece| text + &g.hole(&piece[..1], &name, first, second) + &piece[1..])
        })
    }

    fn hole(&mut self, hole: &str, name: &str, first: &Ty, second: &Ty) -> String {
        match hole {
            "T" => self.expr(first),
            "U" => self.expr(second),
            "t" => self.operand(first),
            "u" => self.operand(second),
            "O" => self.expr(&first.optional()),
            "P" => self.expr(&second.optional()),
            "D" => self.divisor(first),
            "L" => self.literal(first),
            "B" => self.condition(),
            "N" if self.chance(50) => self.rng.u32(..9).to_string(),
            "N" => self.expr(&U32),
            "I" => self.small(6),
            "F" => self.closure(&[("", second)], first),
            "G" => self.closure(&[("", second)], &first.optional()),
            "Q" => self.closure(&[("&", first)], &Ty::Bool),
            "Z" => self.closure(&[], first),
            "A" if first.has_default() => "unwrap_or_default()".into(),
            "A" => format!("unwrap_or({})", first.simplest()),
            "v" => name.into(),
            "~" => {
                self.freeze();
                String::new()
            }
            _ => unreachable!("`@{hole}` is no hole"),
        }
    }
}
