//! The rows of the catalogue of matrix instructions.

use super::{Element, Layout, Target};
use crate::{Scalar, Type};
use std::fmt::{self, Write};

/// One instruction: `D = A × B + C`, where A is m×k, B is k×n, and C and D are m×n.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MatrixInstruction {
    /// The mnemonic in the vendor's newest assembly, with any modifiers that pick the types.
    pub name: &'static str,
    /// The rows of A and of the sums.
    pub m: u32,
    /// The columns of B and of the sums.
    pub n: u32,
    /// The columns of A, and the rows of B.
    pub k: u32,
    /// How many separate products of that size it makes.
    pub blocks: u32,
    /// Of A, B and C.
    pub elements: [Element; 3],
    /// Of A, B and C, in the first block.
    pub layouts: [Layout; 3],
    /// Set for a *virtual* instruction, which runs this one once or more with k in another order. Each lane then holds
    /// longer runs of k, or those that an accumulator gives it.
    pub native: Option<&'static MatrixInstruction>,
}

/// An operand of a matrix instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The left factor.
    A,
    /// The right factor.
    B,
    /// The accumulator.
    C,
}

impl Role {
    /// All three, in order.
    pub const ALL: [Self; 3] = [Self::A, Self::B, Self::C];
}

impl MatrixInstruction {
    /// How an operand's first block is spread over the plane.
    pub fn layout(&self, role: Role) -> &Layout {
        &self.layouts[role as usize]
    }

    /// The layout with the blocks of B and C side by side, which is one wide product if all have the same A.
    pub fn wide_layout(&self, role: Role) -> Layout {
        let mut layout = *self.layout(role);
        // The next `n` lanes hold the next block, unless C's rows already take those lanes.
        match role {
            Role::A => {}
            Role::C if layout.tstrides[0] == self.n => layout.outer[1] *= self.blocks,
            _ => layout.thread[1] *= self.blocks,
        }
        layout
    }

    /// The block, row and column of an operand that a slot of a lane holds.
    pub fn position(&self, role: Role, lane: u32, slot: u32) -> [u32; 3] {
        let layout = self.wide_layout(role);
        let [row, column] = [0, 1].map(|axis| layout.lane_position(lane)[axis] + layout.slot_position(slot)[axis]);
        match role {
            Role::A => [lane / self.m % self.blocks, row, column],
            _ => [column / self.n, row, column % self.n],
        }
    }

    /// What the IR holds an operand's elements as.
    pub fn element(&self, role: Role) -> Scalar {
        self.elements[role as usize].scalar()
    }

    /// The number of an operand's elements in each lane.
    pub fn slots(&self, role: Role) -> u32 {
        self.wide_layout(role).slots()
    }

    /// The vector that each lane holds of an operand.
    pub fn vector(&self, role: Role) -> Type {
        Type::Vector(self.element(role), self.slots(role) as u8)
    }

    /// The instruction that the card runs for this one.
    pub fn executed(&'static self) -> &'static Self {
        self.native.unwrap_or(self)
    }

    /// The virtual instruction of `count` of these, in which each lane holds `run` neighbours along k.
    pub(super) const fn regrouped(&'static self, name: &'static str, count: u32, run: u32) -> Self {
        let [mut a, mut b, c] = self.layouts;
        let repeats = count * a.outer[1] * a.element[1] / run;
        (a.outer[1], a.element[1], b.outer[0], b.element[0]) = (repeats, run, repeats, run);
        Self { name, k: count * self.k, layouts: [a, b, c], native: Some(self), ..*self }
    }
}

impl fmt::Debug for MatrixInstruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Target {
    /// Its best instruction for these types of A, B and C.
    pub fn best_matrix_instruction(&self, elements: [Element; 3]) -> Option<&'static MatrixInstruction> {
        self.matrix_instructions.iter().copied().find(|instruction| instruction.elements == elements)
    }

    /// Its instruction with this name.
    pub fn matrix_instruction(&self, name: &str) -> Option<&'static MatrixInstruction> {
        self.matrix_instructions.iter().copied().find(|instruction| instruction.name == name)
    }

    /// Its virtual instructions that are made of a native one.
    pub fn virtual_instructions(&self, native: &MatrixInstruction) -> impl Iterator<Item = &'static MatrixInstruction> {
        self.matrix_instructions.iter().copied().filter(move |instruction| instruction.native == Some(native))
    }

    /// Its matrix instructions as text, with a line for each set of types.
    pub fn matrix_summary(&self) -> String {
        let mut lines: Vec<([Element; 3], String)> = Vec::new();
        for &&MatrixInstruction { m, n, k, blocks, elements: elements @ [a, b, c], native, .. } in
            self.matrix_instructions
        {
            let at = lines.iter().position(|line| line.0 == elements).unwrap_or(lines.len());
            match lines.get_mut(at) {
                Some((_, line)) => line.push(','),
                None => lines.push((elements, format!("\n  {a} × {b} + {c}:"))),
            }
            let kind = match native {
                Some(_) => " (virtual)".into(),
                None if blocks > 1 => format!(" ({blocks} blocks)"),
                None => String::new(),
            };
            let _ = write!(lines[at].1, " {m}×{n}×{k}{kind}");
        }
        if lines.is_empty() { " none".into() } else { lines.into_iter().map(|line| line.1).collect() }
    }
}

/// A row of a vendor's catalogue, after a bit for each generation that has it.
pub(super) type Row = (u32, MatrixInstruction);

/// The rows of one generation.
pub(super) struct Selection {
    rows: [&'static MatrixInstruction; 96],
    len: usize,
}

impl Selection {
    pub const fn new(table: &'static [Row], generation: u32) -> Self {
        let (mut selection, mut at) = (Self { rows: [&table[0].1; _], len: 0 }, 0);
        while at < table.len() {
            if table[at].0 & generation != 0 {
                selection.rows[selection.len] = &table[at].1;
                selection.len += 1;
            }
            at += 1;
        }
        selection
    }

    pub const fn rows(&self) -> &[&'static MatrixInstruction] {
        self.rows.split_at(self.len).0
    }
}
