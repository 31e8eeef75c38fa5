//! Closures over strided and broadcast tensors.

use crate::support::{Layout, Sample, assert_frugal, assert_same, refusal, share_out, written};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::{Result, copy, elementwise, update};
use biplane_reference::primitives::view;

fn mixed(device: &Device, [out, a, b]: [Layout<3>; 3]) -> Result<()> {
    let spread =
        std::array::from_fn(
            |axis| if b.shape[axis] == 1 { 0 } else { biplane_reference::primitives::dense(b.shape)[axis] },
        );
    let (a, b) = (Sample::<f32, 3>::new(device, a, 1)?, Sample::<bf16, 3>::new(device, b, 2)?);
    let f = fuse!(|(a, b): (f32, bf16)| f16::from_f32(if a > 0.0 { 20.0 * a + b.to_f32() } else { b.to_f32() }));
    let found = written(device, out, |out| elementwise(device, out, (a.arg(), b.arg()), f))?;
    let pairs = a.values.iter().zip(view(&b.values, out.shape, spread));
    let right: Vec<_> = pairs.map(|(&a, b)| f16::from_f32(20.0 * a.max(0.0) + b.to_f32())).collect();
    assert_same(&found, &right);
    Ok(())
}

#[test]
fn any_layouts_meet_at_the_same_positions() {
    let (dense, strided) = (Layout::dense, Layout::strided);
    let cases = [
        [dense([2, 8, 128]); 3],
        [dense([1, 1, 1]); 3],
        [dense([3, 0, 5]); 3],
        [dense([1, 3, 1]); 3],
        [dense([7, 11, 13]); 3],
        [dense([1, 1, 1027]); 3],
        [dense([7, 11, 13]).from(1), dense([7, 11, 13]).from(2), dense([7, 11, 13])],
        [dense([4, 4, 64]), dense([4, 4, 64]).from(3), dense([1, 1, 64])],
        [dense([5, 6, 20]), dense([5, 6, 20]), dense([5, 6, 1])],
        [dense([5, 7, 9]), dense([5, 7, 9]), dense([1, 7, 1])],
        [strided([3, 5, 8], [80, 13, 1]), strided([3, 5, 8], [100, 17, 2]), dense([1, 1, 1])],
        [dense([2, 132, 40]), strided([2, 132, 40], [5280, 1, 132]), dense([1, 1, 40])],
        [dense([37, 2, 35]), strided([37, 2, 35], [1, 37, 74]), dense([37, 2, 35])],
        [dense([2, 3, 1100]), strided([2, 3, 1100], [3300, 1, 3]), dense([1, 3, 1])],
        [strided([6, 4, 9], [1, 54, 6]), strided([6, 4, 9], [1, 54, 6]), dense([6, 4, 9])],
        // Peeled rows.
        [dense([3, 3, 301]), dense([3, 3, 301]), dense([1, 1, 301])],
        [strided([2, 5, 256], [1302, 259, 1]), strided([2, 5, 256], [1302, 259, 1]), dense([2, 5, 1])],
    ];
    share_out(&cases, mixed);
}

#[test]
fn a_long_line_is_covered_to_its_last_element() {
    share_out(&[(0, (1 << 20) + 1500 + 3), (1, (1 << 18) + 777)], |device, (start, len)| {
        let values: Vec<u32> = (0..(start + len) as u32).collect();
        let mut buffer = device.upload(&values)?;
        update(device, &mut buffer.slice_mut(start..), (), fuse!(|old: u32, (): ()| old + 5))?;
        let right: Vec<_> = values.iter().map(|&old| if (old as usize) < start { old } else { old + 5 }).collect();
        assert_same(&buffer.to_vec()?, &right);
        Ok(())
    });
}

#[test]
fn lanes_pool_the_narrower_tensors_of_a_long_line() {
    share_out(&[(1 << 19) + 1027], |device, len| {
        let (wide, pairs): (Vec<_>, Vec<_>) = (0..len).map(|at| (at as u64, [at as u8, (at >> 8) as u8])).unzip();
        let (mut sums, mut moved) = (device.upload(&vec![7_u32; len])?, device.zeros::<[u8; 2]>(len)?);
        let f = fuse!(|(sum, _): (u32, [u8; 2]), (wide, pair): (u64, [u8; 2])| (sum + wide as u32, pair));
        update(device, (&mut sums, &mut moved), (&device.upload(&wide)?, &device.upload(&pairs)?), f)?;
        assert_same(&sums.to_vec()?, &Vec::from_iter(7..7 + len as u32));
        assert_same(&moved.to_vec()?, &pairs);
        Ok(())
    });
}

#[test]
fn nested_tuples_hold_any_number_of_tensors() {
    type Eight = (u8, (f32, i64, u8), i64, f32, (u8, f32));
    share_out(&[37, 64], |device, len| {
        let (bytes, wide) = (device.upload(&vec![3_u8; len])?, device.upload(&(0..len as i64).collect::<Vec<_>>())?);
        let (one, mut sums, mut old) =
            (device.upload(&[0.5_f32])?, device.upload(&vec![1.0_f64; len])?, device.zeros::<i16>(len)?);
        let f = fuse!(|(sum, _): (f64, i16), (a, (b, c, d), e, f, (g, h)): Eight| {
            (sum + f64::from(a * d + g) + (c * e) as f64 + f64::from(b + f * h), sum as i16)
        });
        update(device, (&mut sums, &mut old), (&bytes, (&one, &wide, &bytes), &wide, &one, (&bytes, &one)), f)?;
        assert_same(&sums.to_vec()?, &(0..len).map(|i| 13.75 + (i * i) as f64).collect::<Vec<_>>());
        assert_same(&old.to_vec()?, &vec![1; len]);
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_fit_are_refused() {
    share_out(&[()], |device, ()| {
        let (input, mut out, mut other) = (device.zeros::<f32>(5)?, device.zeros::<f32>(6)?, device.zeros::<f32>(7)?);
        let queued = elementwise(device, &mut out, &input, fuse!(|x: f32| x));
        assert_mentions(&refusal(device, queued), &["[5]", "broadcast", "[6]"]);
        let queued = elementwise(device, (&mut out, &mut other), (), fuse!(|(): ()| (0.0_f32, 0.0_f32)));
        assert_mentions(&refusal(device, queued), &["elementwise", "[7]", "[6]"]);
        Ok(())
    });
}

#[test]
fn each_byte_moves_once_in_wide_accesses() {
    const SHAPE: [usize; 3] = [4, 16, 256];
    const LEN: usize = 4 * 16 * 256;
    assert_frugal(3 * 2 * LEN, |device| {
        // The rows of the input have gaps, so that not all the axes join.
        let (a, b, mut out) = (device.zeros::<bf16>(LEN)?, device.zeros::<bf16>(2 * LEN)?, device.alloc::<bf16>(LEN)?);
        let inputs = (TensorArg::new(&a, SHAPE)?, TensorArg::with_strides(&b, SHAPE, [8192, 512, 1])?);
        let f = fuse!(|(a, b): (bf16, bf16)| if a > b { a * b } else { bf16::from_f32(a.to_f32().exp()) });
        elementwise(device, TensorMutArg::new(&mut out, SHAPE)?, inputs, f)
    });
}

#[test]
fn odd_rows_are_wide_between_their_ends() {
    const SHAPE: [usize; 2] = [8, 4001];
    assert_frugal(2 * 2 * 8 * 4001, |device| {
        let (x, mut out) = (device.zeros::<bf16>(8 * 4009)?, device.alloc::<bf16>(8 * 4001)?);
        copy(device, TensorMutArg::new(&mut out, SHAPE)?, TensorArg::with_strides(&x, SHAPE, [4009, 1])?)
    });
}

#[test]
fn a_transposed_input_is_wide_too_in_an_update() {
    assert_frugal(3 * 4 * 128 * 64, |device| {
        let (mut values, other) = (device.zeros::<f32>(128 * 64)?, device.zeros::<f32>(128 * 64)?);
        let other = TensorArg::new(&other, [64, 128])?.permute([1, 0])?;
        let f = fuse!(|old: f32, other: f32| if old > other { old.ln() } else { other });
        update(device, TensorMutArg::new(&mut values, [128, 64])?, other, f)
    });
}
