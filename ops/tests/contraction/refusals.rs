//! Mistakes, and what is said of them. Nothing here runs a kernel.

use biplane::{Buffer, Device, f16};
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Error, Result,
    contraction::{Body, Direct, Maps, Operation, Plan, Schedule, Thin, View, ViewMut, Window},
};

/// The message of an error, and the text that it points at with all that follows.
#[track_caller]
fn pointed<T: std::fmt::Debug>(result: Result<T>) -> (String, String) {
    let Err(Error::Index { problem, text, columns, .. }) = result else { panic!("expected an index: {result:?}") };
    let (before, marked) = (text.chars().take(columns.start), text.chars().skip(columns.start).take(columns.len()));
    (problem, format!("{}[{}]", before.collect::<String>(), marked.collect::<String>()))
}

#[track_caller]
fn says<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    assert_mentions(&result.unwrap_err().to_string(), parts);
}

/// The operands repeat one element, so they can have any shape.
fn plan(operation: &Operation, shapes: &[&[usize]]) -> Result<Plan> {
    let (device, (result, operands)) = (Device::named("sim:sm_80")?, shapes.split_last().unwrap());
    let (one, mut out): (Buffer<f32>, Buffer<f32>) = (device.alloc(1)?, device.alloc(result.iter().rev().product())?);
    let view = |at: usize| View::with_strides(&one, operands[at], &vec![0; operands[at].len()]);
    match (operands.len(), ViewMut::new(&mut out, result)?) {
        (1, result) => operation.plan(&device, view(0)?, result),
        (_, result) => operation.plan(&device, (view(0)?, view(1)?), result),
    }
}

#[test]
fn a_bad_string_is_shown_with_a_mark_under_the_mistake() {
    let message = Operation::einsum("bmk,bkn->bmx").unwrap_err().to_string();
    assert_eq!(message, "einsum: the result has `x`, but no operand does\n  bmk,bkn->bmx\n             ^");
    for (text, place, part) in [
        ("ij,jk->ii", "ij,jk->i[i]", "twice"),
        ("...ij,jk", "[.]", "`...` is not taken"),
        ("ij,jk,kl->il", "ij,jk[,]", "third operand"),
        ("ij->i,j", "ij->i[,]", "one result"),
        ("ij->i->j", "ij->i[-]", "one result"),
        ("i\tj-i", "i j[-]", "`->`"),
        ("iκ,κj", "i[κ]", "ASCII"),
        ("i2", "i[2]", "'2'"),
        ("abcdefghi,jklmnopq->", "abcdefghi,jklmnop[q]", "at most 16 different"),
        ("aaaaaaaaaaaaaaaaa", "aaaaaaaaaaaaaaaa[a]", "at most 16 axes"),
    ] {
        let (problem, marked) = pointed(Operation::einsum(text));
        assert!(marked == place && problem.contains(part), "{text}: {problem} at {marked}");
    }
    says(Operation::einsum(&" ".repeat(1 << 20)), &["limit is 1024"]);
}

#[test]
fn a_bad_map_is_shown_likewise() {
    for (text, place, part) in [
        ("h+x2", "h+[x2]", "none of the loops `h,r`"),
        ("h*r", "h*[r]", "only by a number"),
        ("h,,r", "h,[,]", "expected a loop"),
        ("h+", "h+[]", "expected a loop"),
        ("h/2", "h[/]", "expected `,`"),
        ("h*99999999999999999999", "h*[99999999999999999999]", "at most 2147483647"),
        ("h*2147483647+h", "h*2147483647+[h]", "at most 2147483647"),
    ] {
        let (problem, marked) = pointed(Maps::parse(&["h", "r"], &[text, "h"]));
        assert!(marked == place && problem.contains(part), "{text}: {problem} at {marked}");
    }
    assert_eq!(pointed(Maps::parse(&["h", "r", "h"], &["h", "h"])).1, "h,r,[h]");
    assert_eq!(pointed(Maps::parse(&["h", "2r"], &["h", "h"])).1, "h,[2r]");
    says(Maps::parse(&["h"], &["h"]), &["one or two operands"]);
    says(Maps::parse(&["h"; 17], &["h", "h"]), &["limit is 16"]);
    let maps = Maps::parse(&["h", "r"], &["h,r", "h+r"]).unwrap();
    assert_eq!(pointed(Operation::new(maps)).1, "h,r: (h,r) -> ([h+r]");
}

#[test]
fn shapes_that_do_not_match_are_blamed_on_their_index() -> Result<()> {
    let (problem, marked) = pointed(plan(&Operation::matmul(), &[&[4, 72], &[70, 5], &[4, 5]]));
    assert_eq!(problem, "`k` is 70 by axis 0 of the second operand, but 72 by axis 1 of the first operand");
    assert_eq!(marked, "m,n,k: (m,k), ([k]");
    assert_eq!(pointed(plan(&Operation::matmul(), &[&[4, 7], &[7, 5], &[4, 6]])).1, "m,n,k: (m,k), (k,n) -> (m,[n]");
    assert_eq!(pointed(plan(&Operation::matmul(), &[&[4], &[7, 5], &[4, 5]])).1, "m,n,k: ([m,k]");
    says(plan(&Operation::matmul(), &[&[4, 7], &[4, 5]]), &["operands", "is 2", "given 1"]);
    says(plan(&Operation::einsum("ii")?, &[&[2, 3], &[]]), &["`i` is 3 by axis 1 of the operand, but 2"]);

    let (conv, grouped) =
        (Operation::conv1d(Window::default().stride([2]))?, Operation::grouped_conv(2, Window::<1>::default())?);
    says(plan(&conv, &[&[1, 1, 9], &[1, 1, 3], &[1, 1, 3]]), &["`w` is 3 by axis 2 of the result, but 4"]);
    says(plan(&conv, &[&[1, 1, 2], &[1, 1, 3], &[1, 1, 0]]), &["window spans 3", "length 2"]);
    says(plan(&conv, &[&[1, 1, 2], &[1, 1, 0], &[1, 1, 2]]), &["window is empty"]);
    says(plan(&grouped, &[&[1, 3, 4], &[2, 1, 1], &[1, 2, 4]]), &["3 channels", "2 groups"]);
    says(
        plan(&grouped, &[&[1, 4, 4], &[2, 4, 1], &[1, 2, 4]]),
        &["`c` is 4 by axis 1 of the second operand, but 2 by axis 1"],
    );

    let shifted = Operation::new(Maps::parse(&["w", "r"], &["w+r-1", "w"])?)?;
    says(plan(&shifted, &[&[5], &[3]]), &["how often `r` runs", "with_extent"]);
    says(plan(&shifted.with_extent("r", 2)?, &[&[5], &[3]]), &["`w+r-1` runs from -1 to 2"]);
    Ok(())
}

#[test]
fn hostile_sizes_are_refused_or_planned_at_once() -> Result<()> {
    const HUGE: usize = usize::MAX;
    says(plan(&Operation::einsum("ijk,ijk->")?, &[&[HUGE; 3], &[HUGE; 3], &[]]), &["limit of 2^60"]);
    says(
        plan(&Operation::pool(Body::Sum, [HUGE], Window::default().stride([1]))?, &[&[1, 1, 4], &[1, 1, 1]]),
        &["window spans"],
    );
    for shapes in [
        [&[HUGE, HUGE, 0][..], &[HUGE, HUGE], &[0]],
        [&[HUGE, 0, 5], &[HUGE, 0], &[5]],
        [&[1 << 29, 1 << 30, 2], &[1 << 29, 1 << 30], &[2]],
    ] {
        let plan = plan(&Operation::einsum("ijk,ij->k")?, &shapes)?;
        assert!(!plan.candidates().is_empty() && !plan.to_string().is_empty() && !plan.key().class.is_empty());
    }
    let sparse = Window::default().stride([i32::MAX as usize]).padding([i32::MAX as usize]);
    assert_eq!(Operation::conv1d(sparse)?.result_shape(&[&[HUGE, 1, 1], &[0, 1, 1]])?, [HUGE, 0, 3]);
    says(Operation::conv1d(Window::default().stride([0])), &["stride is [0]"]);
    says(Operation::conv1d(Window::default().dilation([HUGE])), &["dilation"]);
    says(Operation::conv1d(Window::default().padding([HUGE])), &["padding is at most"]);
    says(Operation::grouped_conv(0, Window::<1>::default()), &["one group"]);
    says(Operation::pool(Body::Max, [0], Window::default()), &["empty"]);
    let copy = Operation::einsum("abcde->abcde")?;
    says((0..5).try_fold(copy, |copy, axis| copy.with_padding(axis, 1, 0)), &["at most 4 axes"]);

    let mut four = Device::named("sim:sm_80")?.alloc::<f32>(4)?;
    says(View::new(&four, &[HUGE, HUGE]), &["does not have 4 elements"]);
    says(View::with_strides(&four, &[1; 17], &[1; 17]), &["limit is 16"]);
    says(View::with_strides(&four, &[3, 3], &[HUGE, 1]), &["reaches past 4"]);
    says(ViewMut::with_strides(&mut four, &[2, 2], &[1, 1]), &["interleave"]);
    Ok(())
}

#[test]
fn an_impossible_schedule_is_refused_with_its_limit() -> Result<()> {
    let thin = Thin { threads: 128, sharers: 32, rows: 4, depth: 4, rounds: 2, split_k: 1 };
    let direct = Direct { run: 1, unrolled: 1, sharers: 1, split_k: 1 };
    let narrow = plan(&Operation::matmul(), &[&[64, 64], &[64, 8], &[64, 8]])?;
    for (schedule, part) in [
        (
            Schedule::Thin(Thin { threads: 2048, ..thin }),
            "`threads` is 2048, but must be a power of two from 32 to 1024",
        ),
        (Schedule::Thin(Thin { sharers: 0, ..thin }), "`sharers` is 0"),
        (Schedule::Thin(Thin { rows: 16, ..thin }), "from 1 to 8"),
        (Schedule::Thin(Thin { rows: usize::MAX, depth: usize::MAX, ..thin }), "`rows`"),
        (Schedule::Thin(Thin { threads: 1024, sharers: 1, rows: 8, ..thin }), "262144 bytes of shared memory"),
        (Schedule::Thin(Thin { split_k: 1 << 16, ..thin }), "from 1 to 65535"),
        (Schedule::Direct(Direct { run: 0, ..direct }), "`run` is 0"),
        (Schedule::Direct(Direct { sharers: 64, ..direct }), "from 1 to 32"),
    ] {
        says(narrow.with_schedule(schedule), &[part]);
    }
    says(plan(&Operation::matmul(), &[&[9, 9][..]; 3])?.with_schedule(Schedule::Thin(thin)), &["at most 8"]);
    Ok(())
}

#[test]
fn a_plan_refuses_other_shapes_types_and_cards() -> Result<()> {
    let (device, other) = (Device::named("sim:sm_80")?, Device::named("sim:gfx942")?);
    let (x, halves, mut y) = (device.zeros::<f32>(8)?, device.zeros::<f16>(8)?, device.zeros::<f32>(1)?);
    let plan = Operation::dot().plan(&device, (&x, &x), &mut y)?;
    says(plan.run(&device, (&x, x.slice(1..)), &mut y), &["second operand has the shape [7]", "for the shape [8]"]);
    says(plan.run(&device, (&halves, &halves), &mut y), &["other types"]);
    says(plan.run(&other, (&x, &x), &mut y), &["sim:sm_80", "sim:gfx942"]);
    Ok(())
}
