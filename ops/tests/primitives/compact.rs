//! Keeping some elements.

use crate::support::{assert_frugal, assert_same, refusal, share_out};
use biplane::prelude::*;
use biplane_conformance::assert_mentions;
use biplane_ops::{Result, compact, filter_map};
use biplane_reference::random;

/// Keeps those below a limit, into a slice at `offset`.
fn keeps(device: &Device, len: usize, limit: f32, offset: usize) -> Result<usize> {
    let (values, mut count) = (random::<f32>(len, 3), device.alloc::<i64>(1)?);
    let (input, mut out) = (device.upload(&values)?, device.upload(&vec![7.0; offset + len])?);
    compact(device, &mut out.slice_mut(offset..), &mut count, &input, fuse!([limit: f32] |x: f32| x < limit))?;
    let (kept, mut right): (Vec<_>, _) = (values.into_iter().filter(|&x| x < limit).collect(), vec![7.0; offset + len]);
    right[offset..][..kept.len()].copy_from_slice(&kept);
    assert_eq!(count.to_vec()?, [kept.len() as i64]);
    assert_same(&out.to_vec()?, &right);
    Ok(kept.len())
}

#[test]
fn the_kept_stay_in_order_and_nothing_else_is_written() {
    share_out(&[(0, 0), (1, 0), (1000, 1), (8192, 0), (20_001, 0), (33_000, 3)], |device, (len, offset)| {
        [-2.0, -0.999, 0.1, 2.0].into_iter().try_for_each(|limit| keeps(device, len, limit, offset).map(drop))
    });
}

#[test]
fn a_mask_picks_from_another_tensor() {
    share_out(&[77, 12_000], |device, len| {
        let (mask, values): (Vec<_>, Vec<_>) = (0..len).map(|at| ((at * at % 7 < 2) as u8, (3 * at) as u16)).unzip();
        let (mut out, mut count) = (device.zeros::<[u16; 3]>(len)?, device.alloc::<u32>(1)?);
        let f = fuse!(|(flag, value): (u8, u16), at: usize| (flag != 0).then_some([value, at as u16, 9]));
        filter_map(device, &mut out, &mut count, (&device.upload(&mask)?, &device.upload(&values)?), f)?;
        let right: Vec<_> = (0..len).filter(|&at| mask[at] != 0).map(|at| [values[at], at as u16, 9]).collect();
        assert_same(&out.to_vec()?[..count.to_vec()?[0] as usize], &right);
        Ok(())
    });
}

#[test]
fn too_little_room_is_a_fault_and_no_block_waits_for_ever() {
    share_out(&[()], |device, ()| {
        let (input, mut out, mut count) = (device.zeros::<f32>(40_000)?, device.zeros(9000)?, device.zeros::<i64>(2)?);
        let all = fuse!(|x: f32| x == 0.0);
        assert_mentions(&refusal(device, compact(device, &mut out, &mut count, &input, all)), &["`count`", "[1]"]);
        let queued = compact(device, &mut out, &mut count.slice_mut(..1), &input, all);
        assert_mentions(&refusal(device, queued), &["room for 9000"]);
        Ok(())
    });
}

#[test]
fn compaction_takes_one_pass() {
    let kept = random::<f32>(1 << 15, 3).into_iter().filter(|&x| x < 0.0).count();
    assert_frugal(4 * ((1 << 15) + kept), |device| keeps(device, 1 << 15, 0.0, 0).map(drop));
}
