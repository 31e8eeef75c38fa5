//! `debug_print!`, whose format is C's.

use super::{Error, Importer, Op, Parts, Result, types::Element};
use biplane::Channel;
use biplane_ir::{Format, Say};
use cubecl_core::ir::dialect::general::PrintfOp;

impl Importer<'_> {
    pub(super) fn print(&mut self, op: &Op) -> Result<Parts> {
        let text = op.typed::<PrintfOp>(self.ctx)?.format_string(self.ctx).as_str().to_owned();
        let (mut rest, mut message, mut position) = (&*text, Vec::new(), 0);
        while let Some((before, after)) = rest.split_once('%') {
            message.push(Say::Text(before));
            if let Some(after) = after.strip_prefix('%') {
                message.push(Say::Text("%"));
                rest = after;
                continue;
            }
            let (format, after) =
                conversion(after).ok_or_else(|| Error::Uncovered(format!("format `{}`", text.escape_debug())))?;
            let (element, _) = self.numbers(op, op.operands.get(position).copied())?;
            let shown = if element.is_narrow_float() { Element::F32 } else { element };
            for (lane, number) in
                self.cast_each([element, shown], &self.operand(op, position)?)?.into_iter().enumerate()
            {
                message.extend((lane > 0).then_some(Say::Text(", ")));
                message.push(Say::Formatted(number, format));
            }
            (rest, position) = (after, position + 1);
        }
        message.push(Say::Text(rest));
        self.b.print(Channel::Stdout, &message);
        Ok(Parts::new())
    }
}

/// The format that follows a `%`, and the text after it. A number is shown as what it is, whatever the letter says.
fn conversion(text: &str) -> Option<(Format, &str)> {
    let end = text.find(|letter: char| letter.is_alphabetic() && !"hlz".contains(letter))?;
    let options = text[..end].trim_end_matches(['h', 'l', 'z']);
    let size = options.trim_start_matches(['-', '+', '#', '0']);
    let has = |flag| options[..options.len() - size.len()].contains(flag);
    let flags: String =
        [('-', '<'), ('+', '+'), ('#', '#'), ('0', '0')].iter().filter(|flag| has(flag.0)).map(|flag| flag.1).collect();
    let precision = if size.contains('.') { "" } else { ".6" };
    let ending = match text.get(end..=end)? {
        "d" | "i" | "u" | "g" => String::new(),
        "f" | "F" => precision.into(),
        letter @ ("e" | "E") => format!("{precision}{letter}"),
        letter @ ("x" | "X" | "o") => letter.into(),
        _ => return None,
    };
    Some((Format::parse(&format!("{flags}{size}{ending}"))?, &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use biplane_ir::Constant;

    #[test]
    fn conversions_show_what_c_shows() {
        let cases: [(&str, Constant, &str); 6] = [
            ("f!", 1.5_f32.into(), "1.500000!"),
            ("8.2f", (-1.256_f64).into(), "   -1.26"),
            ("-4d|", 7_i32.into(), "7   |"),
            ("+04d", 7_i32.into(), "+007"),
            ("#x", 255_u32.into(), "0xff"),
            ("llu items", u64::MAX.into(), "18446744073709551615 items"),
        ];
        for (text, number, shown) in cases {
            let (format, rest) = conversion(text).unwrap();
            assert_eq!(format.number(number) + rest, shown);
        }
        for text in ["", "s", "*d", "5", "é"] {
            assert!(conversion(text).is_none(), "{text}");
        }
    }
}
