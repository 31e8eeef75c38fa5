//! A trait without `#[device]` can hide each kind of standard method, and the call is then refused.

use crate::harness::assert_says;
use biplane::prelude::*;
use std::cmp::Ordering;

trait Own {
    fn rotate_left(&self, _: usize) {}
    fn first_chunk<const N: usize>(&self) -> Option<&[u32; N]> {
        None
    }
    fn isqrt(&self) -> u32 {
        77
    }
    fn reverse(&self) -> Ordering {
        Ordering::Less
    }
}

impl Own for [u32; 2] {}
impl Own for u32 {}
impl Own for Ordering {}

#[test]
fn a_hidden_method_is_not_taken_for_the_standard_one() {
    for (name, message) in [
        ("rotate_left", failure!(|n: u32| [n, 1].rotate_left(1), 1)),
        ("first_chunk", failure!(|n: u32| [n, 1].first_chunk::<1>().is_some() as u32, 1)),
        ("isqrt", failure!(|n: u32| (&n).isqrt(), 1)),
        ("reverse", failure!(|n: u32| (&n.cmp(&1)).reverse() as i32, 1)),
    ] {
        assert_says(&message, &["namesakes.rs:", &format!("`{name}`"), "by its path"]);
    }
}
