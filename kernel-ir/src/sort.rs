//! Sorting where speed does not matter, for all of Biplane's crates. It is no part of the API.
//!
//! The standard library's sorts are compiled anew for each caller, as thirty functions. This is compiled once.

use std::cmp::Ordering;

/// As [`slice::sort_by_key`], so equal items keep their order.
pub fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let partners = partners(items.len(), &|a, b| key(&items[a]).cmp(&key(&items[b])));
    for (position, partner) in partners.into_iter().enumerate() {
        items.swap(position, partner);
    }
}

/// What to swap each position with, in turn.
fn partners(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources = Vec::from_iter(0..len);
    sources.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    for position in 0..len {
        // An earlier swap has moved the item on.
        while sources[position] < position {
            sources[position] = sources[sources[position]];
        }
    }
    sources
}

#[test]
fn it_gives_the_standard_order() {
    let mut random = fastrand::Rng::with_seed(1);
    for len in 0..100 {
        let mut ours = Vec::from_iter((0..len).map(|position| (random.u8(..20), position)));
        let mut standard = ours.clone();
        by_key(&mut ours, |item| item.0);
        standard.sort_by_key(|item| item.0);
        assert_eq!(ours, standard);
    }
}
