//! All that a schedule depends on: the loops, what is known of the tensors, and the card.

use super::{
    Operation, Schedule,
    nest::{Nest, Role},
    view::Layout,
};
use crate::{
    Result,
    fallback::Choice,
    tiled::{At, Factor, Operand, Output, Task},
    tune::{Key, size_class},
};
use biplane::{
    FnArg, Properties,
    mma::{Element, catalogue},
};
use std::sync::OnceLock;

/// An operation's tensors with their closures. With one operand, the right one repeats the left.
pub(super) struct Tensors<'a, A, B, O, L, R, C> {
    pub left: Operand<'a, A, L>,
    pub right: Operand<'a, B, R>,
    pub output: Output<'a, O, C>,
}

impl<A: Copy, B: Copy, O: Element, L: Copy, R: Copy, C: Copy> Tensors<'_, A, B, O, L, R, C> {
    pub fn reborrow(&mut self) -> Tensors<'_, A, B, O, L, R, C> {
        let Output { data, function, is_plain } = &mut self.output;
        let output = Output { data: data.slice_mut(..), function: *function, is_plain: *is_plain };
        Tensors { left: self.left, right: self.right, output }
    }
}

/// The tensors without their memory or their closures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Facts {
    pub layouts: [Layout; 3],
    pub element_bytes: [usize; 3],
    /// What the operands' elements are multiplied as, and added up in.
    pub kinds: [Option<catalogue::Element>; 3],
    pub is_plain: [bool; 3],
    pub is_aligned: [bool; 3],
}

impl Facts {
    pub fn new<A: Element, B: Element, F: Factor, G: Factor, O: Element>(
        layouts: [Layout; 3],
        tensors: &Tensors<'_, A, B, O, impl FnArg<fn(A, At) -> F>, impl FnArg<fn(B, At) -> G>, impl Sized>,
    ) -> Self {
        let Tensors { left, right, output } = tensors;
        Self {
            layouts,
            element_bytes: [size_of::<A>(), size_of::<B>(), size_of::<O>()],
            kinds: [F::kind(), G::kind(), F::Sum::kind()],
            is_plain: [left.is_plain(), right.is_plain(), output.is_plain()],
            is_aligned: [left.data.is_aligned(), right.data.is_aligned(), output.data.slice(..).is_aligned()],
        }
    }

    pub fn sum_bytes(&self) -> usize {
        self.kinds[2].map_or(4, |kind| kind.bytes() as usize)
    }
}

pub(super) struct Job {
    pub operation: Operation,
    pub facts: Facts,
    /// [Simplified](Nest::simplified).
    pub nest: Nest,
    /// For the tiled schedules, or why they cannot take it.
    pub task: Result<Task, String>,
    pub properties: Properties,
    /// The candidate that a bundle had, if any, when it lacked the chosen one.
    pub fallback: OnceLock<Option<Schedule>>,
}

impl Job {
    pub fn new(
        operation: &Operation,
        facts: &Facts,
        properties: &Properties,
        make_task: &dyn Fn(&crate::tiled::Problem) -> Result<Task>,
    ) -> Result<Self> {
        let nest = Nest::new(operation, &facts.layouts, Choice::Best)?;
        let [_, m, n, _] = nest.sizes();
        let task = match nest.problem(operation.0.tf32) {
            None => Err("it takes only sums of products, with no constants or negative factors".into()),
            Some(_) if m.min(n) < 2 => Err("m and n must both be at least 2".into()),
            Some(problem) => make_task(&problem).map_err(|error| error.to_string()),
        };
        Ok(Self {
            operation: operation.clone(),
            facts: *facts,
            nest: nest.simplified(),
            task,
            properties: properties.clone(),
            fallback: OnceLock::new(),
        })
    }

    /// The threads that the card holds at once.
    pub fn resident_threads(&self) -> usize {
        self.properties.processors as usize * self.properties.threads_per_processor as usize
    }

    /// What its winner is stored under. Shipped results are found by this text, so it must not change.
    pub fn key(&self) -> Key {
        let Self { operation, facts, nest, .. } = self;
        let slots: &[usize] = if nest.has_two_operands { &[0, 1, 2] } else { &[0, 2] };
        let types = slots.iter().map(|&slot| {
            let (kind, bytes) =
                (facts.kinds[slot].map_or(String::new(), |kind| kind.to_string()), facts.element_bytes[slot]);
            format!("{kind}{} in {bytes}", if facts.is_plain[slot] { "" } else { " fused" })
        });
        let (types, tf32) = (types.collect::<Vec<_>>().join(", "), if operation.0.tf32 { ", tf32" } else { "" });
        // A letter for each tensor: it lacks the loop, is contiguous along it, steps by multiples of 16 bytes, or not.
        let loops = nest.loops.iter().map(|each| {
            let letters = slots.iter().map(|&slot| match each.strides[slot] {
                0 => '-',
                1 => 'c',
                stride if stride.wrapping_mul(facts.element_bytes[slot] as isize) % 16 == 0 => 'a',
                _ => 'u',
            });
            let role = match each.role {
                Role::Batch => 'b',
                Role::Row => 'm',
                Role::Column => 'n',
                Role::Reduced => 'k',
            };
            format!(
                "{role}{}{}{}",
                size_class(each.extent),
                letters.collect::<String>(),
                if each.is_padded() { "p" } else { "" }
            )
        });
        let starts: String = slots.iter().map(|&slot| if facts.is_aligned[slot] { 'a' } else { 'u' }).collect();
        let class = loops.chain([starts]).collect::<Vec<_>>().join(" ");
        Key::new(format!("{operation}; {}; {types}{tf32}", operation.body()), class)
    }
}
