//! Every product that a device advertises, and products that only some planes make.

use crate::{ONE, Values, each_device};
use cubecl_core::{
    self as cubecl,
    cmma::{Matrix, MatrixIdent, MatrixLayout, MmaDefinition},
    ir::{ElemType, features::MmaConfig},
    prelude::*,
};

/// Integers that both types hold exactly, with sums that do not round. Bytes span their whole range.
fn factors(ty: ElemType, len: u32, seed: i32) -> Vec<i32> {
    let (least, count) = match ty {
        ElemType::Int(_) => (-128, 256),
        ElemType::UInt(_) => (0, 256),
        _ => (-2, 5),
    };
    (0..len as i32).map(|position| least + (position * position / 3 + seed * position) % count).collect()
}

/// Gives `launch` A and B by rows, and checks that it leaves `A × B + 1`.
fn check(client: &Client, config: &MmaConfig, launch: impl FnOnce([BufferArg; 3], [usize; 3], [ElemType; 3])) {
    let &MmaConfig { a_type, b_type, cd_type, m, n, k } = config;
    let (a, b) = (factors(a_type, m * k, 7), factors(b_type, k * n, 11));
    let values = [a.clone(), b.clone(), vec![0; (m * n) as usize]].map(|values| Values::new(client, values));
    let [m, n, k] = [m, n, k].map(|side| side as usize);
    launch(values.each_ref().map(Values::arg), [m, n, k], [a_type, b_type, cd_type]);
    let sum = |at: usize| 1 + (0..k).map(|step| a[at / n * k + step] * b[step * n + at % n]).sum::<i32>();
    assert_eq!(values[2].read(), Vec::from_iter((0..m * n).map(sum)), "{config:?}");
}

#[cube]
fn stage<T: Numeric>(values: &[i32], #[comptime] len: usize) -> Shared<[T]> {
    let mut staged = Shared::new_aligned_slice(len, 32usize);
    for position in range_stepped(UNIT_POS as usize, len, CUBE_DIM as usize) {
        staged[position] = T::cast_from(values[position]);
    }
    staged
}

/// The last plane alone multiplies.
#[cube(launch)]
fn cooperative<A: Numeric, B: Numeric, C: Numeric>(
    a: &[i32],
    b: &[i32],
    sums: &mut [i32],
    #[comptime] sides: [usize; 3],
    #[define(A, B, C)] _types: [ElemType; 3],
) {
    let (m, n, k) = comptime![(sides[0], sides[1], sides[2])];
    let (a, b) = (stage::<A>(a, comptime![m * k]), stage::<B>(b, comptime![k * n]));
    let mut staged = Shared::<[C]>::new_aligned_slice(comptime![m * n], 32usize);
    sync_cube();
    // That is the same for all units of a plane, but Biplane has no proof.
    if i32::cast_from(UNIT_POS + PLANE_DIM >= CUBE_DIM) > sums[UNIT_POS as usize % 16] {
        let a = Matrix::<A>::from_slice(MatrixIdent::A, m, n, k, MatrixLayout::RowMajor, a.as_slice(), k as u32);
        let b = Matrix::<B>::from_slice(MatrixIdent::B, m, n, k, MatrixLayout::RowMajor, b.as_slice(), n as u32);
        let c = Matrix::<C>::from_value(MatrixIdent::Accumulator, m, n, k, MatrixLayout::Undefined, C::from_int(1));
        cmma::execute(&a, &b, &c, &c);
        cmma::store(staged.as_mut_slice(), &c, n as u32, MatrixLayout::RowMajor);
    }
    sync_cube();
    for position in range_stepped(UNIT_POS as usize, comptime![m * n], CUBE_DIM as usize) {
        sums[position] = i32::cast_from(staged[position]);
    }
}

#[test]
fn every_cooperative_product_is_right_in_one_plane_of_two() {
    each_device(|device, client| {
        for config in &client.features().matmul.cmma {
            check(client, config, |[a, b, sums], sides, types| {
                let units = CubeDim::new_1d(2 * device.plane_width() as u32);
                cooperative::launch(client, ONE, units, a, b, sums, sides, types);
            });
        }
    });
}

/// An operand's registers, from a matrix with rows of this length.
#[cube]
fn registers<A: Scalar, B: Scalar, C: Scalar, T: Numeric, N: Size>(
    product: &MmaDefinition<A, B, C>,
    values: &[i32],
    #[comptime] role: MatrixIdent,
    #[comptime] columns: usize,
) -> Array<Vector<T, N>> {
    let (count, lanes) = (product.vectors_per_lane(role), product.vector_size(role));
    let bytes = T::size();
    comptime![assert!(lanes * bytes <= 16, "libraries take a vector of registers for one load")];
    let mut registers = Array::new(count);
    for register in 0..count {
        let mut vector = Vector::empty();
        #[unroll]
        for lane in 0..lanes {
            let (row, column) = product.position_of_nth(UNIT_POS_PLANE, (register * lanes + lane) as u32, role);
            vector.insert(lane, T::cast_from(values[row as usize * columns + column as usize]));
        }
        registers[register] = vector;
    }
    registers
}

#[cube(launch)]
fn manual<A: Numeric, B: Numeric, C: Numeric>(
    a: &[i32],
    b: &[i32],
    sums: &mut [i32],
    #[comptime] sides: [usize; 3],
    #[define(A, B, C)] _types: [ElemType; 3],
) {
    let (m, n, k) = comptime![(sides[0], sides[1], sides[2])];
    let product = MmaDefinition::<A, B, C>::new(m, n, k);
    let (count, lanes) =
        (product.vectors_per_lane(MatrixIdent::Accumulator), product.vector_size(MatrixIdent::Accumulator));
    let size!(NA) = product.vector_size(MatrixIdent::A);
    let size!(NB) = product.vector_size(MatrixIdent::B);
    let size!(NC) = lanes;
    let a = registers::<A, B, C, A, NA>(&product, a, MatrixIdent::A, k);
    let b = registers::<A, B, C, B, NB>(&product, b, MatrixIdent::B, n);
    let mut c = Array::<Vector<C, NC>>::new(count);
    for register in 0..count {
        c[register] = Vector::new(C::from_int(1));
    }
    let d = product.execute(&a, &b, &c);
    for register in 0..count {
        #[unroll]
        for lane in 0..lanes {
            let slot = (register * lanes + lane) as u32;
            let (row, column) = product.position_of_nth(UNIT_POS_PLANE, slot, MatrixIdent::Accumulator);
            sums[row as usize * n + column as usize] = i32::cast_from(d[register].extract(lane));
        }
    }
}

#[test]
fn every_manual_product_is_right() {
    each_device(|device, client| {
        for config in &client.features().matmul.mma {
            check(client, config, |[a, b, sums], sides, types| {
                manual::launch(client, ONE, CubeDim::new_1d(device.plane_width() as u32), a, b, sums, sides, types);
            });
        }
    });
}
