//! A method from another crate's trait or macro is refused where it hides one that kernels have, and only there.

use biplane::{FnArg, prelude::*};
use biplane_conformance::{assert_mentions, outside::Extension, with_weight};

#[kernel]
fn apply(value: &mut [u32], f: impl Fn(u32) -> u32) {
    value[0] = f(value[0]);
}

fn run(f: impl FnArg<fn(u32) -> u32>) -> biplane::Result<u32> {
    let device = Device::open()?;
    let mut value = device.upload(&[5])?;
    device.launch(Grid::new(1, 1), apply(&mut value, f))?;
    Ok(value.to_vec()?[0])
}

/// Asserts that the host calls the other crate's method, and that a kernel is refused.
macro_rules! hidden {
    ($function:expr, $name:literal) => {
        assert_eq!($function(5), 77);
        assert_mentions(&run(fuse!($function)).unwrap_err().to_string(), &["outside.rs:", concat!("`", $name, "`")]);
    };
}

macro_rules! agree {
    ($function:expr) => {
        assert_eq!(run(fuse!($function)).unwrap(), $function(5));
    };
}

#[device]
#[derive(Clone, Copy, PartialEq)]
struct Counter(u32);

#[device]
impl Counter {
    fn read(&self) -> u32 {
        self.0
    }

    fn read_back(&self) -> u32 {
        self.0
    }

    fn finish(self) -> u32 {
        self.0
    }
}

#[device]
trait Weigh {
    fn weight(&self) -> u32 {
        1
    }

    fn bulk(&self) -> u32 {
        2
    }

    fn grow(&mut self) -> u32 {
        3
    }
}

#[device]
impl<T: Copy> Weigh for T {}

#[device]
#[derive(Clone, Copy)]
struct Parcel<T>(T);

with_weight!(Counter);
with_weight!(Parcel<u32>);

#[test]
#[allow(clippy::needless_borrow, clippy::unnecessary_mut_passed, clippy::redundant_closure_call)]
fn a_trait_may_come_first() {
    hidden!(|n: u32| (&Counter(n)).finish(), "finish");
    hidden!(|n: u32| (&mut Counter(n)).read(), "read");
    hidden!(|n: u32| (&&Counter(n)).read_back(), "read_back");
    hidden!(|n: u32| (&mut Some(n)).is_some(), "is_some");
    agree!(|n: u32| Counter(n).read() + Counter(n).finish() + (&Counter(n)).read() + Some(n).is_some() as u32);
    agree!(|n: u32| Counter::read_back(&Counter(n)));
}

#[test]
#[allow(clippy::redundant_closure_call)]
fn a_macro_may_make_up_a_name() {
    hidden!(|n: u32| Counter(n).weight(), "weight");
    hidden!(|n: u32| Parcel(n).weight(), "weight");
    agree!(|n: u32| Counter(n).bulk() + Counter(n).grow() + Weigh::weight(&Counter(n)) + Weigh::bulk(&Parcel(n)));
}

#[device]
#[allow(clippy::clone_on_copy)]
fn ordinary(n: u32) -> u32 {
    let (mut counters, mut range) = ([Counter(n), Counter(1)], 0..n);
    let chosen = counters.iter().filter(|counter| counter.eq(&&Counter(n))).count() + range.by_ref().len();
    let first = &mut counters[0];
    first.clone().bulk() + first.grow() + range.next().unwrap_or(9).max(2) + (chosen + counters.len()) as u32
}

#[test]
fn the_probes_leave_other_calls_alone() {
    agree!(ordinary);
}
