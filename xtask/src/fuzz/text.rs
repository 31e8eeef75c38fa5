//! A program's text, in which each part that could be simpler is marked with what could replace it.

use std::{collections::HashSet, ops::Range};

const OPEN: char = '\u{1}';
const MIDDLE: char = '\u{2}';
const CLOSE: char = '\u{3}';

/// Marks `text`. Parts with the same `simplest` form have the same type, and a statement's is empty.
pub fn mark(simplest: &str, text: &str) -> String {
    if simplest == text { text.into() } else { format!("{OPEN}{simplest}{MIDDLE}{text}{CLOSE}") }
}

/// A marked part.
struct Part<'a> {
    range: Range<usize>,
    simplest: &'a str,
}

/// Outer parts come first.
fn parts(text: &str) -> Vec<Part<'_>> {
    let (mut parts, mut open) = (Vec::new(), Vec::new());
    for (at, marker) in text.match_indices([OPEN, CLOSE]) {
        if marker.starts_with(OPEN) {
            open.push(parts.len());
            parts.push(Part { range: at..at, simplest: text[at + 1..].split(MIDDLE).next().unwrap_or_default() });
        } else if let Some(part) = open.pop() {
            parts[part].range.end = at + 1;
        }
    }
    parts
}

/// The Rust without the marks.
pub fn plain(text: &str) -> String {
    text.split(OPEN).map(|piece| piece.split_once(MIDDLE).map_or(piece, |(_, rest)| rest).replace(CLOSE, "")).collect()
}

/// Rust, indented for people.
pub fn indented(text: &str) -> String {
    let mut depth = 0_usize;
    let line = |line: &str| {
        let indent = "    ".repeat(depth.saturating_sub(line.starts_with('}').into()));
        depth = (depth + line.matches('{').count()).saturating_sub(line.matches('}').count());
        format!("{indent}{line}\n")
    };
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(line).collect()
}

/// Generated names are one of a few letters and a number. Each is declared where it first appears.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |word: &&str| word.strip_prefix(['v', 'l', 'h', 'S', 'T', 'K']).is_some_and(|n| n.parse::<u32>().is_ok());
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_name)
}

/// Replaces a part of a text.
#[derive(Clone)]
pub struct Edit {
    range: Range<usize>,
    with: String,
}

/// Each way to simplify one part, or to put one of its own parts in its place, that leaves no name undeclared.
/// Those that save the most come first.
pub fn edits(text: &str) -> Vec<Edit> {
    let (parts, mut edits) = (parts(text), Vec::new());
    for (position, part) in parts.iter().enumerate() {
        let inside = parts[position + 1..].iter().take_while(|inner| inner.range.end < part.range.end);
        let alike = inside.filter(|inner| inner.simplest == part.simplest).take(3);
        let known: HashSet<_> = names(&text[..part.range.start]).collect();
        for kept in std::iter::once(part.range.start..part.range.start).chain(alike.map(|inner| inner.range.clone())) {
            let declared = |range: Range<usize>| names(&text[range]).filter(|name| !known.contains(name));
            let uses = |range: Range<usize>, name| names(&text[range]).any(|own| own == name);
            let after = part.range.end..text.len();
            if !declared(part.range.start..kept.start).any(|name| uses(kept.clone(), name))
                && !declared(part.range.clone()).any(|name| uses(after.clone(), name))
            {
                let with = if kept.is_empty() { part.simplest } else { &text[kept] };
                edits.push(Edit { range: part.range.clone(), with: with.into() });
            }
        }
    }
    edits.sort_by_key(|edit| edit.with.len() as isize - edit.range.len() as isize);
    edits
}

/// Makes each edit that overlaps none before it.
pub fn apply(text: &str, edits: &[Edit]) -> String {
    let mut apart: Vec<&Edit> = Vec::new();
    for edit in edits {
        if apart.iter().all(|other| other.range.end <= edit.range.start || edit.range.end <= other.range.start) {
            apart.push(edit);
        }
    }
    apart.sort_by_key(|edit| edit.range.start);
    let mut text = text.to_owned();
    apart.iter().rev().for_each(|edit| text.replace_range(edit.range.clone(), &edit.with));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_stays_while_it_is_used() {
        let sum = mark("1", &format!("({} + 2)", mark("1", "v0")));
        let text = mark("", &format!("let v0 = {};", mark("1", "7"))) + &sum;
        let mut simpler: Vec<_> = edits(&text).into_iter().map(|edit| plain(&apply(&text, &[edit]))).collect();
        simpler.sort();
        assert_eq!(simpler, ["let v0 = 1;(v0 + 2)", "let v0 = 7;(1 + 2)", "let v0 = 7;1", "let v0 = 7;v0"]);
        assert_eq!(plain(&apply(&text, &edits(&text))), "let v0 = 1;1");
    }
}
