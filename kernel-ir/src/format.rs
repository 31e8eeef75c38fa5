//! Shows numbers and text as Rust's format specifications do.

use crate::{Constant, Scalar};
use std::fmt::{Debug, Display, LowerExp, UpperExp};

/// What follows the colon in `{:>+8.3e}`. The default is that of `{}`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Format {
    /// The fill, and one of `<`, `^` and `>`.
    align: Option<(char, char)>,
    plus: bool,
    /// Whether it has `#`.
    pub alternate: bool,
    zero: bool,
    width: u16,
    precision: Option<u16>,
    /// One of `x`, `X`, `o`, `b`, `e` and `E`.
    letter: Option<char>,
    /// Whether it has `?`.
    pub debug: bool,
}

impl Format {
    /// Reads a specification, unless it takes a width or precision from an argument, or is for addresses.
    pub fn parse(text: &str) -> Option<Self> {
        fn number(rest: &mut &str) -> Option<u16> {
            let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            digits.parse().ok().inspect(|_| *rest = after)
        }
        fn eat(rest: &mut &str, symbol: char) -> bool {
            rest.strip_prefix(symbol).inspect(|after| *rest = after).is_some()
        }
        let (align, mut rest) = match [0, 1].map(|position| text.chars().nth(position)) {
            [Some(fill), Some(side @ ('<' | '^' | '>'))] => (Some((fill, side)), &text[fill.len_utf8() + 1..]),
            [Some(side @ ('<' | '^' | '>')), _] => (Some((' ', side)), &text[1..]),
            _ => (None, text),
        };
        let rest = &mut rest;
        let [plus, _, alternate, zero] = ['+', '-', '#', '0'].map(|flag| eat(rest, flag));
        let width = number(rest).unwrap_or(0);
        let precision = if eat(rest, '.') { number(rest) } else { None };
        let letter = "xXobeE".chars().find(|&letter| eat(rest, letter));
        let debug = eat(rest, '?');
        rest.trim().is_empty().then_some(Self { align, plus, alternate, zero, width, precision, letter, debug })
    }

    /// The text that [`parse`](Self::parse) reads it from.
    pub(crate) fn specification(&self) -> String {
        let flag = |is_set: bool, symbol| is_set.then_some(symbol);
        let mut text = String::from_iter(self.align.into_iter().flat_map(<[char; 2]>::from));
        text.extend([flag(self.plus, '+'), flag(self.alternate, '#'), flag(self.zero, '0')].into_iter().flatten());
        text.extend((self.width > 0).then(|| self.width.to_string()));
        text.extend(self.precision.map(|digits| format!(".{digits}")));
        text.extend(self.letter.into_iter().chain(flag(self.debug, '?')));
        text
    }

    /// Whether it asks for `Display` or `Debug`.
    pub fn is_general(&self) -> bool {
        self.debug || self.letter.is_none()
    }

    /// Shows a number.
    pub fn number(&self, value: Constant) -> String {
        let (scalar, bits) = (value.scalar(), value.bits());
        let (prefix, digits) = match (value.float(), self.letter) {
            (Some(float), _) if scalar == Scalar::F64 => ("", self.decimal(float)),
            (Some(float), _) => ("", self.decimal(float as f32)),
            _ if scalar == Scalar::Bool => return self.word(if bits == 0 { "false" } else { "true" }),
            (_, Some('x')) => ("0x", format!("{bits:x}")),
            (_, Some('X')) => ("0x", format!("{bits:X}")),
            (_, Some('o')) => ("0o", format!("{bits:o}")),
            (_, Some('b')) => ("0b", format!("{bits:b}")),
            _ if scalar.is_signed() => ("", self.decimal(value.int())),
            _ => ("", self.decimal(bits)),
        };
        let (sign, digits) = match digits.strip_prefix('-') {
            Some(digits) => ("-", digits),
            None => (if self.plus && digits != "NaN" { "+" } else { "" }, &*digits),
        };
        let start = [sign, if self.alternate { prefix } else { "" }].concat();
        if self.zero {
            return format!("{start}{digits:0>0$}", usize::from(self.width).saturating_sub(start.len()));
        }
        self.pad(&(start + digits), '>')
    }

    fn decimal(&self, value: impl Display + Debug + LowerExp + UpperExp) -> String {
        // Rust panics past this.
        let precision = self.precision.map(|digits| usize::from(digits.min(u16::MAX - 1)));
        match (self.letter, precision) {
            (Some('e'), Some(digits)) => format!("{value:.digits$e}"),
            (Some('E'), Some(digits)) => format!("{value:.digits$E}"),
            (Some('e'), None) => format!("{value:e}"),
            (Some('E'), None) => format!("{value:E}"),
            (_, Some(digits)) => format!("{value:.digits$}"),
            _ if self.debug => format!("{value:?}"),
            _ => value.to_string(),
        }
    }

    /// Shows a string.
    pub fn text(&self, text: &str) -> String {
        if self.debug { format!("{text:?}") } else { self.word(text) }
    }

    /// Shows what is cut and padded like a string, but has no quotes: a `bool`, or `()`.
    pub fn word(&self, word: &str) -> String {
        self.pad(&String::from_iter(word.chars().take(self.precision.map_or(usize::MAX, usize::from))), '<')
    }

    fn pad(&self, text: &str, usual_side: char) -> String {
        let (fill, side) = self.align.unwrap_or((' ', usual_side));
        let spare = usize::from(self.width).saturating_sub(text.chars().count());
        let before = match side {
            '<' => 0,
            '^' => spare / 2,
            _ => spare,
        };
        [&*fill.to_string().repeat(before), text, &fill.to_string().repeat(spare - before)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! agree {
        ($show:ident $values:expr, $($spec:literal)*) => {
            $(assert_eq!(Format::parse(&Format::parse($spec).unwrap().specification()), Format::parse($spec));)*
            for value in $values {
                $(assert_eq!(Format::parse($spec).unwrap().$show(value.into()), format!(concat!("{:", $spec, "}"), value), "{}", $spec);)*
            }
        };
    }

    macro_rules! general {
        ($show:ident $($values:expr),*) => {$(
            agree!($show $values, "" "?" "#?" "+" "-" "8" "<8" "é^9" "*>+8.2" "}<7" "08" "<+010.1?" ".0" ".3" "0" "#06x?" "X?");
        )*};
    }

    #[test]
    fn every_specification_means_what_it_does_in_rust() {
        let floats = [0.0, -0.0, 1.0, 0.1, -2.5, 1e-7, 1e21, f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
        let (signed, unsigned) = ([0, 7, -1, 1250, i16::MIN], [0, 255, u128::MAX]);
        general!(number floats, floats.map(f64::from), floats.map(half::bf16::from_f32), signed, unsigned, [true, false]);
        general!(text ["", "né\"\n", "a longer text"]);
        agree!(number signed, "x" "#X" "+#010x" "#o" "^#20b" "e" "+.1E" "010e");
        agree!(number unsigned, "#x" "b" ".2e");
        agree!(number floats, "e" "+E" "012.2e" "<9.0E");
        assert_eq!(["1$", "w$", ".*", "p"].map(Format::parse), [None; 4]);
    }
}
