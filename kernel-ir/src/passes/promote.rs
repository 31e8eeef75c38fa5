//! Turns local memory into SSA values, where every access is at a constant offset.

use super::rewrite::Rewriter;
use crate::{Inst, Kernel, Label, Op, Pure, Type, Value, Values};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Gives the kernel, and whether anything was promoted.
pub(super) fn promote(kernel: Kernel) -> (Kernel, bool) {
    crate::span!(TRACE, "promote");
    let mut survey = Survey::default();
    survey.region(&kernel, &kernel.body);
    survey.reject_overlaps();
    if survey.locals.iter().all(|local| local.stays) {
        return (kernel, false);
    }
    let (mut rewriter, body) = Rewriter::start(kernel, ());
    let mut renamer = Renamer { current: vec![None; survey.cells.len()], carried: FxHashMap::default(), survey };
    rewriter.each(&body, &mut |rewriter, inst| renamer.inst(rewriter, inst));
    (rewriter.b.finish(), true)
}

/// An index into [`Survey::cells`].
type CellId = usize;

/// The part of a local that accesses at one offset touch.
struct Cell {
    local: usize,
    ty: Type,
    /// No load comes after this position, in program order or by a loop's next round.
    last_read: usize,
}

struct Local {
    position: usize,
    /// How many loops enclose it.
    loop_depth: usize,
    cells: BTreeMap<u64, CellId>,
    stays: bool,
}

/// The cells that a construct writes, of those that outlive it.
struct Writes {
    cells: Vec<CellId>,
    end: usize,
}

#[derive(Default)]
struct Survey {
    locals: Vec<Local>,
    cells: Vec<Cell>,
    /// The local and offset of each pointer that has constant ones.
    places: FxHashMap<Value, (usize, u64)>,
    writes: FxHashMap<Label, Writes>,
    position: usize,
    /// For each enclosing loop, the cells from outside it that it reads.
    loop_reads: Vec<Vec<CellId>>,
}

impl Survey {
    /// Gives the cells that the region writes.
    fn region(&mut self, kernel: &Kernel, region: &[Inst]) -> Vec<CellId> {
        let mut written = Vec::new();
        for inst in region {
            self.position += 1;
            let place = inst.args.first().and_then(|pointer| self.places.get(pointer)).copied();
            let mut other_uses = &inst.args[usize::from(place.is_some())..];
            match (&inst.op, place) {
                (Op::Local { .. }, _) => {
                    self.places.insert(inst.results[0], (self.locals.len(), 0));
                    let loop_depth = self.loop_reads.len();
                    self.locals.push(Local {
                        position: self.position,
                        loop_depth,
                        cells: BTreeMap::new(),
                        stays: false,
                    });
                }
                (&Op::Pure(Pure::Offset { stride }, _), Some((local, start)))
                    if let Some(index) = kernel.constant(inst.args[1]) =>
                {
                    self.places.insert(
                        inst.results[0],
                        (local, start.wrapping_add((index.int() as u64).wrapping_mul(stride))),
                    );
                }
                (Op::Load { .. }, Some(place)) => {
                    let cell = self.cell(place, kernel.ty(inst.results[0]));
                    self.cells[cell].last_read = self.position;
                    self.loop_reads
                        .get_mut(self.locals[place.0].loop_depth)
                        .into_iter()
                        .for_each(|reads| reads.push(cell));
                }
                (Op::Store { .. }, Some(place)) => written.push(self.cell(place, kernel.ty(inst.args[1]))),
                _ => other_uses = &inst.args,
            }
            for (local, _) in other_uses.iter().filter_map(|arg| self.places.get(arg)) {
                self.locals[*local].stays = true;
            }
            if let Some(label) = inst.op.label() {
                written.extend(self.construct(kernel, inst, label));
            }
        }
        written
    }

    fn construct(&mut self, kernel: &Kernel, inst: &Inst, label: Label) -> Vec<CellId> {
        let (start, is_loop) = (self.position, matches!(inst.op, Op::Loop { .. }));
        self.loop_reads.extend(is_loop.then(Vec::new));
        let mut cells: Vec<_> = inst.op.regions().flat_map(|region| self.region(kernel, region)).collect();
        for cell in self.loop_reads.pop_if(|_| is_loop).unwrap_or_default() {
            self.cells[cell].last_read = self.position;
        }
        cells.retain(|&cell| self.locals[self.cells[cell].local].position < start);
        cells.sort_unstable();
        cells.dedup();
        self.writes.insert(label, Writes { cells: cells.clone(), end: self.position });
        cells
    }

    fn cell(&mut self, (local, offset): (usize, u64), ty: Type) -> CellId {
        let cell = *self.locals[local].cells.entry(offset).or_insert_with(|| {
            self.cells.push(Cell { local, ty, last_read: 0 });
            self.cells.len() - 1
        });
        self.locals[local].stays |= self.cells[cell].ty != ty;
        cell
    }

    fn reject_overlaps(&mut self) {
        for local in &mut self.locals {
            let mut neighbours = local.cells.iter().zip(local.cells.keys().skip(1));
            local.stays |= neighbours.any(|((start, &cell), next)| next - start < self.cells[cell].ty.bytes().into());
        }
    }

    fn promoted(&self, pointer: Option<&Value>) -> Option<(&Local, u64)> {
        let &(local, offset) = self.places.get(pointer?)?;
        Some((&self.locals[local], offset)).filter(|(local, _)| !local.stays)
    }
}

struct Renamer {
    survey: Survey,
    /// By cell; `None` until it is written.
    current: Vec<Option<Value>>,
    /// The cells that breaks to a label pass, and those that continues pass.
    carried: FxHashMap<Label, [Vec<CellId>; 2]>,
}

impl Renamer {
    fn inst(&mut self, rewriter: &mut Rewriter, inst: &Inst) {
        if let Some(label) = inst.op.label() {
            return self.construct(rewriter, inst, label);
        }
        if let Some(carried) = inst.op.jump_target().and_then(|label| self.carried.get(&label)) {
            let mut args = rewriter.args(inst);
            args.extend(self.read(rewriter, &carried[usize::from(matches!(inst.op, Op::Continue(_)))]));
            rewriter.b.emit(inst.op.clone(), &args, &[]);
            return;
        }
        match (&inst.op, self.survey.promoted(inst.args.first())) {
            (Op::Load { .. }, Some((local, offset))) => {
                let value = self.read(rewriter, &[local.cells[&offset]]);
                rewriter.replace(&inst.results, &value);
            }
            (Op::Store { .. }, Some((local, offset))) => {
                self.current[local.cells[&offset]] = Some(rewriter.get(inst.args[1]))
            }
            _ if self.survey.promoted(inst.results.first()).is_some() => {}
            _ => rewriter.put(inst, inst.op.clone()),
        }
    }

    fn read(&self, rewriter: &mut Rewriter, cells: &[CellId]) -> Values {
        cells
            .iter()
            .map(|&cell| self.current[cell].unwrap_or_else(|| rewriter.b.filler(self.survey.cells[cell].ty)))
            .collect()
    }

    /// Gives the cells new values.
    fn renew(&mut self, rewriter: &mut Rewriter, cells: &[CellId]) -> Values {
        cells.iter().map(|&cell| *self.current[cell].insert(rewriter.b.fresh(self.survey.cells[cell].ty))).collect()
    }

    fn construct(&mut self, rewriter: &mut Rewriter, inst: &Inst, label: Label) {
        let Survey { locals, cells, writes, .. } = &self.survey;
        let writes = &writes[&label];
        let written: Vec<_> = writes.cells.iter().copied().filter(|&cell| !locals[cells[cell].local].stays).collect();
        // A loop's last position is its terminator, so what an enclosing loop reads again lies past `end`.
        let outgoing: Vec<_> = written.iter().copied().filter(|&cell| cells[cell].last_read > writes.end).collect();
        let repeated = if matches!(inst.op, Op::Loop { .. }) { written.clone() } else { Vec::new() };
        self.carried.insert(label, [outgoing.clone(), repeated.clone()]);

        let mut args = rewriter.args(inst);
        args.extend(self.read(rewriter, &repeated));
        let before: Vec<_> = written.iter().map(|&cell| (cell, self.current[cell])).collect();
        let new_params = self.renew(rewriter, &repeated);
        let mut op = inst.op.map_regions(|position, region| {
            let region = rewriter.inside(inst, position, |rewriter| {
                rewriter.each(region, &mut |rewriter, inner| self.inst(rewriter, inner))
            });
            before.iter().for_each(|&(cell, value)| self.current[cell] = value);
            region
        });
        if let Op::Loop { params, .. } = &mut op {
            params.extend(new_params);
        }
        let results = inst.results.iter().copied().chain(self.renew(rewriter, &outgoing)).collect();
        rewriter.b.push(Inst { op, args, results, loc: inst.loc });
    }
}
