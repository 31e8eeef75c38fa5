//! SwiGLU and GELU.

use crate::{Aim, Case, Element, Size};
use biplane::{Float, bf16};
use biplane_ops as ops;
use biplane_reference::{Tolerance, rows as reference};

/// Inputs lie within this of zero.
const SPREAD: f64 = 6.0;

pub(super) fn cases() -> Vec<Case> {
    let shapes = [
        (Size::Large, [8192, 14_336]),
        (Size::Odd, [4099, 5001]),
        (Size::Small, [1, 14_336]),
        (Size::Counted, [8, 4096]),
    ];
    let shapes = shapes.into_iter().flat_map(|(size, shape)| each::<bf16>(size, shape));
    shapes.chain(each::<f32>(Size::Edge, [6, 100])).collect()
}

fn each<T: Element + Float>(size: Size, shape: [usize; 2]) -> [Case; 3] {
    let forms =
        [("swiglu", reference::silu as fn(f64) -> f64), ("gelu", reference::gelu), ("gelu_tanh", reference::gelu_tanh)];
    forms.map(|(name, right)| {
        let mut case = Case::new(name, size);
        let x = case.input_with::<T, 2>("x", shape, |_, random| SPREAD * (2.0 * random - 1.0));
        let (up, y) = ((name == "swiglu").then(|| case.input::<T, 2>("up", shape)), case.output::<T, 2>("y", shape));
        if size == Size::Edge {
            case.spoil(x);
        }
        case.aims(Aim::STREAMING);
        case.call(move |stream, t| match up {
            Some(up) => ops::swiglu(stream, t.read(x), t.read(up), t.write(y)),
            None if name == "gelu" => ops::gelu(stream, t.read(x), t.write(y)),
            None => ops::gelu_tanh(stream, t.read(x), t.write(y)),
        });
        case.expect(y, Tolerance::rounding_to::<T>(3e-7 * SPREAD), 1, move |host, at| {
            vec![right(host.at(x, at)) * up.map_or(1.0, |up| host.at(up, at))]
        });
        case
    })
}
