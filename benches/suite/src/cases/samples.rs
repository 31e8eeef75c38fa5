//! Four short kernels, as a user would first write them. `cargo xtask bench compile` compiles the same ones.

use crate::{Aim, Case, Size};
use biplane::bf16;
use biplane_benches::{
    kernels::{self, COLUMNS, EPSILON, TILE},
    problem::Kernel,
};
use biplane_reference::Tolerance;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, len) in [(Size::Large, Kernel::Saxpy.card_size()), (Size::Counted, 8192), (Size::Edge, 1028)] {
        cases.push(saxpy(size, len));
    }
    for (size, rows) in [(Size::Large, Kernel::Softmax.card_size()), (Size::Counted, 4), (Size::Edge, 5)] {
        cases.extend([softmax(size, rows), rms_norm(size, 2 * rows)]);
    }
    cases.extend([product(Size::Large, Kernel::Product.card_size()), product(Size::Edge, TILE)]);
    cases
}

fn saxpy(size: Size, len: usize) -> Case {
    let mut case = Case::new("sample_saxpy", size);
    let (x, y) = (case.input::<f32, 1>("x", [len]), case.input::<f32, 1>("y", [len]));
    case.parameter("a", 1.5);
    case.aims(&[Aim::LeastBytes]);
    case.call(move |stream, t| {
        Ok(stream.launch(Kernel::Saxpy.grid(stream, len), kernels::saxpy(1.5, t.buffer(x), t.buffer_mut(y)))?)
    });
    case.expect(y, Tolerance::rounding_to::<f32>(1e-6), 1, move |host, at| vec![host.at(y, at) + 1.5 * host.at(x, at)]);
    case
}

fn softmax(size: Size, rows: usize) -> Case {
    let mut case = Case::new("sample_softmax", size);
    let (x, y) = (case.input::<f32, 2>("x", [rows, COLUMNS]), case.output::<f32, 2>("y", [rows, COLUMNS]));
    case.aims(&[Aim::LeastBytes]);
    case.call(move |stream, t| {
        Ok(stream.launch(Kernel::Softmax.grid(stream, rows), kernels::softmax(t.buffer(x), t.buffer_mut(y)))?)
    });
    case.expect(y, Tolerance { absolute: 0.0, relative: 1e-5 }, COLUMNS, move |host, row| {
        let powers: Vec<_> = host.piece(x, COLUMNS, row).into_iter().map(f64::exp).collect();
        let total: f64 = powers.iter().sum();
        powers.iter().map(|power| power / total).collect()
    });
    case
}

fn rms_norm(size: Size, rows: usize) -> Case {
    let mut case = Case::new("sample_rms_norm", size);
    let x = case.input::<bf16, 2>("x", [rows, COLUMNS]);
    let weights = case.input::<bf16, 1>("weights", [COLUMNS]);
    let y = case.output::<bf16, 2>("y", [rows, COLUMNS]);
    if size == Size::Edge {
        case.spoil(x);
    }
    case.cached(weights);
    case.parameter("epsilon", EPSILON);
    case.aims(&[Aim::LeastBytes]);
    case.call(move |stream, t| {
        let call = kernels::rms_norm(t.buffer(x), t.buffer(weights), t.buffer_mut(y));
        Ok(stream.launch(Kernel::RmsNorm.grid(stream, rows), call)?)
    });
    case.expect(y, Tolerance::rounding_to::<bf16>(1e-5), COLUMNS, move |host, row| {
        let row = host.piece(x, COLUMNS, row);
        let divisor = (row.iter().map(|x| x * x).sum::<f64>() / COLUMNS as f64 + f64::from(EPSILON)).sqrt();
        row.iter().zip(host.all(weights)).map(|(x, weight)| x * weight / divisor).collect()
    });
    case
}

fn product(size: Size, side: usize) -> Case {
    let mut case = Case::new("sample_product", size);
    let (a, b) = (case.input::<bf16, 2>("a", [side; 2]), case.input::<bf16, 2>("b", [side; 2]));
    let c = case.output::<f32, 2>("c", [side; 2]);
    case.flops(2 * side.pow(3));
    case.only_on(|target| {
        let mut elements = target.matrix_instructions.iter().flat_map(|instruction| instruction.elements);
        elements.any(|element| element.to_string() == "bf16")
    });
    case.call(move |stream, t| {
        let call = kernels::product(t.buffer(a), t.buffer(b), t.buffer_mut(c), side, side);
        Ok(stream.launch(Kernel::Product.grid(stream, side), call)?)
    });
    case.expect(c, Tolerance::rounding_to::<f32>(1e-6 * side as f64), 1, move |host, at| {
        vec![(0..side).map(|k| host.at(a, at / side * side + k) * host.at(b, at % side * side + k)).sum()]
    });
    case
}
