//! The text of loops and maps.

use super::maps::{Index, MOST_LOOPS, Term};
use crate::{Error, Result};
use std::ops::Range;

const MOST_BYTES: usize = 1024;

/// Text of the caller's, at which errors can point.
pub(super) struct Text {
    operation: &'static str,
    pub characters: Vec<char>,
}

impl Text {
    pub fn new(operation: &'static str, text: &str) -> Result<Self> {
        if text.len() > MOST_BYTES {
            let problem = format!("the text has {} bytes, but the limit is {MOST_BYTES}", text.len());
            return Err(Error::Argument { operation, problem });
        }
        Ok(Self { operation, characters: text.chars().collect() })
    }

    pub fn refuse<T>(&self, columns: Range<usize>, problem: impl Into<String>) -> Result<T> {
        // A tab or a line's end would move the mark away from its place.
        let text = self.characters.iter().map(|&character| if character.is_control() { ' ' } else { character });
        Err(Error::Index { operation: self.operation, problem: problem.into(), text: text.collect(), columns })
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub(super) fn loops(names: &[&str]) -> Result<Vec<String>> {
    let (text, mut start, mut loops) = (Text::new("maps", &names.join(","))?, 0, Vec::new());
    for name in names {
        let columns = start..start + name.chars().count().max(1);
        start += name.chars().count() + 1;
        let name = name.trim().to_owned();
        if !name.chars().all(is_word) || name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
            return text.refuse(columns, "a loop's name is ASCII letters, digits and `_`, and starts with no digit");
        }
        if loops.contains(&name) {
            return text.refuse(columns, format!("two loops are called `{name}`"));
        }
        loops.push(name);
    }
    Ok(loops)
}

pub(super) fn map(text: &Text, loops: &[String]) -> Result<Vec<Index>> {
    let (mut parser, mut indices) = (Parser { text, loops, at: 0 }, Vec::new());
    while parser.peek().is_some() {
        if !indices.is_empty() && !parser.take(',') {
            return text.refuse(parser.at..parser.at + 1, "expected `,`, `+`, `-` or `*`");
        }
        let start = parser.at;
        indices.push(parser.index()?);
        if indices.len() > MOST_LOOPS {
            return text.refuse(start..parser.at, format!("a tensor has at most {MOST_LOOPS} axes"));
        }
    }
    Ok(indices)
}

struct Parser<'a> {
    text: &'a Text,
    loops: &'a [String],
    at: usize,
}

impl Parser<'_> {
    fn peek(&mut self) -> Option<char> {
        self.at += self.text.characters[self.at..].iter().take_while(|character| character.is_whitespace()).count();
        self.text.characters.get(self.at).copied()
    }

    fn take(&mut self, wanted: char) -> bool {
        let is_next = self.peek() == Some(wanted);
        self.at += usize::from(is_next);
        is_next
    }

    fn too_large<T>(&self, start: usize) -> Result<T> {
        self.text.refuse(start..self.at, format!("a factor or constant is at most {} in size", i32::MAX))
    }

    fn index(&mut self) -> Result<Index> {
        let (mut index, mut sign) = (Index::default(), if self.take('-') { -1 } else { 1 });
        loop {
            let start = self.at;
            let (position, factor) = self.product()?;
            let total = match position {
                None => &mut index.constant,
                Some(position) => {
                    let place = index.terms.iter().position(|term| term.position == position).unwrap_or_else(|| {
                        index.terms.push(Term { position, factor: 0 });
                        index.terms.len() - 1
                    });
                    &mut index.terms[place].factor
                }
            };
            match total.checked_add(sign * factor) {
                Some(sum) if sum != i32::MIN => *total = sum,
                _ => return self.too_large(start),
            }
            sign = match self.peek() {
                Some('+') => 1,
                Some('-') => -1,
                _ => break,
            };
            self.at += 1;
        }
        index.terms.retain(|term| term.factor != 0);
        Ok(index)
    }

    /// Numbers and at most one loop, with `*` between them.
    fn product(&mut self) -> Result<(Option<usize>, i32)> {
        let (mut position, mut factor) = (None, 1_i32);
        loop {
            self.peek();
            let start = self.at;
            let word: String = self.text.characters[start..].iter().take_while(|&&next| is_word(next)).collect();
            self.at += word.len();
            if word.is_empty() {
                return self.text.refuse(start..start + 1, "expected a loop or a whole number");
            } else if word.bytes().all(|byte| byte.is_ascii_digit()) {
                let Some(product) = word.parse().ok().and_then(|number| factor.checked_mul(number)) else {
                    return self.too_large(start);
                };
                factor = product;
            } else if let Some(named) = self.loops.iter().position(|name| *name == word) {
                if position.replace(named).is_some() {
                    return self.text.refuse(start..self.at, "a loop can be multiplied only by a number");
                }
            } else {
                let problem = format!("`{word}` is none of the loops `{}`", self.loops.join(","));
                return self.text.refuse(start..self.at, problem);
            }
            if !self.take('*') {
                return Ok((position, factor));
            }
        }
    }
}
