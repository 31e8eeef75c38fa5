//! Offsets and counts that do not fit 32 bits, and graphs.

use crate::support::{assert_same, share_out};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{Order, Result, argmax, compact, copy, cumsum, embedding, sort, sum, transpose};

#[test]
fn rows_may_lie_gigabytes_apart() {
    share_out(&[()], |device, ()| {
        let (mut far, values) = (device.alloc::<u8>((1 << 32) + 48)?, (0..144).collect::<Vec<u8>>());
        let mut far = TensorMutArg::with_strides(&mut far, [3, 48], [1 << 31, 1])?;
        copy(device, far.reborrow(), TensorArg::new(&device.upload(&values)?, [3, 48])?)?;
        let (mut sums, mut row) = (device.alloc::<u32>(3)?, device.alloc::<u8>(48)?);
        sum(device, TensorMutArg::new(&mut sums, [3, 1])?, far.view())?;
        assert_eq!(sums.to_vec()?, [1128, 3432, 5736]);
        embedding(device, TensorMutArg::new(&mut row, [1, 48])?, far.view(), &device.upload(&[2])?)?;
        assert_same(&row.to_vec()?, &values[96..]);
        Ok(())
    });
}

/// These are too long to run, so they are only compiled and checked against the limits of a grid.
#[test]
fn over_four_billion_elements_can_be_queued() {
    const LEN: usize = (1 << 32) + (1 << 16);
    share_out(&["transpose", "argmax", "cumsum", "compact"], |device, name| {
        let (one, mut out, mut found) =
            (device.alloc::<u8>(1 << 17)?, device.alloc::<u8>(LEN)?, device.alloc::<u64>(1)?);
        let line = TensorArg::with_strides(&one, [LEN], [0])?;
        let graph = device.capture(|stream| match name {
            "transpose" => {
                let shape = [LEN >> 16, 1 << 16];
                transpose(stream, TensorMutArg::new(&mut out, shape)?, line.restride([shape[1], shape[0]], [0, 1])?)
            }
            "argmax" => argmax(stream, TensorMutArg::new(&mut found, [1])?, line),
            "cumsum" => cumsum(stream, TensorMutArg::new(&mut out, [LEN])?, line),
            _ => compact(stream, &mut stream.alloc(9)?, &mut found, &out, fuse!(|byte: u8| byte > 7)),
        })?;
        assert!(!graph.compilations().collect::<biplane::Result<Vec<_>>>()?.is_empty());
        Ok(())
    });
}

#[test]
fn a_graph_clears_its_own_scratch_at_each_replay() {
    share_out(&[()], |device, ()| {
        const LEN: usize = 9000;
        let (mut keys, mut sorted, mut sums) =
            (device.zeros::<u8>(LEN)?, device.alloc::<u8>(LEN)?, device.alloc::<u32>(LEN)?);
        let mut graph = device.capture(|stream| -> Result<()> {
            sort(stream, &mut sorted, &keys, Order::Ascending)?;
            cumsum(stream, TensorMutArg::new(&mut sums, [LEN])?, TensorArg::new(&sorted, [LEN])?)
        })?;
        for step in [3, 200] {
            let mut values: Vec<_> = (0..LEN).map(|at| (at * step) as u8).collect();
            device.write(&mut keys, &values)?;
            device.replay(&mut graph)?;
            values.sort_unstable();
            let add =
                |sum: &mut u32, &value: &u8| Some(std::mem::replace(sum, *sum + u32::from(value)) + u32::from(value));
            assert_same(&sums.to_vec()?, &values.iter().scan(0, add).collect::<Vec<_>>());
        }
        Ok(())
    });
}
