//! Softmax and cross-entropy, and their gradients.

use super::SHAPES;
use crate::{Aim, Case, Element, Size};
use biplane::{Float, bf16, f16};
use biplane_ops::{self as ops, Loss, Targets};
use biplane_reference::{Tolerance, rows as reference};

/// Logits lie within this of zero.
const SPREAD: f64 = 8.0;
const IGNORED: f64 = -100.0;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, shape) in SHAPES.into_iter().chain([(Size::Edge, [6, 100])]) {
        for logarithm in [false, true] {
            cases.extend([forward::<bf16>(size, shape, logarithm), backward::<bf16>(size, shape, logarithm)]);
        }
    }
    for columns in [64, 1024, 32_768, 262_144] {
        cases.push(forward::<bf16>(Size::Large, [(1 << 27) / columns, columns], false));
    }
    cases.extend([
        forward::<f32>(Size::Large, [16_384, 4096], false),
        forward::<bf16>(Size::Small, [1, 131_072], false),
        forward::<bf16>(Size::Counted, [256, 64], false),
        forward::<bf16>(Size::Counted, [2, 32_768], false),
        forward::<bf16>(Size::Counted, [8, 5001], false),
        forward::<f16>(Size::Edge, [5, 1], false),
        forward::<f32>(Size::Edge, [5, 20_001], false),
        forward::<f32>(Size::Edge, [3, 0], false),
    ]);

    let vocabularies = [
        (Size::Large, [4096, 32_768]),
        (Size::Large, [1024, 128_256]),
        (Size::Odd, [1021, 50_257]),
        (Size::Small, [8, 32_768]),
        (Size::Counted, [2, 32_768]),
    ];
    for form in [Form::Loss, Form::Fused, Form::Backward] {
        cases.extend(vocabularies.map(|(size, shape)| cross_entropy::<bf16>(size, shape, form, Loss::Mean)));
        cases.push(cross_entropy::<f32>(Size::Edge, [12, 10], form, Loss::EachRow));
    }
    cases.extend([
        cross_entropy::<f32>(Size::Edge, [12, 10], Form::Fused, Loss::Mean),
        cross_entropy::<f32>(Size::Edge, [12, 10], Form::Backward, Loss::Sum),
        // Its one row is ignored.
        cross_entropy::<f32>(Size::Edge, [1, 10], Form::Fused, Loss::Mean),
        cross_entropy::<f32>(Size::Edge, [0, 10], Form::Loss, Loss::Mean),
    ]);
    cases
}

/// One rounding, after exponentials of numbers within twice [`SPREAD`].
fn tolerance<T: Float>(absolute: f64) -> Tolerance {
    Tolerance { absolute, relative: Tolerance::rounding_to::<T>(0.0).relative + 4e-6 }
}

fn logit(_: usize, random: f64) -> f64 {
    SPREAD * (2.0 * random - 1.0)
}

fn forward<T: Element + Float>(size: Size, shape: [usize; 2], logarithm: bool) -> Case {
    let mut case = Case::new(if logarithm { "log_softmax" } else { "softmax" }, size);
    let (x, y) = (case.input_with::<T, 2>("x", shape, logit), case.output::<T, 2>("y", shape));
    if size == Size::Edge {
        case.spoil(x);
    }
    case.aims(Aim::STREAMING);
    let call = if logarithm { ops::log_softmax } else { ops::softmax };
    case.call(move |stream, t| call(stream, t.read(x), t.write(y)));
    let (right, error) =
        if logarithm { (reference::log_softmax as fn(&_) -> _, 2e-6) } else { (reference::softmax as _, 0.0) };
    case.expect(y, tolerance::<T>(error), shape[1], move |host, row| right(&host.piece(x, shape[1], row)[..]));
    case
}

fn backward<T: Element + Float>(size: Size, shape @ [_, columns]: [usize; 2], logarithm: bool) -> Case {
    let mut case = Case::new(if logarithm { "log_softmax_backward" } else { "softmax_backward" }, size);
    let y = case.input_with::<T, 2>("y", shape, move |_, random| {
        let share = (0.5 + random) / columns as f64;
        if logarithm { share.ln() } else { share }
    });
    let (dy, dx) = (case.input::<T, 2>("dy", shape), case.output::<T, 2>("dx", shape));
    if size == Size::Edge {
        case.spoil(if logarithm { y } else { dy });
    }
    case.aims(Aim::STREAMING);
    let call = if logarithm { ops::log_softmax_backward } else { ops::softmax_backward };
    case.call(move |stream, t| call(stream, t.read(y), t.read(dy), t.write(dx)));
    let right = if logarithm { reference::log_softmax_backward } else { reference::softmax_backward };
    let error = tolerance::<T>(if logarithm { 1e-6 } else { 1e-6 / columns as f64 });
    case.expect(dx, error, columns, move |host, row| {
        right(&host.piece(y, columns, row), &host.piece(dy, columns, row))
    });
    case
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Loss,
    Fused,
    Backward,
}

/// Every fifth row is ignored, from the first on. Where each row has a loss, the first have special values.
fn cross_entropy<T: Element + Float>(size: Size, shape @ [rows, columns]: [usize; 2], form: Form, loss: Loss) -> Case {
    let names = ["cross_entropy", "cross_entropy_with_gradient", "cross_entropy_backward"];
    let mut case = Case::new(names[form as usize], size);
    let logits = case.input_with::<T, 2>("logits", shape, logit);
    let class = move |row: usize, random: f64| if row.is_multiple_of(5) { IGNORED } else { random * columns as f64 };
    let targets = case.input_with::<i64, 1>("targets", [rows], class);
    let (reduction, losses, divisor) = match loss {
        Loss::EachRow => ("none", rows, 1.0),
        Loss::Sum => ("sum", 1, 1.0),
        Loss::Mean => ("mean", 1, (rows - rows.div_ceil(5)) as f64),
    };
    case.parameter("reduction", reduction);
    case.note(reduction);
    if loss == Loss::EachRow {
        case.spoil(logits);
    }
    case.aims(if form == Form::Fused { &[Aim::FusedChain, Aim::Compilers, Aim::LeastBytes] } else { Aim::STREAMING });

    let scalars = match form {
        Form::Backward => case.input::<f32, 1>("loss_gradient", [losses]),
        _ => case.output("loss", [losses]),
    };
    let gradient = (form != Form::Loss).then(|| case.output::<T, 2>("gradient", shape));
    case.call(move |stream, t| {
        let (logits, targets) = (t.read(logits), Targets::new(t.buffer(targets)).loss(loss));
        match gradient.map(|gradient| t.write(gradient)) {
            None => ops::cross_entropy(stream, logits, targets, t.buffer_mut(scalars)),
            Some(gradient) if form == Form::Fused => {
                ops::cross_entropy_with_gradient(stream, logits, targets, t.buffer_mut(scalars), gradient)
            }
            Some(gradient) => ops::cross_entropy_backward(stream, logits, targets, t.buffer(scalars), gradient),
        }
    });

    let target = |class: f64| (class != IGNORED).then_some(class as usize);
    if form != Form::Backward {
        case.expect(scalars, tolerance::<f32>(2e-6), 1, move |host, at| {
            let of_row =
                |row| reference::cross_entropy(&host.piece(logits, columns, row), target(host.at(targets, row)));
            vec![if loss == Loss::EachRow { of_row(at) } else { (0..rows).map(of_row).sum::<f64>() / divisor }]
        });
    }
    if let Some(gradient) = gradient {
        // The target's element is a difference, which cancels only where there are few classes.
        let error = tolerance::<T>(if size == Size::Edge { 3e-7 } else { 0.0 });
        case.expect(gradient, error, columns, move |host, row| {
            let scale = if form == Form::Backward { host.at(scalars, row % losses) } else { 1.0 } / divisor;
            reference::cross_entropy_backward(&host.piece(logits, columns, row), target(host.at(targets, row)), scale)
        });
    }
    case
}
