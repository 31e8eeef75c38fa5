//! A method without `#[device]` that hides another of its name on the same type is refused.

use crate::harness::{SMALL, assert_says};
use biplane::prelude::*;
use std::ops::Add;

#[track_caller]
fn says(message: String, method: &str) {
    assert_says(&message, &["hiding.rs:", method]);
}

#[device]
trait Weigh {
    fn weight(&self) -> u32 {
        1
    }

    fn bulk(&self) -> u32 {
        2
    }

    fn spare(&self) -> u32 {
        3
    }

    fn stamp(&self) -> u32 {
        4
    }

    fn grow(&mut self) -> u32 {
        5
    }

    fn finish(self) -> u32
    where
        Self: Sized,
    {
        6
    }
}

#[device]
impl<T: Copy + Default> Weigh for T {}

#[device]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parcel<T>(T);

#[device]
impl Add for Parcel<u32> {
    type Output = u32;

    fn add(self, _: Self) -> u32 {
        1
    }
}

impl<T> Parcel<T> {
    fn weight(&self) -> u32 {
        77
    }

    fn clone(&self) -> u32 {
        77
    }

    fn add(self, _: Self) -> u32 {
        77
    }

    fn max(self, _: Self) -> Self {
        self
    }
}

#[device]
fn by_bound<T: Weigh + Ord>(a: T, b: T) -> u32 {
    a.weight() + a.max(b).bulk()
}

#[test]
fn an_inherent_method_hides_a_traits() {
    says(failure!(|n: u32| Parcel(n).weight(), 1), "method `weight`");
    says(failure!(|n: u32| (&&Parcel(n)).weight(), 1), "method `weight`");
    says(failure!(|n: u32| Parcel::weight(&Parcel(n)), 1), "weight` is not marked");
    says(failure!(|n: u32| Parcel(n).clone(), 1), "method `clone`");
    says(failure!(|n: u32| Parcel(n).add(Parcel(n)), 1), "method `add`");
    says(failure!(|n: u32| Parcel(n).max(Parcel(9)).0, 1), "method `max`");
}

#[test]
fn the_traits_method_is_still_there_by_its_path_or_a_bound() {
    agree!(|n: u32| [Weigh::weight(&Parcel(n)), by_bound(Parcel(n), Parcel(2)), Parcel(n) + Parcel(n)], SMALL);
    agree!(
        |n: u32| [Parcel(n).min(Parcel(4)).0, n.weight() + n.spare() + n.stamp(), Parcel(n).grow(), Parcel(n).finish()],
        SMALL
    );
}

mod elsewhere {
    use super::{Parcel as Renamed, Weigh, says};

    impl Renamed<u8> {
        fn spare(&self) -> u32 {
            77
        }
    }

    macro_rules! stamped {
        ($($ty:ty),*) => {$(
            impl $ty {
                fn stamp(&self) -> u32 {
                    77
                }
            }
        )*};
    }

    stamped!(Renamed<u8>);

    #[test]
    fn it_may_be_private_under_another_name_or_from_a_macro() {
        says(failure!(|n: u8| Renamed(n).spare(), 1), "method `spare`");
        says(failure!(|n: u8| Renamed(n).stamp(), 1), "method `stamp`");
        agree!(|n: u8| Renamed(n).bulk(), [1]);
    }
}

#[device]
#[derive(Clone, Copy)]
struct Counter(u32);

#[device]
impl Counter {
    fn step(&mut self) -> u32 {
        1
    }

    fn take(self) -> u32 {
        2
    }

    fn read(&self) -> u32 {
        3
    }
}

/// Each takes `self` in a way that rustc tries sooner. One at the very last step is among the errors of rustc.
trait Sooner {
    fn step(&self) -> u32 {
        77
    }

    fn take(&self) -> u32 {
        77
    }

    fn read(&mut self) -> u32 {
        77
    }

    fn clone(&mut self) -> u32 {
        77
    }

    fn is_some(&mut self) -> bool {
        false
    }
}

impl Sooner for Counter {}
impl Sooner for Option<u32> {}

mod generic {
    use super::Weigh;

    pub trait Eager: Sized {
        fn grow(self) -> u32 {
            77
        }
    }

    impl Eager for u32 {}

    #[biplane::device]
    pub fn grown<T: Weigh + Eager>(value: T) -> u32 {
        value.grow()
    }
}

#[test]
fn a_trait_comes_first_by_how_it_takes_self() {
    says(failure!(|n: u32| (&Counter(n)).take(), 1), "two methods called `take`");
    says(failure!(|n: u32| (&&Counter(n)).take(), 1), "two methods called `take`");
    says(failure!(|n: u32| (&mut Counter(n)).read(), 1), "two methods called `read`");
    says(failure!(|n: u32| (&mut Counter(n)).clone(), 1), "method `clone`");
    says(failure!(|n: u32| (&mut Some(n)).is_some() as u32, 1), "method `is_some`");
    says(failure!(|n: u32| generic::grown(n), 1), "two methods called `grow`");
    says(failure!(|n: u32| (&&&Counter(n)).read(), 1), "two methods called `read`");
}

#[test]
fn where_it_comes_later_it_hides_nothing() {
    assert_eq!(Counter(0).step(), 77);
    agree!(|n: u32| [(&mut Counter(n)).step(), Counter(n).take(), Counter(n).read(), (&&Counter(n)).read()], SMALL);
}

mod by_macro {
    use super::{Weigh, says};
    use biplane::device;

    macro_rules! getter {
        ($name:ident) => {
            fn $name(&self) -> u32 {
                77
            }
        };
    }

    macro_rules! with_getter {
        ($ty:ty, $name:ident) => {
            impl $ty {
                getter!($name);
            }
        };
    }

    macro_rules! crate_getter {
        ($name:ident) => {
            impl super::Crate {
                fn $name(&self) -> u32 {
                    77
                }
            }
        };
    }

    #[device]
    #[derive(Clone, Copy, Default)]
    struct Crate(u32);

    impl Crate {
        getter!(weight);
    }

    with_getter!(Crate, bulk);

    #[test]
    fn its_name_may_be_filled_in() {
        says(failure!(|n: u32| Crate(n).weight(), 1), "method `weight`");
        says(failure!(|n: u32| Crate(n).bulk(), 1), "method `bulk`");
        agree!(|n: u32| [Crate(n).grow(), Crate(n).clone().0, Weigh::bulk(&Crate(n))], [1]);
    }

    mod private {
        use super::{Crate, Weigh, says};

        crate_getter!(spare);

        #[test]
        fn even_where_the_type_cannot_see_it() {
            says(failure!(|n: u32| Crate(n).spare(), 1), "method `spare`");
        }
    }

    #[device]
    struct Sack(u32);

    #[device]
    impl Weigh for Sack {
        getter!(weight);
    }

    #[test]
    fn a_macro_may_replace_a_default_method() {
        says(failure!(|n: u32| Sack(n).weight(), 1), "a macro among its items");
    }
}

mod bounds {
    use super::{Weigh, says};
    use biplane::device;

    trait Heavy {
        fn stamp(&self) -> u32 {
            77
        }
    }

    trait Cargo: Heavy + Copy + Default {}

    impl Heavy for u64 {}
    impl Cargo for u64 {}

    #[device]
    fn stamped(value: impl Cargo) -> u32 {
        value.stamp()
    }

    #[device]
    fn weighed(value: impl Cargo) -> u32 {
        value.weight()
    }

    #[test]
    fn a_bound_comes_before_an_impl_for_every_type() {
        assert_eq!(stamped(1), 77);
        says(failure!(|n: u64| stamped(n), 1), "two methods called `stamp`");
        agree!(|n: u64| weighed(n), [1]);
    }
}

#[device]
#[derive(Clone, Copy)]
struct Coin(u32);

#[device]
impl Coin {
    fn into(&self) -> Self {
        Self(77)
    }
}

#[device]
trait Rough {
    fn fast_recip(&self) -> f32 {
        77.0
    }
}

#[device]
impl Rough for f32 {}

#[device]
fn converted(n: u32) -> u32 {
    let coin: Coin = Coin(n).into();
    coin.0
}

#[test]
fn a_trait_of_the_prelude_may_come_first() {
    says(failure!(converted, 1), "two methods called `into`");
    says(failure!(|x: f32| x.fast_recip(), 1.0), "two methods called `fast_recip`");
    agree!(|n: u32| [Coin::into(&Coin(n)).0, Rough::fast_recip(&1.0) as u32], [1]);
}

mod every_type {
    use super::says;
    use biplane::device;

    #[device]
    trait Measure: Copy {
        fn bytes(self) -> usize {
            size_of::<Self>()
        }

        fn is_empty(&self) -> bool {
            true
        }
    }

    #[device]
    impl<T: Copy> Measure for T {}

    #[test]
    fn a_reference_has_its_trait_too() {
        says(failure!(|n: u8| (&n).bytes(), 1), "two methods called `bytes`");
        says(failure!(|n: u8| [n][..].is_empty() as u8, 1), "two methods called `is_empty`");
        agree!(|n: u8| [n.bytes(), Measure::bytes(&n), Measure::is_empty(&n) as usize], [1]);
    }
}

/// A copy of a trait for the host alone, as a reference implementation has.
mod reference {
    pub trait Graded {
        fn grade(&self) -> u32;
    }

    impl Graded for u32 {
        fn grade(&self) -> u32 {
            1
        }
    }
}

#[device]
trait Graded {
    fn grade(&self) -> u32;
    fn regraded(&self) -> u32 {
        self.grade() + 1
    }
}

#[device]
impl Graded for u32 {
    fn grade(&self) -> u32 {
        self * 3
    }
}

#[device]
fn graded(n: u32) -> u32 {
    Graded::regraded(&n)
}

#[test]
fn an_unmarked_trait_of_the_same_name_elsewhere_hides_nothing() {
    assert_ne!(graded(5), reference::Graded::grade(&5) + 1);
    agree!(graded, [0, 5]);
}
