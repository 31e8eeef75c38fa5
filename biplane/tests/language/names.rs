//! A name means what rustc takes it to mean.

use crate::harness::{SMALL, assert_says};
use biplane::prelude::*;

#[device]
#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[repr(u8)]
enum Axis {
    X = 7,
    Y = 2,
    Along(u32),
}

#[device]
fn axes(n: u32) -> [u32; 3] {
    const X: Axis = Axis::Y;
    let axis = [Axis::X, Axis::Y, Axis::Along(n)][n as usize % 3];
    [matches!(axis, X) as u32, matches!(axis, Axis::X) as u32, (axis < Axis::Along(5)) as u32]
}

#[test]
fn variants_are_matched_and_ordered_by_value() {
    agree!(axes, SMALL);
}

#[test]
fn two_types_of_one_name_are_refused() {
    #[device]
    trait Has {
        fn get() -> u32;
    }
    struct First;
    struct Second;
    macro_rules! has {
        ($owner:ty, $by:literal) => {
            const _: () = {
                #[device]
                enum Step {
                    Only = $by,
                }
                #[device]
                impl Has for $owner {
                    fn get() -> u32 {
                        Step::Only as u32
                    }
                }
            };
        };
    }
    has!(First, 1);
    has!(Second, 2);
    assert_says(&failure!(|_: u32| First::get() + Second::get(), 1), &["two types", "Step"]);
}

#[test]
fn a_constant_is_not_read_as_another_type_of_its_name() {
    trait Has {
        type Inner: Copy;
        const VALUE: Self::Inner;
    }
    struct Large;
    struct Small;
    const _: () = {
        #[device]
        #[derive(Clone, Copy)]
        pub struct Inner([u64; 4096]);
        #[device]
        impl Large {
            fn first() -> u64 {
                Inner([1; 4096]).0[0]
            }
        }
    };
    const _: () = {
        #[derive(Clone, Copy)]
        pub struct Inner(#[allow(dead_code)] u8);
        impl Has for Small {
            type Inner = Inner;
            const VALUE: Inner = Inner(7);
        }
    };
    type Inner = <Small as Has>::Inner;
    #[device]
    struct Holder<T>(T);
    const ARRAY: [Inner; 1] = [Small::VALUE];
    const DEEP: [[[[Inner; 1]; 1]; 1]; 1] = [[[ARRAY]]];
    const HELD: Holder<[Inner; 1]> = Holder(ARRAY);
    macro_rules! refused {
        ($constant:ident) => {
            let message = failure!(
                |_: u32| {
                    let _read = $constant;
                    Large::first()
                },
                1
            );
            assert_says(&message, &["two types", "Inner"]);
        };
    }
    refused!(ARRAY);
    refused!(DEEP);
    refused!(HELD);
}

#[device]
trait Table: Copy {
    const ROWS: [[Self; 2]; 1];
}

#[device]
impl Table for Axis {
    const ROWS: [[Self; 2]; 1] = [[Axis::Y, Axis::Along(3)]];
}

#[device]
fn last<T: Table>() -> T {
    T::ROWS[0][1]
}

#[test]
fn generic_code_reads_constants_of_its_parameters() {
    agree!(|n: u32| (last::<Axis>() == Axis::Along(n)) as u32, SMALL);
}

#[device]
#[derive(Clone, Copy)]
struct Sides<T> {
    left: T,
    right: Option<T>,
}

#[test]
fn a_generic_type_brings_the_shapes_of_its_arguments() {
    const SIDES: [Sides<(Option<i8>, Axis)>; 1] = [Sides { left: (Some(2), Axis::Y), right: Some((None, Axis::X)) }];
    agree!(|n: u32| n + SIDES[0].left.0.map_or(0, |x| x as u32) + SIDES[0].right.is_some() as u32, SMALL);
}

mod counted {
    use biplane::device;

    #[device]
    pub struct Pair {
        pub len: u32,
        pub shown: u32,
    }

    #[device]
    pub struct Counted {
        len: u32,
        pub(super) shown: u32,
        pair: Pair,
    }

    #[device]
    impl std::ops::Deref for Counted {
        type Target = Pair;

        fn deref(&self) -> &Pair {
            &self.pair
        }
    }

    #[device]
    pub fn new(n: u32) -> (Counted, u32) {
        let counted = Counted { len: n + 1, shown: n + 2, pair: Pair { len: n + 3, shown: n + 4 } };
        let own = counted.len;
        (counted, own)
    }
}

#[device]
fn fields(n: u32) -> [u32; 3] {
    let (counted, own) = counted::new(n);
    [own, counted.len, counted.shown]
}

#[test]
fn a_private_field_gives_way_to_one_behind_deref() {
    agree!(fields, SMALL);
}

mod shapes {
    #[biplane::device]
    pub trait Area<Unit = u32> {
        fn new(side: Unit) -> Self;
        fn area(&self) -> u32;
        fn grow(&mut self, by: impl Fn(u32) -> u32);
        fn scaled<T: Into<u32>>(&self, factor: T) -> u32 {
            Area::area(self) * factor.into()
        }
    }
}

#[device]
struct Square(u32);

#[device]
impl shapes::Area for Square {
    fn new(side: u32) -> Self {
        Self(side)
    }

    fn area(&self) -> u32 {
        self.0 * self.0
    }

    fn grow(&mut self, by: impl Fn(u32) -> u32) {
        self.0 = by(self.0);
    }
}

#[device]
fn by_the_traits_path(n: u32) -> [u32; 3] {
    use shapes::Area;
    let mut square: Square = shapes::Area::new(n);
    Area::grow(&mut square, |side| side + n);
    [Area::area(&square), Area::scaled(&square, 3_u8), [Square::new(n)].iter().map(Area::area).sum()]
}

#[test]
fn a_function_can_be_named_by_its_trait() {
    agree!(by_the_traits_path, SMALL);
}

mod own {
    pub trait Neg {
        fn neg(self) -> u32;
    }

    #[biplane::device]
    impl Neg for super::Axis {
        fn neg(self) -> u32 {
            1
        }
    }
}

impl std::ops::Neg for Axis {
    type Output = u32;

    fn neg(self) -> u32 {
        2
    }
}

#[test]
fn a_trait_is_not_taken_for_the_standard_one_of_its_name() {
    assert_says(&failure!(|n: u32| -Axis::Along(n), 1), &["own::Neg", "Rename"]);
}

#[device]
fn with_glob(n: u32) -> u32 {
    use Axis::*;
    (Along(n) > X) as u32 + n
}

#[test]
fn a_glob_import_that_hides_nothing_is_taken() {
    agree!(with_glob, SMALL);
}
