//! Counting into bins.

use crate::support::{assert_frugal, assert_same, refusal, share_out};
use biplane::Device;
use biplane_conformance::assert_mentions;
use biplane_ops::{Result, bincount, histogram_even};

fn counts(device: &Device, len: usize, bins: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(4);
    let values: Vec<i32> = (0..len).map(|_| random.usize(..bins).min(random.usize(..bins)) as i32).collect();
    let (mut found, mut right) = (device.alloc::<u32>(bins)?, vec![0; bins]);
    bincount(device, &mut found, &device.upload(&values)?)?;
    values.iter().for_each(|&value| right[value as usize] += 1);
    assert_same(&found.to_vec()?, &right);
    Ok(())
}

#[test]
fn each_element_is_counted_once_into_few_bins_or_many() {
    let cases = [(0, 3), (1, 1), (40_001, 7), (5000, 300), (9000, 8192), (9003, 8193), (9003, 20_000)];
    share_out(&cases, |device, (len, bins)| counts(device, len, bins));
}

#[test]
fn even_bins_have_both_ends_and_no_nan() {
    share_out(&[()], |device, ()| {
        let values = device.upload(&[-1.0, -0.5, -0.0, 0.49, 1.0, 1.01, f32::NAN, f32::INFINITY, f32::NEG_INFINITY])?;
        let mut found = device.alloc::<i64>(4)?;
        histogram_even(device, &mut found, &values, -1.0, 1.0)?;
        assert_eq!(found.to_vec()?, [1, 1, 2, 1]);
        for greatest in [-1.0, f64::NAN, f64::INFINITY] {
            assert_mentions(&refusal(device, histogram_even(device, &mut found, &values, -1.0, greatest)), &["4 bins"]);
        }
        Ok(())
    });
}

#[test]
fn a_missing_bin_is_a_fault() {
    share_out(&[()], |device, ()| {
        let mut found = device.alloc::<u32>(4)?;
        for (bin, part) in [(4, "none has the index 4"), (-2, "-2 is negative")] {
            assert_mentions(&refusal(device, bincount(device, &mut found, &device.upload(&[0, bin, 1])?)), &[part]);
        }
        Ok(())
    });
}

#[test]
fn lanes_never_collide_in_few_bins() {
    assert_frugal(4 << 15, |device| counts(device, 1 << 15, 100));
}
