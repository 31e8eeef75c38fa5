//! A few queries over a cache.

use crate::case::{Case, Tokens};
use biplane::prelude::*;
use biplane_conformance::try_each_device;

#[test]
fn one_token_over_ragged_caches() {
    try_each_device(|device| {
        for lengths in [[700, 1], [0, 129], [128, 333]] {
            let keys = Tokens::Padded { room: 700, lengths: lengths.into() };
            Case::<bf16>::new([6, 2], [64; 2], Tokens::Full { batch: 2, len: 1 }, keys).check(device)?;
        }
        Ok::<_, biplane_ops::Error>(())
    });
}

#[test]
fn odd_heads_and_several_tokens() {
    try_each_device(|device| {
        let queries = Tokens::Packed { room: 20, starts: vec![1, 6, 6, 17] };
        let keys = Tokens::Padded { room: 150, lengths: vec![150, 9, 7] };
        Case::<f32>::new([2, 1], [37, 21], queries, keys).causal().check(device)
    });
}
