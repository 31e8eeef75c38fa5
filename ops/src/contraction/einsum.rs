//! Einsum strings, as maps.

use super::{
    maps::{Index, MOST_LOOPS, Maps},
    parse::Text,
};
use crate::Result;

/// A tensor's letters, each with its column.
type Letters = Vec<(usize, char)>;

pub(super) fn parse(text: &Text) -> Result<Maps> {
    let (operands, result) = split(text)?;
    let all = operands.concat();
    let count = |letters: &[(usize, char)], wanted| letters.iter().filter(|&&(_, letter)| letter == wanted).count();
    let result = result.unwrap_or_else(|| {
        let mut single: Letters = all.iter().copied().filter(|&(_, letter)| count(&all, letter) == 1).collect();
        single.sort_by_key(|&(_, letter)| letter);
        single
    });
    for (axis, &(at, letter)) in result.iter().enumerate() {
        if count(&all, letter) == 0 {
            return text.refuse(at..at + 1, format!("the result has `{letter}`, but no operand does"));
        }
        if count(&result[..axis], letter) > 0 {
            return text.refuse(at..at + 1, format!("the result has `{letter}` twice"));
        }
    }
    let mut loops = Vec::new();
    for &(at, letter) in result.iter().chain(&all) {
        if !loops.contains(&letter) {
            loops.push(letter);
        }
        if loops.len() > MOST_LOOPS {
            return text.refuse(at..at + 1, format!("a string has at most {MOST_LOOPS} different letters"));
        }
    }
    let index = |&(_, letter): &(usize, char)| loops.iter().position(|&name| name == letter).map(Index::of_loop);
    let tensors = operands.iter().chain([&result]).map(|letters| letters.iter().filter_map(index).collect()).collect();
    Ok(Maps { loops: loops.iter().map(char::to_string).collect(), tensors })
}

/// The letters of the operands, and those after the arrow if there is one.
fn split(text: &Text) -> Result<(Vec<Letters>, Option<Letters>)> {
    let (mut operands, mut letters, mut has_arrow) = (Vec::new(), Letters::new(), false);
    let mut characters = text.characters.iter().copied().enumerate().peekable();
    while let Some((at, character)) = characters.next() {
        let refuse = |problem: &str| text.refuse(at..at + 1, problem);
        match character {
            'a'..='z' | 'A'..='Z' if letters.len() < MOST_LOOPS => letters.push((at, character)),
            'a'..='z' | 'A'..='Z' => return refuse(&format!("a tensor has at most {MOST_LOOPS} axes")),
            ',' | '-' if has_arrow => return refuse("there is only one result"),
            ',' if operands.is_empty() => operands.push(std::mem::take(&mut letters)),
            ',' => return refuse("a third operand is not taken: contract two at a time"),
            '-' if characters.next_if(|&(_, next)| next == '>').is_some() => {
                operands.push(std::mem::take(&mut letters));
                has_arrow = true;
            }
            '.' => return refuse("`...` is not taken: give each axis a letter"),
            _ if character.is_whitespace() => {}
            _ => return refuse(&format!("expected an ASCII letter, `,` or `->`, but found {character:?}")),
        }
    }
    if has_arrow {
        return Ok((operands, Some(letters)));
    }
    operands.push(letters);
    Ok((operands, None))
}
