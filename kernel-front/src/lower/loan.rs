//! Keeps closures from seeing changes that Rust's would not.
//!
//! A closure without `move` refers to its variables here. Rust's may have moved one, or kept only the reference in it,
//! and only then lets that part change while the closure lives. So a change that a closure would see is refused.

use super::Lowering;
use crate::{
    Flow,
    syntax::{Expr, Kind, Variable},
};
use std::{cell::RefCell, rc::Rc};

/// Counts the expressions that have been lowered. A closure is known by the time at which it was made.
type Time = usize;

/// What one call knows of a variable that closures refer to.
#[derive(Clone, Default)]
pub(super) struct Loan {
    history: Rc<RefCell<History>>,
    /// The closures through which this call has the variable, outermost first.
    through: Vec<Time>,
}

#[derive(Default)]
struct History {
    changes: Vec<Access>,
    uses: Vec<Access>,
}

struct Access {
    fields: Vec<&'static str>,
    time: Time,
    through: Vec<Time>,
}

impl Access {
    /// When the closures were made through which this use would see a change from outside them.
    fn exposed_to(&self, change: &Self) -> impl Iterator<Item = Time> {
        let overlap = self.fields.iter().zip(&change.fields).all(|(a, b)| a == b);
        self.through.iter().copied().filter(move |made| overlap && !change.through.contains(made))
    }
}

/// What a chain of fields starts from, and their names.
pub(super) fn unchain(mut expr: &'static Expr) -> (&'static Expr, Vec<&'static str>) {
    let mut fields = Vec::new();
    while let Kind::Field(base, name) = &expr.1 {
        fields.push(name.as_str());
        expr = base;
    }
    fields.reverse();
    (expr, fields)
}

impl Lowering {
    /// Lends a variable to the closure that is being made.
    pub(super) fn lend(&mut self, variable: Variable) -> Loan {
        let mut loan = self.frame.loans.entry(variable).or_default().clone();
        loan.through.push(self.steps);
        loan
    }

    fn access(&self, loan: &Loan, fields: &[&'static str]) -> Access {
        Access { fields: fields.to_vec(), time: self.steps, through: loan.through.clone() }
    }

    pub(super) fn note_use(&self, variable: Variable, fields: &[&'static str]) -> Flow<()> {
        let Some((loan, &first)) = self.frame.loans.get(&variable).and_then(|loan| Some((loan, loan.through.first()?)))
        else {
            return Ok(());
        };
        let (own, mut history) = (self.access(loan, fields), loan.history.borrow_mut());
        let mut since = history.changes.iter().rev().take_while(|change| change.time > first);
        if since.any(|change| own.exposed_to(change).any(|made| made < change.time)) {
            return self.refuse_change();
        }
        history.uses.push(own);
        Ok(())
    }

    pub(super) fn note_change(&self, variable: Variable, fields: &[&'static str]) -> Flow<()> {
        let Some(loan) = self.frame.loans.get(&variable) else { return Ok(()) };
        let (own, mut history) = (self.access(loan, fields), loan.history.borrow_mut());
        // An earlier use comes again in the next round of a loop that the closure outlives.
        let outermost = self.loops.first().copied().unwrap_or(Time::MAX);
        let repeats = |used: &Access, made| self.loops.iter().any(|start| (made..used.time).contains(start));
        let mut in_loops = history.uses.iter().rev().take_while(|used| used.time > outermost);
        if in_loops.any(|used| used.exposed_to(&own).any(|made| repeats(used, made))) {
            return self.refuse_change();
        }
        history.changes.push(own);
        Ok(())
    }

    fn refuse_change(&self) -> Flow<()> {
        self.refuse(
            "a closure uses this variable, which is changed after the closure was made. Write `move` before the closure",
        )
    }
}
