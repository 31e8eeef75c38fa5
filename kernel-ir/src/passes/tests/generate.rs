//! Random kernels that lean on what the passes reason about: index arithmetic, guards, loops, exits and plane
//! operations.

use super::interpret::{Launch, OUTPUTS};
use crate::{
    Access, Binary, Builder, Compare, Constant, Index, Kernel, Label, ParamKind, PlaneOp, Reduction, Say, Scalar,
    Shuffle, Unroll, Value,
};
use Scalar::{I32, I64, U8, U32, U64};
use fastrand::Rng;

pub fn kernel(seed: u64, launch: &Launch) -> Kernel {
    let mut b = Builder::new("random", &launch.specialization());
    let (output, table) =
        (b.param("output", ParamKind::Buffer(Access::Write)), b.param("table", ParamKind::Buffer(Access::Read)));
    b.set_element_bytes(table, Some(4));
    let mut values: Vec<_> = launch.scalars.iter().map(|_| b.param("n", ParamKind::Scalar(U64))).collect();
    let (len, thread) = (values[0], b.index(Index::LinearThread));
    let (output, array) = (b.offset(output, thread, 8 * OUTPUTS), b.local(16, 4));
    values.push(b.convert(thread, U64));
    let mut rng = Rng::with_seed(!seed);
    let uses_planes = rng.bool();
    let mut generator = Generator {
        b,
        rng,
        table,
        len,
        output,
        array,
        values,
        variables: Vec::new(),
        exits: Vec::new(),
        uses_planes,
        checks: 0,
    };
    for slot in 0..4_u64 {
        let (address, value) = (generator.b.offset_bytes(array, 4 * slot), generator.b.constant(slot as u32));
        generator.b.store(address, value);
    }
    generator.declare();
    generator.statements(4);
    generator.write_variables();
    generator.b.finish()
}

struct Generator {
    b: Builder,
    rng: Rng,
    table: Value,
    len: Value,
    output: Value,
    array: Value,
    /// `u64`s that are in scope.
    values: Vec<Value>,
    variables: Vec<(Value, Scalar)>,
    /// Each with whether it is a loop.
    exits: Vec<(Label, bool)>,
    uses_planes: bool,
    checks: u32,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn number(&mut self, scalar: Scalar) -> Value {
        let rare = [i32::MAX as u128, u32::MAX.into(), 1 << 32, 1 << 63, u128::MAX, u128::MAX - 3, 255];
        let bits =
            if self.rng.u8(..24) == 0 { self.pick(&rare) } else { self.pick(&[0, 1, 1, 2, 3, 4, 4, 5, 7, 8, 16, 32]) };
        self.b.constant(Constant::new(scalar, bits))
    }

    fn check(&mut self, ok: Value, shown: Value) {
        self.checks += 1;
        self.b.check(ok, &[Say::Text(&format!("check {}: ", self.checks)), Say::Value(shown)]);
    }

    fn element(&mut self, of_table: bool, depth: u32) -> Value {
        let mut index = self.expression(U64, depth);
        let (base, len) = if of_table { (self.table, self.len) } else { (self.array, self.b.constant(4_u64)) };
        if !of_table && self.rng.u8(..8) > 0 {
            index = self.b.binary(Binary::Rem, index, len);
        }
        let ok = self.b.compare(Compare::Lt, index, len);
        self.check(ok, index);
        self.b.offset(base, index, 4)
    }

    fn expression(&mut self, scalar: Scalar, depth: u32) -> Value {
        use Binary::*;
        let value = match self.rng.u8(..if depth == 0 { 7 } else { 22 }) {
            0 | 1 => self.number(scalar),
            // Recent values are the counters of loops.
            2..=5 => self.values[self.rng.usize(..self.values.len()).max(self.rng.usize(..self.values.len()))],
            6 if self.variables.is_empty() => self.number(scalar),
            6 => {
                let (address, scalar) = self.variables[self.rng.usize(..self.variables.len())];
                self.b.load(address, scalar)
            }
            7..=12 => {
                let op = self.pick(&[
                    Add,
                    Add,
                    Add,
                    Add,
                    Mul,
                    Mul,
                    Sub,
                    Min,
                    Max,
                    Or,
                    Xor,
                    And,
                    SaturatingAdd,
                    SaturatingSub,
                ]);
                let [a, b] = [depth - 1, depth / 2].map(|depth| self.expression(scalar, depth));
                self.b.binary(op, a, b)
            }
            13..=15 => {
                let (op, a, b) = (
                    self.pick(&[Add, Add, Mul, Shl, Shr, Shr, And, Or]),
                    self.expression(scalar, depth - 1),
                    self.number(scalar),
                );
                self.b.binary(op, a, b)
            }
            16 => {
                let (a, b, one) = (
                    self.expression(scalar, depth - 1),
                    self.expression(scalar, 0),
                    self.b.constant(Constant::new(scalar, 1)),
                );
                let (op, b) = (self.pick(&[Div, Rem]), self.b.binary(Max, b, one));
                self.b.binary(op, a, b)
            }
            17 => {
                let other = self.pick(&[U8, U32, U32, I32, I64, U64]);
                self.expression(other, depth - 1)
            }
            18 => {
                let (condition, a, b) =
                    (self.condition(), self.expression(scalar, depth - 1), self.expression(scalar, 0));
                self.b.select(condition, a, b)
            }
            19 if self.uses_planes => self.plane(scalar, depth - 1),
            choice => {
                let address = self.element(choice < 21, depth - 1);
                self.b.load(address, U32)
            }
        };
        self.b.convert(value, scalar)
    }

    fn plane(&mut self, scalar: Scalar, depth: u32) -> Value {
        let (op, operands) = match self.rng.u8(..6) {
            0 | 1 => (self.pick(&[PlaneOp::Ballot, PlaneOp::Any]), vec![self.condition()]),
            2 | 3 => (
                self.pick(&[PlaneOp::First, PlaneOp::Reduce(Reduction::Sum), PlaneOp::Reduce(Reduction::Max)]),
                vec![self.expression(scalar, depth)],
            ),
            _ => (
                PlaneOp::Shuffle(self.pick(&[Shuffle::Index, Shuffle::Xor])),
                vec![self.expression(scalar, depth), self.expression(U32, 0)],
            ),
        };
        self.b.plane(op, &operands).unwrap()
    }

    fn condition(&mut self) -> Value {
        let scalar = self.pick(&[U64, U64, U64, U64, U32, I32]);
        let a = self.expression(scalar, 1);
        let b = if scalar == U64 && self.rng.u8(..4) == 0 { self.len } else { self.expression(scalar, 0) };
        let op = self.pick(&[Compare::Lt, Compare::Lt, Compare::Lt, Compare::Le, Compare::Eq, Compare::Ne]);
        let condition = if self.rng.u8(..4) == 0 { self.b.compare(op, b, a) } else { self.b.compare(op, a, b) };
        if self.rng.u8(..6) > 0 {
            return condition;
        }
        let (op, other) = (self.pick(&[Binary::And, Binary::Or]), self.condition());
        self.b.binary(op, condition, other)
    }

    fn declare(&mut self) {
        let scalar = self.pick(&[U64, U64, U32, I32]);
        let (value, address) = (self.expression(scalar, 1), self.b.local(8, 8));
        self.b.store(address, value);
        self.variables.push((address, scalar));
    }

    /// Mixes a value into one of the thread's outputs.
    fn write(&mut self, value: Value) {
        let address = self.b.offset_bytes(self.output, 8 * self.rng.u64(..OUTPUTS));
        let (old, value) = (self.b.load(address, U64), self.b.convert(value, U64));
        let old = self.b.binary_with(Binary::Mul, old, 1_000_003);
        let mixed = self.b.binary(Binary::Add, old, value);
        self.b.store(address, mixed);
    }

    fn write_variables(&mut self) {
        for (address, scalar) in self.variables.clone() {
            let value = self.b.load(address, scalar);
            self.write(value);
        }
    }

    fn scope(&mut self, fill: impl FnOnce(&mut Self)) -> crate::Region {
        let sizes = (self.values.len(), self.variables.len(), self.exits.len());
        self.b.open_region();
        fill(self);
        self.values.truncate(sizes.0);
        self.variables.truncate(sizes.1);
        self.exits.truncate(sizes.2);
        self.b.close_region()
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.u32(1..=depth + 1) {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: u32) {
        match self.rng.u8(..if depth == 0 { 10 } else { 19 }) {
            0 => self.declare(),
            1 => {
                let value = self.expression(U64, 2);
                self.values.push(value);
            }
            2 | 3 => {
                let (address, scalar) = self.variables[self.rng.usize(..self.variables.len())];
                let (old, step) = (self.b.load(address, scalar), self.expression(scalar, 1));
                let op = self.pick(&[Binary::Add, Binary::Add, Binary::Sub, Binary::Xor, Binary::Min]);
                let new = self.b.binary(op, old, step);
                self.b.store(address, new);
            }
            4 => {
                let (value, address) = (self.expression(U32, 1), self.element(false, 1));
                self.b.store(address, value);
            }
            5 if self.uses_planes => {
                let value = self.plane(U32, 1);
                self.write(value);
            }
            6 if self.rng.u8(..8) == 0 => self.gather_neighbours(),
            6 if self.rng.u8(..8) == 0 => self.read_rows(),
            5 | 6 => {
                let address = self.element(true, 2);
                let value = self.b.load(address, U32);
                self.write(value);
            }
            7 => {
                let value = self.expression(U64, 3);
                self.write(value);
            }
            8 | 9 => {
                let condition = self.condition();
                let arm = self.scope(Self::leave);
                self.b.if_then(condition, arm);
            }
            10..=12 => {
                let (condition, label) = (self.condition(), self.b.label());
                let arms = [depth - 1, depth / 2].map(|depth| {
                    self.scope(|generator| {
                        generator.statements(depth);
                        let result = generator.expression(U64, 1);
                        generator.b.jump_out(label, &[result]);
                    })
                });
                let result = self.b.if_else(label, condition, arms, &[U64.into()]);
                self.values.extend(result);
            }
            13 => {
                let label = self.b.label();
                let body = self.scope(|generator| {
                    generator.exits.push((label, false));
                    generator.statements(depth - 1);
                    generator.b.jump_out(label, &[]);
                });
                self.b.block(label, body, &[]);
            }
            _ => self.count(depth),
        }
    }

    /// `table[index]`
    fn look_up(&mut self, index: Value) -> Value {
        let ok = self.b.compare(Compare::Lt, index, self.len);
        self.check(ok, index);
        let address = self.b.offset(self.table, index, 4);
        self.b.load(address, U32)
    }

    /// `table[table[index]]`, where the inner element may be changed so that it is out of range.
    fn gather(&mut self, index: Value) -> Value {
        let (loaded, scalar) = (self.look_up(index), self.pick(&[U32, U32, I32, U8]));
        let loaded = self.b.convert(loaded, scalar);
        let (op, by) = self.pick(&[(Binary::Add, 0), (Binary::Add, 0), (Binary::Mul, 2), (Binary::Sub, 1)]);
        let changed = self.b.binary_with(op, loaded, by);
        let index = self.b.convert(changed, U64);
        self.look_up(index)
    }

    /// The round of a loop that has little to do but read: by indices from memory, or at places a stride apart.
    fn read_in_steps(&mut self) {
        let (counter, (variable, scalar)) = (self.values[self.values.len() - 1], self.pick(&self.variables.clone()));
        let (stride, gathers) = (self.values[self.rng.usize(1..3)], self.rng.bool());
        for _ in 0..self.rng.u8(1..4) {
            let read = if gathers {
                self.gather(counter)
            } else {
                let (row, start) = (self.b.binary(Binary::Mul, counter, stride), self.expression(U64, 0));
                let index = self.b.binary(Binary::Add, row, start);
                self.look_up(index)
            };
            if self.rng.u8(..4) == 0 {
                self.write(read);
            }
            let (old, read) = (self.b.load(variable, scalar), self.b.convert(read, scalar));
            let new = self.b.binary(Binary::Add, old, read);
            self.b.store(variable, new);
        }
    }

    /// Gathers from neighbouring places, the last first, so that one check of a place implies the others.
    fn gather_neighbours(&mut self) {
        let start = self.expression(U64, 0);
        for apart in (0..self.rng.u128(2..6)).rev() {
            let index = self.b.binary_with(Binary::Add, start, apart);
            let read = self.gather(index);
            self.write(read);
        }
    }

    /// Reads rows of a tile, whose checks imply each other where nothing wraps.
    fn read_rows(&mut self) {
        let [row, pitch] = [(); 2].map(|()| self.expression(U64, 0));
        for _ in 0..3 {
            let row = self.b.binary_with(Binary::Add, row, self.rng.u128(..4));
            let start = self.b.binary(Binary::Mul, row, pitch);
            let index = self.b.binary_with(Binary::Add, start, self.rng.u128(..8));
            let read = self.look_up(index);
            self.write(read);
        }
    }

    fn leave(&mut self) {
        if self.rng.bool() {
            self.statement(0);
        }
        match self.rng.choice(self.exits.clone()).filter(|_| self.rng.u8(..8) > 0) {
            Some((label, true)) if self.rng.bool() => self.b.jump_back(label),
            Some((label, _)) => self.b.jump_out(label, &[]),
            None if self.rng.u8(..4) == 0 => {
                let never = self.b.constant(false);
                self.check(never, self.len);
            }
            None => self.b.jump_out(Label::KERNEL, &[]),
        }
    }

    /// `for i in (start..end).step_by(step)`, or `for i in (start..end).rev()`
    fn count(&mut self, depth: u32) {
        let start = if self.rng.bool() { self.b.constant(0_u64) } else { self.expression(U64, 0) };
        let (end, step, reversed) = (self.expression(U64, 1), self.pick(&[1, 1, 2, 4, 32]), self.rng.u8(..5) == 0);
        let (counter, label) = (self.b.local(8, 8), self.b.label());
        self.b.store(counter, if reversed { end } else { start });
        let body = self.scope(|generator| {
            let b = &mut generator.b;
            let i = b.load(counter, U64);
            let done = if reversed { b.compare(Compare::Le, i, start) } else { b.compare(Compare::Le, end, i) };
            let leave = b.region(|b| b.jump_out(label, &[]));
            b.if_then(done, leave);
            let next =
                if reversed { b.binary_with(Binary::Sub, i, 1) } else { b.binary_with(Binary::SaturatingAdd, i, step) };
            b.store(counter, next);
            generator.values.push(if reversed { next } else { i });
            generator.exits.push((label, true));
            if generator.rng.u8(..3) == 0 {
                generator.read_in_steps()
            } else {
                generator.statements(depth - 1)
            }
            generator.b.jump_back(label);
        });
        self.b.repeat(label, body, Unroll::Auto, &[]);
    }
}
