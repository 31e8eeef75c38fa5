//! RMSNorm and LayerNorm, and their gradients.

use super::SHAPES;
use crate::{Aim, Case, Element, Size};
use biplane::{Float, bf16};
use biplane_ops::{self as ops, Norm, NormBackward};
use biplane_reference::{Tolerance, rows as reference};

const EPSILON: f32 = 1e-5;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for centres in [false, true] {
        for (size, shape) in SHAPES.into_iter().chain([(Size::Edge, [6, 100])]) {
            cases.extend([false, true].map(|adds| forward::<bf16>(size, shape, centres, adds)));
        }
        // The sums of the threads' columns are a fixed cost, which only many rows make small.
        let shapes = SHAPES.map(|(size, shape)| (size, if size == Size::Counted { [320, 4096] } else { shape }));
        cases.extend(shapes.map(|(size, shape)| backward::<bf16>(size, shape, centres, false)));
        cases.extend([false, true].map(|spoils| backward::<f32>(Size::Edge, [6, 100], centres, spoils)));
        let others = [(Size::Large, [65_536, 768]), (Size::Edge, [6, 1]), (Size::Edge, [0, 8])];
        cases.extend(others.map(|(size, shape)| forward::<f32>(size, shape, centres, false)));
    }
    cases
}

/// RMSNorm has weights, and LayerNorm also biases.
fn forward<T: Element + Float>(size: Size, shape @ [_, columns]: [usize; 2], centres: bool, adds: bool) -> Case {
    let names = [["rms_norm", "residual_rms_norm"], ["layer_norm", "residual_layer_norm"]];
    let mut case = Case::new(names[usize::from(centres)][usize::from(adds)], size);
    let x = case.input::<T, 2>("x", shape);
    let residual = adds.then(|| (case.input::<T, 2>("residual", shape), case.output::<T, 2>("sum", shape)));
    let weight = case.input::<T, 1>("weight", [columns]);
    let bias = centres.then(|| case.input::<T, 1>("bias", [columns]));
    let y = case.output::<T, 2>("y", shape);
    if size == Size::Edge {
        case.spoil(x);
    }
    bias.into_iter().chain([weight]).for_each(|shared| case.cached(shared));
    case.parameter("epsilon", EPSILON);
    case.aims(Aim::STREAMING);
    case.aims(if adds { &[Aim::FusedChain] } else { &[] });
    case.call(move |stream, t| {
        let mut norm = Norm::new(EPSILON).weight(t.buffer(weight));
        if let Some(bias) = bias {
            norm = norm.bias(t.buffer(bias));
        }
        if let Some((residual, sum)) = residual {
            norm = norm.residual_into(t.read(residual), t.write(sum));
        }
        (if centres { ops::layer_norm } else { ops::rms_norm })(stream, t.read(x), t.write(y), norm)
    });

    let input = move |host: &crate::Host, row: usize| {
        let x = host.piece(x, columns, row);
        let Some((residual, _)) = residual else { return x };
        x.iter()
            .zip(host.piece(residual, columns, row))
            .map(|(x, other)| T::from_double(x + other).to_double())
            .collect()
    };
    // A peer may normalise the sum before it is rounded, which moves each element by up to three roundings of one.
    let rounding = if adds { 3.0 * Tolerance::rounding_to::<T>(0.0).relative } else { 0.0 };
    case.expect(y, Tolerance::rounding_to::<T>(2e-6 + rounding), columns, move |host, row| {
        let (weight, bias) = (host.all(weight), bias.map(|bias| host.all(bias)));
        let norm = reference::Norm { centres, epsilon: EPSILON.into(), weight: Some(&weight), bias: bias.as_deref() };
        norm.forward(&input(host, row))
    });
    if let Some((_, sum)) = residual {
        case.expect(sum, Tolerance::rounding_to::<T>(0.0), columns, input);
    }
    case
}

fn backward<T: Element + Float>(size: Size, shape @ [rows, columns]: [usize; 2], centres: bool, spoils: bool) -> Case {
    let mut case = Case::new(if centres { "layer_norm_backward" } else { "rms_norm_backward" }, size);
    let (x, dy) = (case.input::<T, 2>("x", shape), case.input::<T, 2>("dy", shape));
    let weight = case.input::<T, 1>("weight", [columns]);
    let (dx, weight_gradient) = (case.output::<T, 2>("dx", shape), case.output::<T, 1>("weight_gradient", [columns]));
    let bias_gradient = centres.then(|| case.output::<T, 1>("bias_gradient", [columns]));
    if spoils {
        case.spoil(x);
    }
    case.cached(weight);
    case.parameter("epsilon", EPSILON);
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| {
        let mut norm =
            NormBackward::new(EPSILON).weight(t.buffer(weight)).weight_gradient(t.buffer_mut(weight_gradient));
        if let Some(bias_gradient) = bias_gradient {
            norm = norm.bias_gradient(t.buffer_mut(bias_gradient));
        }
        let call = if centres { ops::layer_norm_backward } else { ops::rms_norm_backward };
        call(stream, t.read(x), t.read(dy), t.write(dx), norm)
    });

    let plain = reference::Norm { centres, epsilon: EPSILON.into(), weight: None, bias: None };
    case.expect(dx, Tolerance::rounding_to::<T>(2e-6), columns, move |host, row| {
        let (weight, [x, dy]) = (host.all(weight), [x, dy].map(|all| host.piece(all, columns, row)));
        reference::Norm { weight: Some(&weight), ..plain }.backward(&x, &dy)
    });
    for (which, gradient) in [weight_gradient].into_iter().chain(bias_gradient).enumerate() {
        case.expect(gradient, Tolerance::rounding_to::<T>(1e-6 * rows as f64), columns, move |host, _| {
            plain.parameter_gradients((0..rows).map(|row| [x, dy].map(|all| host.piece(all, columns, row))), columns)
                [which]
                .clone()
        });
    }
    case
}
