//! Reading at indices.

use crate::support::{Layout, Sample, assert_frugal, assert_same, refusal, share_out, written};
use biplane::{
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::{embedding, gather, index_select};
use biplane_reference::primitives::{dense, indices, offset};

#[test]
fn slices_are_selected_along_any_axis() {
    let cases = [
        (Layout::dense([9, 2, 24]), 0, 13),
        (Layout::dense([9, 1, 64]), 0, 1),
        (Layout::dense([9, 1, 601]), 0, 10),
        (Layout::dense([3, 5, 7]), 1, 11),
        (Layout::dense([3, 5, 7]), 2, 16),
        (Layout::dense([3, 8, 7]), 2, 1),
        (Layout::dense([1, 1, 1]), 1, 1),
        (Layout::dense([1, 1, 50]), 2, 301),
        (Layout::dense([4, 2, 8]), 1, 0),
        (Layout::strided([4, 6, 8], [1, 4, 24]).from(1), 1, 5),
    ];
    share_out(&cases, |device, (layout, axis, count)| {
        let source = Sample::<bf16, 3>::new(device, layout, 3)?;
        let picks: Vec<i64> = (0..count).map(|i| ((7 * i + 3) % layout.shape[axis]) as i64).collect();
        let (ids, mut shape) = (device.upload(&picks)?, layout.shape);
        shape[axis] = count;
        let found = written(device, Layout::dense(shape), |out| index_select(device, out, source.arg(), axis, &ids))?;
        let pick = |mut index: [usize; 3]| {
            index[axis] = picks[index[axis]] as usize;
            source.values[offset(index, dense(layout.shape))]
        };
        assert_same(&found, &indices(shape).map(pick).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn each_element_can_have_its_own_index() {
    share_out(&[([4, 16], 1), ([9, 8], 0), ([3, 1], 1), ([1, 7], 0)], |device, (shape, axis)| {
        let source = Sample::<f32, 2>::with(device, Layout::dense([5, 10]), |at| at as f32)?;
        let picks = Sample::<i32, 2>::with(device, Layout::dense(shape), |at| (at * at % [5, 10][axis]) as i32)?;
        let found = written(device, Layout::dense(shape), |out| gather(device, out, source.arg(), axis, picks.arg()))?;
        let pick = |(mut index, &pick): ([usize; 2], &i32)| {
            index[axis] = pick as usize;
            offset(index, [10, 1]) as f32
        };
        assert_same(&found, &indices(shape).zip(&picks.values).map(pick).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_bad_id_is_a_fault_that_names_it() {
    share_out(&[(4, 4), (4, -1), (0, 0)], |device, (rows, id)| {
        let (table, mut out) = (device.zeros::<f32>(rows * 8)?, device.zeros::<f32>(8)?);
        let (table, mut out) = (TensorArg::new(&table, [rows, 8])?, TensorMutArg::new(&mut out, [1, 8])?);
        let queued = embedding(device, out.reborrow(), table, &device.upload(&[id])?);
        assert_mentions(&refusal(device, queued), &[&format!("index {id} is out of range"), &format!("length {rows}")]);
        let queued = embedding(device, out.reborrow(), table, &device.upload(&[0, 0])?);
        assert_mentions(&refusal(device, queued), &["embedding", "[1, 8]", "[2, 8]"]);
        assert_mentions(&refusal(device, index_select(device, out, table, 2, &device.upload(&[0])?)), &["no axis 2"]);
        Ok(())
    });
}

#[test]
fn an_embedding_moves_each_byte_once() {
    assert_frugal(2 * 2 * 32 * 512, |device| {
        let (table, mut out) = (device.zeros::<bf16>(50 * 512)?, device.alloc::<bf16>(32 * 512)?);
        let ids = device.upload(&(0..32).map(|i| i * 7 % 50).collect::<Vec<i64>>())?;
        embedding(device, TensorMutArg::new(&mut out, [32, 512])?, TensorArg::new(&table, [50, 512])?, &ids)
    });
}
