//! Products and other contractions.

use crate::{Aim, Case, Element, Host, Operand, Size};
use biplane::{Float, bf16, f16, fuse};
use biplane_ops::{
    activation::gelu_tanh,
    contraction::{At, Factor, Operation, store_with},
};
use biplane_reference::{Tolerance, contraction::Nest};

/// The elements of a result that are checked together.
const PIECE: usize = 16;

pub(super) trait Tested: Element + Float + Factor<Sum = f32> {}

impl<T: Element + Float + Factor<Sum = f32>> Tested for T {}

/// Expects a result whose elements are each a sum of so many terms.
pub(super) fn expect<T: Tested, const N: usize>(
    case: &mut Case,
    result: Operand<T, N>,
    terms: usize,
    element: impl Fn(&Host, usize) -> f64 + 'static,
) {
    // Each addition rounds a sum that grows as the root of its terms, and matrix instructions round towards zero.
    let tolerance = Tolerance::rounding_to::<T>(1e-6 + 2e-7 * terms as f64 + 1e-9 * (terms as f64).powf(1.5));
    let len: usize = result.shape.iter().product();
    case.expect(result, tolerance, PIECE, move |host, piece| {
        (piece * PIECE..len.min((piece + 1) * PIECE)).map(|at| element(host, at)).collect()
    });
}

/// An element of the product of two inputs.
fn product<T, const A: usize, const B: usize>(
    sizes: [usize; 4],
    is_transposed: bool,
    (a, b): (Operand<T, A>, Operand<T, B>),
) -> impl Fn(&Host, usize) -> f64 {
    let nest = Nest::product(sizes, is_transposed);
    move |host, element| {
        nest.element(element, |operand, at, _| if operand == 0 { host.at(a, at) } else { host.at(b, at) })
    }
}

fn matmul<T: Tested>(size: Size, [m, n, k]: [usize; 3], transposed_b: bool) -> Case {
    let mut case = Case::new("matmul", size);
    let (a, b) = (case.input::<T, 2>("a", [m, k]), case.input::<T, 2>("b", if transposed_b { [n, k] } else { [k, n] }));
    let c = case.output::<T, 2>("c", [m, n]);
    case.parameter("transposed_b", transposed_b);
    case.note(format!("by {k}x{n}{}", if transposed_b { " transposed" } else { "" }));
    case.flops(2 * m * n * k);
    case.aims(&[Aim::AnyProduct]);
    if T::NAME == "bf16" && m.min(n).min(k) >= 4096 {
        case.aims(&[Aim::LargeProduct]);
    }
    let order = if transposed_b { [1, 0] } else { [0, 1] };
    case.call(move |stream, t| {
        t.contract(stream, &Operation::matmul(), (t.read(a), t.read(b).permute(order)?), t.write(c))
    });
    expect(&mut case, c, k, product([1, m, n, k], transposed_b, (a, b)));
    case
}

fn batched_matmul(size: Size, [batch, m, n, k]: [usize; 4]) -> Case {
    let mut case = Case::new("batched_matmul", size);
    let (a, b) = (case.input::<bf16, 3>("a", [batch, m, k]), case.input::<bf16, 3>("b", [batch, k, n]));
    let c = case.output::<bf16, 3>("c", [batch, m, n]);
    case.note(format!("by {k}x{n}"));
    case.flops(2 * batch * m * n * k);
    case.aims(&[Aim::AnyProduct]);
    case.call(move |stream, t| t.contract(stream, &Operation::batched_matmul(), (t.read(a), t.read(b)), t.write(c)));
    expect(&mut case, c, k, product([batch, m, n, k], false, (a, b)));
    case
}

fn matmul_bias_gelu(size: Size, [m, n, k]: [usize; 3]) -> Case {
    let mut case = Case::new("matmul_bias_gelu", size);
    let (a, b) = (case.input::<bf16, 2>("a", [m, k]), case.input::<bf16, 2>("b", [k, n]));
    let (bias, c) = (case.input::<bf16, 1>("bias", [n]), case.output::<bf16, 2>("c", [m, n]));
    case.note(format!("by {k}x{n}"));
    case.flops(2 * m * n * k);
    case.aims(&[Aim::Epilogue]);
    case.call(move |stream, t| {
        let activate = fuse!([bias: &[bf16] = t.buffer(bias)] |sum: f32, at: At| {
            bf16::from_f32(gelu_tanh(sum + bias[at.column].to_f32()))
        });
        t.contract(stream, &Operation::matmul(), (t.read(a), t.read(b)), store_with(t.write(c), activate))
    });
    let sum = product([1, m, n, k], false, (a, b));
    expect(&mut case, c, k, move |host, at| {
        let x = sum(host, at) + host.at(bias, at % n);
        0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3))).tanh())
    });
    case
}

fn matvec<T: Tested>(size: Size, [m, k]: [usize; 2]) -> Case {
    let mut case = Case::new("matvec", size);
    let (a, x, y) = (case.input::<T, 2>("a", [m, k]), case.input::<T, 1>("x", [k]), case.output::<T, 1>("y", [m]));
    if size == Size::Edge {
        case.spoil(a);
    }
    case.cached(x);
    case.flops(2 * m * k);
    case.aims(&[Aim::AnyProduct, Aim::LeastBytes]);
    case.call(move |stream, t| biplane_ops::matvec(stream, t.read(a), t.read(x), t.write(y)));
    expect(&mut case, y, k, product([1, m, 1, k], false, (a, x)));
    case
}

pub(super) fn cases() -> Vec<Case> {
    use Size::{Counted, Edge, Large, Odd, Small};
    vec![
        matmul::<bf16>(Large, [8192; 3], true),
        matmul::<bf16>(Large, [4096; 3], false),
        matmul::<f16>(Large, [4096; 3], true),
        matmul::<f32>(Large, [4096; 3], false),
        // Thin, on either side of the change of schedule, and with a long k.
        matmul::<bf16>(Large, [4, 14336, 4096], true),
        matmul::<bf16>(Large, [1, 14336, 4096], false),
        matmul::<bf16>(Large, [8, 14336, 4096], true),
        matmul::<bf16>(Large, [32, 14336, 4096], true),
        matmul::<bf16>(Large, [256, 256, 65536], true),
        matmul::<bf16>(Odd, [4093, 4099, 4091], false),
        matmul::<bf16>(Odd, [3000, 5000, 1000], true),
        matmul::<bf16>(Odd, [2048, 50257, 768], true),
        matmul::<bf16>(Small, [512; 3], true),
        matmul::<bf16>(Edge, [37, 29, 45], true),
        matmul::<f32>(Edge, [3, 70, 19], false),
        matmul::<f32>(Edge, [5, 6, 0], false),
        batched_matmul(Large, [128, 1024, 1024, 128]),
        batched_matmul(Odd, [96, 197, 64, 197]),
        batched_matmul(Edge, [3, 17, 24, 16]),
        matmul_bias_gelu(Large, [16384, 4096, 128]),
        matmul_bias_gelu(Large, [16384, 3072, 256]),
        matmul_bias_gelu(Edge, [20, 24, 16]),
        matvec::<bf16>(Large, [14336, 4096]),
        matvec::<f32>(Large, [4096, 16384]),
        matvec::<bf16>(Odd, [50257, 1601]),
        matvec::<bf16>(Small, [2048, 2048]),
        matvec::<bf16>(Counted, [64, 2048]),
        matvec::<f32>(Edge, [7, 33]),
    ]
}
