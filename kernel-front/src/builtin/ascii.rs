//! The methods that take a `u8` for a character.

use super::MethodCall;
use crate::{
    Flow,
    lower::{Lowering, Val},
};
use biplane_ir::{Binary, Compare, Value};

/// The bit in which a letter's two cases differ.
const CASE: u128 = 0x20;

/// The first and last character of each run that passes a test.
fn runs(test: &str) -> Option<&'static [u8]> {
    Some(match test.strip_prefix("is_ascii")? {
        "" => b"\0\x7f",
        "_alphabetic" => b"AZaz",
        "_alphanumeric" => b"09AZaz",
        "_control" => b"\0\x1f\x7f\x7f",
        "_digit" => b"09",
        "_graphic" => b"!~",
        "_hexdigit" => b"09AFaf",
        "_lowercase" => b"az",
        "_punctuation" => b"!/:@[`{~",
        "_uppercase" => b"AZ",
        "_whitespace" => b"\t\n\x0c\r  ",
        _ => return None,
    })
}

impl Lowering {
    pub(super) fn ascii_method(&mut self, x: Value, call: &MethodCall) -> Flow<Option<Val>> {
        let value = match (call.name, &call.args[..]) {
            ("to_ascii_lowercase" | "make_ascii_lowercase", []) => self.change_case(x, b"AZ"),
            ("to_ascii_uppercase" | "make_ascii_uppercase", []) => self.change_case(x, b"az"),
            ("eq_ignore_ascii_case", [other]) => {
                let other = self.scalar(other.clone())?;
                let (x, other) = (self.change_case(x, b"AZ"), self.change_case(other, b"AZ"));
                self.b.compare(Compare::Eq, x, other)
            }
            (test, []) if let Some(runs) = runs(test) => self.is_among(x, runs),
            _ => return Ok(None),
        };
        let val = self.val(value);
        if !call.mutable {
            return Ok(Some(val));
        }
        self.assign_to(&call.place, val).map(|()| Some(self.unit()))
    }

    fn change_case(&mut self, x: Value, letters: &[u8]) -> Value {
        let (changes, changed) = (self.is_among(x, letters), self.b.binary_with(Binary::Xor, x, CASE));
        self.b.select(changes, changed, x)
    }

    fn is_among(&mut self, x: Value, runs: &[u8]) -> Value {
        let [first, last, ref rest @ ..] = *runs else { return self.b.constant(false) };
        let (offset, span) = (self.b.binary_with(Binary::Sub, x, first.into()), self.like(x, (last - first).into()));
        let (within, later) = (self.b.compare(Compare::Le, offset, span), self.is_among(x, rest));
        self.b.binary(Binary::Or, within, later)
    }
}
