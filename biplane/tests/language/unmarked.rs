//! Code without `#[device]` is refused, and nothing of the same name takes its place.

use crate::harness::{SMALL, assert_says};
use biplane::prelude::*;
use std::{cmp::Ordering, ops};

#[track_caller]
fn says(message: String, what: &str) {
    assert_says(&message, &["unmarked.rs:", what]);
}

#[device]
#[derive(Copy, Eq)]
struct Odd(u32);

impl Clone for Odd {
    fn clone(&self) -> Self {
        Self(1)
    }
}

impl PartialEq for Odd {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl PartialOrd for Odd {
    fn partial_cmp(&self, _: &Self) -> Option<Ordering> {
        None
    }
}

impl Default for Odd {
    fn default() -> Self {
        Self(1)
    }
}

impl From<u32> for Odd {
    fn from(_: u32) -> Self {
        Self(1)
    }
}

impl Iterator for Odd {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        None
    }
}

impl ops::Deref for Odd {
    type Target = u32;

    fn deref(&self) -> &u32 {
        &1
    }
}

impl ops::Neg for Odd {
    type Output = u32;

    fn neg(self) -> u32 {
        1
    }
}

#[test]
fn a_standard_trait_needs_the_attribute() {
    says(failure!(|n: u32| [Odd(n)].clone()[0].0, 1), "`Clone`");
    says(failure!(|n: u32| (Odd(n) == Odd(n)) as u32, 1), "`PartialEq`");
    says(failure!(|n: u32| (Odd(n) < Odd(n)) as u32, 1), "`PartialOrd`");
    says(failure!(|_: u32| Odd::default().0, 1), "`Default`");
    says(failure!(|n: u32| Odd::from(n).0, 1), "`From<u32>`");
    says(failure!(|n: u32| Odd(n).count(), 1), "method `count`");
    says(failure!(|n: u32| *Odd(n), 1), "`Deref`");
    says(failure!(|n: u32| -Odd(n), 1), "`Neg`");
}

/// Only reading through it is marked.
#[device]
struct Row([u32; 2]);

#[device]
impl ops::Deref for Row {
    type Target = [u32; 2];

    fn deref(&self) -> &[u32; 2] {
        &self.0
    }
}

impl ops::DerefMut for Row {
    fn deref_mut(&mut self) -> &mut [u32; 2] {
        self.0.reverse();
        &mut self.0
    }
}

impl ops::Index<usize> for Row {
    type Output = u32;

    fn index(&self, at: usize) -> &u32 {
        &self.0[1 - at]
    }
}

#[device]
fn written(n: u32) -> u32 {
    let mut row = Row([n, 0]);
    (*row)[0] = 5;
    row.0[1]
}

#[test]
fn deref_stands_for_neither_deref_mut_nor_index() {
    says(failure!(written, 1), "`DerefMut`");
    says(failure!(|n: u32| Row([n, 0])[0], 1), "`Index`");
}

trait Tropical: Copy {
    fn add(self, other: Self) -> Self;
}

impl Tropical for u32 {
    fn add(self, other: Self) -> Self {
        self.min(other)
    }
}

#[device]
fn doubled<T: Tropical>(x: T) -> T {
    x.add(x)
}

trait Length {
    fn len(&self) -> usize;
}

impl Length for [u32; 3] {
    fn len(&self) -> usize {
        self[0] as usize
    }
}

#[device]
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Point(f32, f32);

impl Point {
    fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.min(other.1))
    }
}

#[test]
fn a_method_is_not_taken_for_the_standard_one_of_its_name() {
    says(failure!(|n: u32| doubled(n), 1), "method `add`");
    says(failure!(|n: u32| n.add(n), 1), "method `add`");
    says(failure!(|n: u32| [n; 3].len(), 1), "method `len`");
    says(failure!(|x: f32| Point(x, 1.0).min(Point(2.0, 0.0)).1, 1.0), "method `min`");
    says(failure!(|n: u32| (n..n).lt(5..5) as u32, 1), "method `lt`");
}

#[device]
fn standard(n: u32) -> [u32; 4] {
    use ops::{Mul, MulAssign, Not};
    let mut product = n.mul(3);
    product.mul_assign(&n);
    [product, n.not(), [n; 4].len() as u32, (n, 1).max((3, 2)).1 + n.lt(&4) as u32]
}

#[test]
fn the_standard_ones_still_work() {
    agree!(standard, SMALL);
}

mod rivals {
    use super::says;
    use crate::harness::SMALL;
    use biplane::{Number, device};
    use std::ops;

    trait Rivals {
        fn abs(&self) -> i32 {
            77
        }

        fn unwrap_or(&self, _: i32) -> i32 {
            77
        }

        fn rsqrt(&self) -> f32 {
            77.0
        }

        fn cast(&self) -> u32 {
            77
        }
    }

    impl Rivals for i32 {}
    impl Rivals for f32 {}
    impl Rivals for Option<i32> {}

    trait OfReference {
        fn first(&self) -> Option<&u32> {
            None
        }
    }

    impl OfReference for &[u32] {}
    impl OfReference for &mut [u32] {}

    #[device]
    fn doubly(n: u32) -> u32 {
        let slice: &[u32] = &[n];
        (&slice).first().is_some() as u32
    }

    #[device]
    fn mutably(n: u32) -> u32 {
        let slice: &mut [u32] = &mut [n];
        slice.first().is_some() as u32
    }

    #[test]
    fn a_trait_that_comes_first_on_a_reference_is_noticed() {
        says(failure!(|n: i32| (&n).abs(), 1), "method `abs`");
        says(failure!(|n: i32| (&&n).abs(), 1), "method `abs`");
        says(failure!(|n: i32| (&Some(n)).unwrap_or(2), 1), "method `unwrap_or`");
        says(failure!(doubly, 1), "method `first`");
        says(failure!(mutably, 1), "method `first`");
        agree!(|n: u32| (n as i32).abs() + Some(3).unwrap_or(2) + (&&(n as i32)).signum(), SMALL);
    }

    trait Ones {
        fn count_ones(self) -> u32;
    }

    impl Ones for u32 {
        fn count_ones(self) -> u32 {
            77
        }
    }

    #[device]
    fn ones<T: Number + Ones>(x: T) -> u32 {
        x.count_ones()
    }

    mod without_number {
        use super::Rivals;

        #[biplane::device]
        pub fn cast(x: f32) -> u32 {
            x.cast()
        }
    }

    #[test]
    fn a_trait_of_numbers_must_be_the_one_that_applies() {
        says(failure!(|x: f32| x.rsqrt(), 1.0), "method `rsqrt`");
        says(failure!(without_number::cast, 1.0), "method `cast`");
        says(failure!(|n: u32| ones(n), 1), "method `count_ones`");
    }

    #[device]
    struct Stack([u32; 4]);

    #[device]
    impl ops::Deref for Stack {
        type Target = [u32];

        fn deref(&self) -> &[u32] {
            &self.0
        }
    }

    impl Stack {
        fn len(&self) -> usize {
            1
        }
    }

    #[test]
    fn a_method_that_comes_before_deref_is_noticed() {
        says(failure!(|n: u32| Stack([n; 4]).len(), 1), "method `len`");
        agree!(|n: u32| Stack([n; 4]).iter().sum::<u32>(), SMALL);
    }

    #[device]
    impl ops::Index<u64> for Stack {
        type Output = u32;

        fn index(&self, _: u64) -> &u32 {
            &self.0[0]
        }
    }

    impl ops::Index<usize> for Stack {
        type Output = u32;

        fn index(&self, _: usize) -> &u32 {
            &self.0[1]
        }
    }

    #[device]
    fn both_indices(n: u32) -> u32 {
        let stack = Stack([n, 2, 3, 4]);
        stack[0_u64] + stack[0_usize]
    }

    #[test]
    fn usize_is_not_taken_for_u64() {
        says(failure!(both_indices, 1), "cannot tell the implementations of `index`");
        agree!(|n: u32| Stack([n, 2, 3, 4])[0_u64], SMALL);
    }

    #[device]
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    struct Level(u32);

    #[device]
    impl Level {
        fn max(&self, _: Self) -> Self {
            Self(77)
        }
    }

    #[device]
    impl ops::Sub for Level {
        type Output = u32;

        fn sub(self, _: Self) -> u32 {
            1
        }
    }

    trait Tropical {
        fn sub(self, other: Self) -> u32;
    }

    impl Tropical for Level {
        fn sub(self, _: Self) -> u32 {
            77
        }
    }

    #[test]
    fn a_standard_trait_counts_only_where_rustc_takes_it() {
        says(failure!(|n: u32| Level(n).max(Level(2)).0, 1), "two methods called `max`");
        says(failure!(|n: u32| Level(n).sub(Level(2)), 1), "method `sub`");
        agree!(|n: u32| Level::max(&Level(n), Level(2)).0, SMALL);
    }

    #[device]
    trait Rank {
        fn rank(self) -> u32;
        fn xor(self, _: Self) -> u32
        where
            Self: Sized,
        {
            77
        }
    }

    #[device]
    impl Rank for Level {
        fn rank(self) -> u32 {
            1
        }
    }

    #[device]
    impl Rank for Option<u32> {
        fn rank(self) -> u32 {
            1
        }
    }

    #[device]
    impl Level {
        fn rank(&self) -> u32 {
            2
        }
    }

    #[test]
    fn of_two_marked_methods_the_wrong_one_is_never_called() {
        says(failure!(|n: u32| Level(n).rank(), 1), "two methods called `rank`");
        says(failure!(|n: u32| Some(n).xor(None).is_some() as u32, 1), "two methods called `xor`");
        agree!(
            |n: u32| [(&Level(n)).rank(), Level::rank(&Level(n)), Rank::rank(Level(n)), Rank::xor(Some(n), None)],
            SMALL
        );
    }
}
