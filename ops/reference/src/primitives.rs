//! Views, reductions and orders, with PyTorch's treatment of NaN.

use biplane::Number;
use std::cmp::Ordering;

/// Each index of a shape, in row-major order.
pub fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |mut number: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (number, index[axis]) = (number / shape[axis], number % shape[axis]);
        }
        index
    })
}

/// Where an element lies.
pub fn offset<const N: usize>(index: [usize; N], strides: [usize; N]) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

/// The strides of a row-major tensor.
pub fn dense<const N: usize>(shape: [usize; N]) -> [usize; N] {
    std::array::from_fn(|axis| shape[axis + 1..].iter().product())
}

/// The elements of a view, in row-major order.
pub fn view<T: Copy, const N: usize>(data: &[T], shape: [usize; N], strides: [usize; N]) -> Vec<T> {
    indices(shape).map(|index| data[offset(index, strides)]).collect()
}

/// For each element of a result, those of a row-major tensor that it is made of.
pub fn groups<T: Copy, const N: usize>(values: &[T], shape: [usize; N], result: [usize; N]) -> Vec<Vec<T>> {
    let reduced = std::array::from_fn(|axis| if result[axis] == 1 { shape[axis] } else { 1 });
    let strides = dense(shape);
    let group = |first: usize| indices(reduced).map(|index| values[first + offset(index, strides)]).collect();
    indices(result).map(|index| group(offset(index, strides))).collect()
}

fn is_nan<T: Number>(value: &T) -> bool {
    value.partial_cmp(value).is_none()
}

/// The position of the first NaN, or else of the first element that none is `beyond`.
pub fn first_extreme<T: Number>(values: &[T], beyond: Ordering) -> usize {
    let better =
        |best: usize, next: usize| if values[next].partial_cmp(&values[best]) == Some(beyond) { next } else { best };
    values.iter().position(is_nan).unwrap_or_else(|| (0..values.len()).fold(0, better))
}

/// The positions in the order of a stable sort. NaN is greater than any number.
pub fn sorted_positions<T: Number>(keys: &[T], descending: bool) -> Vec<usize> {
    let rising = |a: &T, b: &T| a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
    let mut pairs: Vec<_> = keys.iter().copied().zip(0..).collect();
    pairs.sort_by(|(a, _), (b, _)| if descending { rising(b, a) } else { rising(a, b) });
    pairs.into_iter().map(|(_, position)| position).collect()
}

/// The sum of each element and those before it.
pub fn running_sums(values: &[f64]) -> Vec<f64> {
    let add = |sum: &mut f64, value: &f64| {
        *sum += value;
        Some(*sum)
    };
    values.iter().scan(0.0, add).collect()
}
