//! Indexing maps: which element of each tensor each point of a nest of loops touches.

use super::parse::{self, Text};
use crate::{Error, Result};
use std::{fmt, ops::Range};

/// The most loops of an operation, and the most axes of one of its tensors.
pub const MOST_LOOPS: usize = 16;

/// A multiple of one loop's counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// The loop's position among [`Maps::loops`].
    pub position: usize,
    /// Never zero.
    pub factor: i32,
}

/// The index along one axis of a tensor, such as `k` or `h*2+r`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    /// Each names another loop.
    pub terms: Vec<Term>,
    /// What is added to them.
    pub constant: i32,
}

impl Index {
    pub(super) fn of_loop(position: usize) -> Self {
        Self { terms: vec![Term { position, factor: 1 }], constant: 0 }
    }

    /// The loop's position, if the index is just one loop's counter.
    pub fn as_loop(&self) -> Option<usize> {
        match self.terms[..] {
            [Term { position, factor: 1 }] if self.constant == 0 => Some(position),
            _ => None,
        }
    }

    /// Whether it depends on a loop.
    pub fn uses(&self, position: usize) -> bool {
        self.terms.iter().any(|term| term.position == position)
    }
}

/// Named loops, and a map from them to the indices of each of one or two operands and of the result.
///
/// The loops that the result lacks are reduced.
///
/// ```
/// use biplane_ops::contraction::Maps;
///
/// let maps = Maps::parse(&["w", "r"], &["w*2+r", "r", "w"])?;
/// assert_eq!(maps.to_string(), "w,r: (w*2+r), (r) -> (w)");
/// assert_eq!(maps.convolution().unwrap().strides, [2]);
/// # Ok::<(), biplane_ops::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Maps {
    pub(super) loops: Vec<String>,
    /// Those of the operands, and then the result's.
    pub(super) tensors: Vec<Vec<Index>>,
}

impl Maps {
    /// From the loops' names and the maps, of which the last is the result's.
    ///
    /// A map is indices with commas between them. An index is a sum or difference of loops, of loops times whole
    /// numbers, and of whole numbers.
    pub fn parse(loops: &[impl AsRef<str>], maps: &[impl AsRef<str>]) -> Result<Self> {
        let refuse = |problem| Err(Error::Argument { operation: "maps", problem });
        if loops.len() > MOST_LOOPS {
            return refuse(format!("there are {} loops, but the limit is {MOST_LOOPS}", loops.len()));
        }
        if !(2..=3).contains(&maps.len()) {
            return refuse(format!("expected the maps of one or two operands and of a result, but got {}", maps.len()));
        }
        let loops = parse::loops(&loops.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let tensors = maps.iter().map(|map| parse::map(&Text::new("maps", map.as_ref())?, &loops));
        Ok(Self { tensors: tensors.collect::<Result<_>>()?, loops })
    }

    /// From a string such as `bmk,bkn->bmn`. The loops are the result's letters in its order, and then the others.
    ///
    /// With no `->`, the result has the letters that appear once, in alphabetical order and with capitals first. A
    /// letter that an operand repeats takes its diagonal. `...` and a third operand are not taken.
    pub fn einsum(text: &str) -> Result<Self> {
        super::einsum::parse(&Text::new("einsum", text)?)
    }

    /// The loops' names.
    pub fn loops(&self) -> &[String] {
        &self.loops
    }

    /// The indices of each operand.
    pub fn operands(&self) -> &[Vec<Index>] {
        &self.tensors[..self.tensors.len() - 1]
    }

    /// The indices of the result.
    pub fn result(&self) -> &[Index] {
        &self.tensors[self.tensors.len() - 1]
    }

    /// The maps as [`parse`](Self::parse) takes them.
    pub fn texts(&self) -> Vec<String> {
        let text = |map: &Vec<Index>| map.iter().map(|index| self.text(index)).collect::<Vec<_>>().join(",");
        self.tensors.iter().map(text).collect()
    }

    pub(super) fn text(&self, index: &Index) -> String {
        let terms = index.terms.iter().map(|term| {
            let (sign, name) = (if term.factor < 0 { '-' } else { '+' }, &self.loops[term.position]);
            match term.factor.unsigned_abs() {
                1 => format!("{sign}{name}"),
                factor => format!("{sign}{name}*{factor}"),
            }
        });
        let constant = (index.constant != 0 || index.terms.is_empty()).then(|| format!("{:+}", index.constant));
        terms.chain(constant).collect::<String>().trim_start_matches('+').into()
    }

    /// What messages call a tensor.
    pub(super) fn tensor_name(&self, tensor: usize) -> &'static str {
        match (tensor, self.operands().len()) {
            (0, 1) => "the operand",
            (0, _) => "the first operand",
            (1, 2) => "the second operand",
            _ => "the result",
        }
    }

    /// An error that points at some of a tensor's indices.
    pub(super) fn blame(&self, operation: &'static str, tensor: usize, axes: Range<usize>, problem: String) -> Error {
        let (text, maps) = self.written();
        let width = |indices: &[Index]| indices.iter().map(|index| self.text(index).len() + 1).sum::<usize>();
        let [start, end] = [axes.start, axes.end].map(|axis| maps[tensor] + width(&self.tensors[tensor][..axis]));
        Error::Index { operation, problem, text, columns: start..(end - 1).max(start + 1) }
    }

    /// The whole as one line, and the column at which each map starts.
    fn written(&self) -> (String, Vec<usize>) {
        let (mut line, mut starts) = (self.loops.join(",") + ":", Vec::new());
        for (tensor, map) in self.texts().into_iter().enumerate() {
            line += match tensor {
                0 => " (",
                _ if tensor == self.operands().len() => " -> (",
                _ => ", (",
            };
            starts.push(line.len());
            line = line + &map + ")";
        }
        (line, starts)
    }
}

impl fmt::Display for Maps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written().0)
    }
}
