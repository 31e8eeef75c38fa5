//! What `prepare` makes of hand-built kernels. What they compute is tested on the simulator, in `conformance/`.

use biplane_ir::{
    Access, Binary, Builder, Compare, Error, Geometry, Index, Inst, Label, Location, Op, ParamFacts, ParamKind,
    PlaneOp, Prepared, Pure, Say, Scalar, Specialization, Type, Unroll, Value, prepare, target::Target, walk,
};

/// A kernel of 128 threads with one aligned slice of `f32`, whose length is a multiple of `1 << len_zeros`.
struct Fixture {
    b: Builder,
    data: Value,
    len: Value,
    thread: Value,
}

impl Fixture {
    fn new(len_zeros: u8) -> Self {
        let target = Target::named("sm_80").unwrap();
        let facts = vec![
            ParamFacts::of_address(0),
            ParamFacts { trailing_zeros: len_zeros, magnitude: biplane_ir::Magnitude::Small },
        ];
        let mut b = Builder::new(
            "test",
            &Specialization { target, geometry: Geometry::of_launch(target, [9, 1, 1], [128, 1, 1]), facts },
        );
        let (data, len) =
            (b.param("data", ParamKind::Buffer(Access::Write)), b.param("len", ParamKind::Scalar(Scalar::U64)));
        let thread = b.index(Index::LinearThread);
        let thread = b.convert(thread, Scalar::U64);
        Self { b, data, len, thread }
    }

    fn line(&mut self, line: u32) {
        let loc = self.b.intern(Location { file: "test.rs".into(), line, column: 1 });
        self.b.set_loc(loc);
    }

    /// `data[index] = 1.0`
    fn write(&mut self, index: Value) {
        let ok = self.b.compare(Compare::Lt, index, self.len);
        self.b.check(ok, &[Say::Text("index "), Say::Value(index)]);
        let (address, one) = (self.b.offset(self.data, index, 4), self.b.constant(1.0_f32));
        self.b.store(address, one);
    }

    /// `if a < b { .. }`
    fn if_below(&mut self, a: Value, b: Value, then: impl FnOnce(&mut Self)) {
        let condition = self.b.compare(Compare::Lt, a, b);
        self.b.open_region();
        then(self);
        let then = self.b.close_region();
        self.b.if_then(condition, then);
    }

    /// `for i in 0..end { .. }`
    fn count(&mut self, end: Value, unroll: Unroll, body: impl FnOnce(&mut Self, Value, Label)) {
        let (counter, zero, label) = (self.b.local(8, 8), self.b.constant(0_u64), self.b.label());
        self.b.store(counter, zero);
        self.b.open_region();
        let i = self.b.load(counter, Scalar::U64);
        let (done, leave) = (self.b.compare(Compare::Le, end, i), self.b.region(|b| b.jump_out(label, &[])));
        self.b.if_then(done, leave);
        let next = self.b.binary_with(Binary::Add, i, 1);
        self.b.store(counter, next);
        body(self, i, label);
        self.b.jump_back(label);
        let body = self.b.close_region();
        self.b.repeat(label, body, unroll, &[]);
    }

    fn barrier(&mut self) {
        self.b.emit(Op::Barrier, &[], &[]);
    }

    fn prepare(self) -> Result<Prepared, Error> {
        prepare(self.b.finish())
    }
}

fn count(kernel: &Prepared, test: impl Fn(&Inst) -> bool) -> usize {
    let mut found = 0;
    walk(&kernel.body, &mut |inst| found += usize::from(test(inst)));
    found
}

fn has_fault_path(kernel: &Prepared) -> bool {
    count(kernel, |inst| matches!(inst.op, Op::Atomic(..))) > 0
}

#[test]
fn a_loop_over_the_length_needs_no_check_no_memory_and_no_64_bit_arithmetic() {
    let mut f = Fixture::new(0);
    f.count(f.len, Unroll::Auto, |f, i, _| f.write(i));
    let kernel = f.prepare().unwrap();
    assert!(!has_fault_path(&kernel), "{}", *kernel);
    assert_eq!(count(&kernel, |inst| matches!(inst.op, Op::Local { .. })), 0);
    let wide = |inst: &Inst| {
        matches!(inst.op, Op::Pure(Pure::Binary(_) | Pure::Compare(_), _))
            && kernel.ty(inst.args[0]) == Scalar::U64.into()
    };
    assert_eq!(count(&kernel, wide), 0, "{}", *kernel);
}

#[test]
fn a_guard_covers_its_neighbours_only_if_the_length_is_aligned() {
    for (len_zeros, checked) in [(0, true), (2, false)] {
        let mut f = Fixture::new(len_zeros);
        let (first, four) = (f.b.binary_with(Binary::Mul, f.thread, 4), f.b.constant(4_u64));
        f.if_below(first, f.len, |f| {
            f.count(four, Unroll::Auto, |f, j, _| {
                let index = f.b.binary(Binary::Add, first, j);
                f.write(index);
            });
        });
        let kernel = f.prepare().unwrap();
        assert_eq!(has_fault_path(&kernel), checked, "{}", *kernel);
        assert_eq!(count(&kernel, |inst| matches!(inst.op, Op::Store { align: 16 })), 1, "{}", *kernel);
    }
}

#[test]
fn a_check_on_a_strided_index_leaves_the_loop() {
    let mut f = Fixture::new(0);
    let rows = f.b.binary_with(Binary::Div, f.len, 7);
    f.count(rows, Unroll::Auto, |f, i, _| {
        let start = f.b.binary(Binary::Mul, i, rows);
        let index = f.b.binary(Binary::Add, start, f.thread);
        f.write(index);
    });
    let kernel = f.prepare().unwrap();
    let main_loop = |inst: &Inst| match &inst.op {
        Op::Loop { body, unroll: Unroll::Auto, .. } => {
            body.iter().filter(|inner| inner.op.label().is_some()).count() == 1
        }
        _ => false,
    };
    assert!(has_fault_path(&kernel));
    assert_eq!(count(&kernel, main_loop), 1, "{}", *kernel);
}

#[test]
fn a_barrier_after_a_varying_break_is_refused_with_both_lines() {
    let mut f = Fixture::new(0);
    f.count(f.len, Unroll::Auto, |f, i, label| {
        f.line(3);
        f.barrier();
        f.line(5);
        f.if_below(f.thread, i, |f| f.b.jump_out(label, &[]));
    });
    let message = f.prepare().unwrap_err().to_string();
    assert!(
        message.starts_with("test.rs:3:1: this barrier") && message.contains("condition at test.rs:5:1"),
        "{message}"
    );
}

#[test]
fn a_barrier_before_a_varying_continue_is_accepted() {
    let mut f = Fixture::new(0);
    f.count(f.len, Unroll::Auto, |f, i, label| {
        f.barrier();
        f.if_below(f.thread, i, |f| f.b.jump_back(label));
        f.write(f.thread);
    });
    assert_eq!(count(&f.prepare().unwrap(), |inst| matches!(inst.op, Op::Barrier)), 1);
}

#[test]
fn a_plane_operation_is_predicated_only_where_lanes_part() {
    for (bound, predicated) in [(64_u64, 0), (65, 1)] {
        let mut f = Fixture::new(0);
        let bound = f.b.constant(bound);
        f.if_below(f.thread, bound, |f| {
            let index = f.b.plane(PlaneOp::First, &[f.thread]).unwrap();
            f.write(index);
        });
        let kernel = f.prepare().unwrap();
        let masked = |inst: &Inst| matches!(inst.op, Op::Plane(_)) && kernel.truth(inst.args[0]).is_none();
        assert_eq!(count(&kernel, masked), predicated, "{}", *kernel);
    }
}

#[test]
fn a_loop_that_cannot_be_unrolled_as_asked_is_refused() {
    let mut f = Fixture::new(0);
    f.count(f.len, Unroll::Full, |f, i, _| f.write(i));
    assert!(matches!(f.prepare(), Err(Error::NotUnrollable { .. })));
}

#[test]
fn malformed_kernels_are_refused() {
    let mistakes: [fn(&mut Fixture); 3] = [
        |f| _ = f.b.emit(Op::Pure(Pure::Binary(Binary::Add), Default::default()), &[f.data, f.len], &[Type::Pointer]),
        |f| {
            let mut inner = f.thread;
            f.if_below(f.thread, f.len, |f| inner = f.b.load(f.data, Scalar::U64));
            f.write(inner);
        },
        |f| f.b.jump_back(Label::KERNEL),
    ];
    for mistake in mistakes {
        let mut f = Fixture::new(0);
        mistake(&mut f);
        assert!(matches!(f.prepare(), Err(Error::Malformed { .. })));
    }
}

#[test]
fn shared_memory_cannot_ask_for_an_alignment_that_it_would_not_get() {
    let prepare = |align| {
        let mut f = Fixture::new(0);
        f.data = f.b.shared(4096, align);
        f.write(f.thread);
        f.prepare().map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(prepare(1024), Ok(()));
    assert_eq!(
        prepare(2048).unwrap_err(),
        "the kernel needs 2048 bytes of alignment in shared memory, but the limit is 1024"
    );
}

#[test]
fn too_much_shared_memory_names_the_limit() {
    let mut f = Fixture::new(0);
    f.data = f.b.shared(250_000, 4);
    f.write(f.thread);
    assert_eq!(
        f.prepare().unwrap_err().to_string(),
        "the kernel needs 250000 bytes of shared memory, but the limit is 166912"
    );
}
