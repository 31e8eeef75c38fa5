//! The quality of the generated code.

use crate::{kernels, support};
use biplane_ir::{
    Access, AtomicOp, Axis, Binary, Builder, Compare, Index, Location, Op, Ordering, ParamKind, PlaneOp, Say, Scalar,
    Scope,
    target::{Isa, Target},
};

fn assembly(b: Builder) -> String {
    let module = support::lower(b);
    support::emit(&module);
    module.assembly().unwrap()
}

/// The mnemonics that contain any of the parts.
fn mnemonics<'a>(assembly: &'a str, parts: &[&str]) -> Vec<&'a str> {
    let first_words = assembly.lines().filter_map(|line| line.strip_prefix('\t')?.split_whitespace().next());
    first_words
        .filter(|word| word.starts_with(char::is_alphabetic) && parts.iter().any(|part| word.contains(part)))
        .collect()
}

fn is_wide(access: &&str) -> bool {
    [".v4.b32", ".v2.b64", "x4", "b128"].iter().any(|end| access.ends_with(end))
}

fn is_ptx(target: &Target) -> bool {
    matches!(target.isa, Isa::Ptx { .. })
}

#[test]
fn neighbouring_accesses_move_16_bytes_at_once() {
    for target in Target::all() {
        for scalar in [Scalar::F16, Scalar::BF16, Scalar::F32] {
            let assembly = assembly(kernels::staged(target, scalar));
            let accesses = mnemonics(&assembly, &[".global", ".shared", "global_load", "global_store", "ds_"]);
            let accesses: Vec<_> = accesses.into_iter().filter(|access| !access.starts_with("cvta")).collect();
            assert!(accesses.len() == 6 && accesses.iter().all(is_wide), "{scalar} on {target}: {accesses:?}");
        }
    }
}

#[test]
fn a_local_array_lives_in_registers() {
    for name in support::TWINS.as_flattened() {
        let text = support::lower(kernels::outer_products(support::target(name))).text();
        assert!(!text.contains("alloca"), "{text}");
        assert!(text.contains(" = phi i32") && !text.contains(" = phi i64"), "the counter stays narrow: {text}");
    }
}

#[test]
fn a_checked_tiled_product_has_wide_accesses_and_no_scratch() {
    for name in support::TWINS.as_flattened() {
        let assembly = assembly(kernels::tiled_product(support::target(name)));
        let loads = mnemonics(&assembly, &["ld.global", "global_load"]);
        assert!(!loads.is_empty() && loads.iter().all(is_wide), "{name}: {loads:?}");
        assert_eq!(mnemonics(&assembly, &[".local", "scratch_", "flat_"]), [""; 0], "{name}");
        assert!(!mnemonics(&assembly, &["mma", "mfma"]).is_empty(), "{name}");
    }
}

#[test]
fn no_access_is_generic() {
    for name in support::TWINS.as_flattened() {
        let target = support::target(name);
        for kernel in [kernels::softmax(target), kernels::staged(target, Scalar::F32)] {
            let text = support::lower(kernel).text();
            assert!(!text.contains("addrspacecast"), "{text}");
        }
    }
}

#[test]
fn a_converged_sum_is_the_bare_instructions() {
    for target in Target::all() {
        let assembly = assembly(kernels::plane_sum(target));
        let count = |parts: &[&str]| mnemonics(&assembly, parts).len() as u32;
        assert_eq!(count(&["add.rn.f32", "v_add_f32"]), target.plane_width.ilog2(), "{assembly}");
        assert_eq!(count(&["shfl"]), if is_ptx(target) { 5 } else { 0 }, "{assembly}");
        assert_eq!(count(&["ds_", "selp", "cndmask", "vote"]), 0, "{assembly}");
    }
}

#[test]
fn only_fast_math_fuses() {
    for target in Target::all() {
        for fast_math in [false, true] {
            let assembly = assembly(kernels::saxpy(target, fast_math));
            // `ptxas` would fuse a `mul.f32`, but not a `mul.rn.f32`.
            let fused = mnemonics(&assembly, &["fma", "mul.f32", "v_mad_f32", "v_mac_f32"]);
            assert_eq!(!fused.is_empty(), fast_math, "{assembly}");
            assert!(!assembly.contains(".ftz") && !assembly.contains("denorm_mode_32 0"), "{assembly}");
        }
    }
}

#[test]
fn fast_math_leaves_exact_operations_alone() {
    for target in Target::all() {
        let mut b = support::start("saxpy", target, [256, 1, 1]);
        b.set_exact(true);
        assert_eq!(assembly(kernels::saxpy_in(b, true)), assembly(kernels::saxpy(target, false)));
    }
}

/// Multiplies a value by the plane's index and by the number of blocks, at the given place in the source.
fn placed(name: &str, target: &'static Target, location: Location) -> Builder {
    let mut b = support::start(name, target, [32, 3, 2]);
    let loc = b.intern(location);
    b.set_loc(loc);
    let (value, output) = (b.param("value", ParamKind::Scalar(Scalar::U8)), support::buffer(&mut b, Access::Write));
    let value = b.convert(value, Scalar::U32);
    let product = [Index::Plane, Index::BlockCount(Axis::X)].into_iter().fold(value, |product, index| {
        let factor = b.index(index);
        b.binary(Binary::Mul, product, factor)
    });
    b.store(output, product);
    b
}

#[test]
fn source_lines_reach_the_module_but_not_the_object() {
    for name in ["sm_90a", "gfx942"] {
        let location = Location { file: "src/ünï \"code\"\0.rs".into(), line: 41, column: 7 };
        let [with, without] =
            [location, Location::default()].map(|at| support::lower(placed("k", support::target(name), at)));
        assert!(with.text().contains("line: 41, column: 7") && with.text().contains(r"\22code\22"), "{}", with.text());
        assert_eq!(with.emit().unwrap(), without.emit().unwrap());
    }
}

#[test]
fn any_name_makes_a_plain_symbol() {
    for name in ["", "WARP_SZ", "llvm.trap", "größe::<f32>\0\n{", &"long".repeat(10_000)] {
        for target in ["sm_75", "gfx1201"] {
            let module = support::lower(placed(name, support::target(target), Location::default()));
            assert!(
                module.symbol().len() < 240 && module.symbol().chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            );
            support::emit(&module);
        }
    }
}

#[test]
fn line_tables_and_a_trip_through_bitcode_change_no_code() {
    for name in ["sm_80", "gfx942"] {
        let mut b = support::start("lines", support::target(name), [64, 1, 1]);
        let loc = b.intern(Location { file: "src/é \"lines\".rs".into(), line: 4321, column: 5 });
        b.set_loc(loc);
        let (out, value) = (support::buffer(&mut b, Access::Write), b.constant(7_u32));
        b.store(out, value);
        let kernel = biplane_ir::prepare(b.finish()).unwrap();
        let module = biplane_llvm::lower(&kernel).unwrap();
        let plain = module.emit().unwrap();
        assert_eq!(biplane_llvm::Module::from_bitcode(&kernel, &module.bitcode()).unwrap().emit().unwrap(), plain);

        let [plain, lines] = [plain, module.emit_with_lines().unwrap()];
        let [plain, lines] = [plain, lines].map(|object| String::from_utf8_lossy(object.bytes()).into_owned());
        assert!(lines.contains("'lines'.rs"), "{lines}");
        if name == "sm_80" {
            assert!(lines.contains(" 4321 5") && !lines.contains(", debug"), "{lines}");
            assert!(
                lines.lines().filter(|line| line.ends_with(';')).eq(plain.lines().filter(|line| line.ends_with(';')))
            );
        } else {
            assert!(lines.contains(".debug_line") && !plain.contains(".debug_line"));
        }
    }
}

#[test]
fn a_value_that_may_be_raced_is_frozen_only_where_it_indexes() {
    for (access, indexes, frozen) in
        [(Access::Write, true, true), (Access::Write, false, false), (Access::Read, true, false)]
    {
        let mut b = support::start("scatter", support::target("sm_80"), [64, 1, 1]);
        let [input, output] = [access, Access::Write].map(|access| support::buffer(&mut b, access));
        let (loaded, thread) = (b.load(input, Scalar::U32), b.index(Index::LinearThread));
        let address = b.offset(output, if indexes { loaded } else { thread }, 4);
        b.store(address, loaded);
        assert_eq!(support::lower(b).text().contains("freeze"), frozen, "{access:?}, indexes: {indexes}");
    }
}

#[test]
fn a_written_buffer_is_read_again_after_threads_meet() {
    let meetings = [Op::Barrier, Op::Plane(PlaneOp::Sync), Op::Fence(Ordering::SeqCst, Scope::Device)];
    for (meeting, name) in meetings.iter().flat_map(|meeting| ["sm_80", "gfx942"].map(|name| (meeting, name))) {
        let mut b = support::start("reread", support::target(name), [64, 1, 1]);
        let [values, output] = [Access::Write; 2].map(|access| support::buffer(&mut b, access));
        let (before, active) = (b.load(values, Scalar::U32), b.constant(true));
        b.emit(meeting.clone(), matches!(meeting, Op::Plane(_)).then_some(active).as_slice(), &[]);
        let after = b.load(values, Scalar::U32);
        let change = b.binary(Binary::Sub, after, before);
        b.store(output, change);
        assert_eq!(support::lower(b).text().matches("= load ").count(), 2, "{meeting:?} on {name}");
    }
}

#[test]
fn a_release_waits_for_the_cache_to_be_written_back() {
    use {AtomicOp::*, Ordering::*};
    let exchange = CompareExchange { failure: Relaxed };
    // With `Relaxed`, a fence does the releasing.
    let releases = [(Store, Release), (Store, SeqCst), (Add, AcqRel), (exchange, Release), (Store, Relaxed)];
    for (name, scope) in [("gfx90a", Scope::System), ("gfx942", Scope::Device), ("gfx950", Scope::Device)] {
        for (op, ordering) in releases {
            let mut b = support::start("publish", support::target(name), [1; 3]);
            let (flag, one) = (support::buffer(&mut b, Access::Write), b.constant(1_u32));
            if ordering == Relaxed {
                b.emit(Op::Fence(Release, scope), &[], &[]);
            }
            b.atomic(op, ordering, scope, Scalar::U32, &[flag, one, one][..2 + usize::from(op == exchange)]);
            let assembly = assembly(b);
            let between = assembly.split_once("\tbuffer_wbl2").and_then(|(_, rest)| rest.split_once("\tglobal_"));
            assert!(
                between.is_some_and(|(between, _)| between.contains("vmcnt(0)")),
                "{op:?} {ordering:?}: {assembly}"
            );
        }
    }
}

#[test]
fn a_check_is_unlikely_to_fail_and_costs_no_aliasing_facts() {
    let mut b = support::start("checked", support::target("sm_80"), [64, 1, 1]);
    let (output, len) = (support::buffer(&mut b, Access::Write), b.param("len", ParamKind::Scalar(Scalar::U32)));
    let thread = b.index(Index::LinearThread);
    let inside = b.compare(Compare::Lt, thread, len);
    b.check(inside, &[Say::Value(thread)]);
    let address = b.offset(output, thread, 4);
    b.store(address, len);
    let text = support::lower(b).text();
    assert!(text.contains("branch_weights") && text.matches(" noalias ").count() == 1, "{text}");
}

#[test]
fn an_atomic_load_may_read_a_read_only_buffer() {
    for (target, is_chosen) in Target::all().flat_map(|target| [(target, false), (target, true)]) {
        let mut b = support::start("polled", target, [64, 1, 1]);
        let [plain, first, second] = [(); 3].map(|()| support::buffer(&mut b, Access::Read));
        let (output, thread) = (support::buffer(&mut b, Access::Write), b.index(Index::LinearThread));
        let limit = b.load(plain, Scalar::U32);
        let is_below = b.compare(Compare::Lt, thread, limit);
        let polled = if is_chosen { b.select(is_below, first, second) } else { first };
        let value = b.atomic(AtomicOp::Load, Ordering::Relaxed, Scope::Device, Scalar::U32, &[polled]).unwrap();
        let (address, sum) = (b.offset(output, thread, 4), b.binary(Binary::Add, value, limit));
        b.store(address, sum);
        let assembly = assembly(b);
        if is_ptx(target) {
            let loads = mnemonics(&assembly, &["ld.global", "ld.relaxed"]);
            assert!(matches!(loads[..], [a, b] if a.contains(".nc.") && b.starts_with("ld.relaxed.gpu")), "{assembly}");
        }
    }
}
