//! What rustc cannot refuse is refused at the first launch, with its line and what to do.

use crate::harness::assert_says;
use biplane::prelude::*;

#[device]
fn ping(n: u32) -> u32 {
    if n == 0 { 0 } else { pong(n - 1) }
}

#[device]
fn pong(n: u32) -> u32 {
    ping(n) + 1
}

#[test]
fn recursion_is_refused() {
    assert_says(&failure!(ping, 3), &["refusals.rs:13:", "`ping` calls itself", "loop"]);
}

#[device]
#[derive(Clone, Copy)]
struct Metres(u32);

impl Metres {
    fn doubled(self) -> u32 {
        self.0 * 2
    }
}

impl std::ops::Add for Metres {
    type Output = u32;

    fn add(self, _: Self) -> u32 {
        0
    }
}

impl PartialEq for Metres {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[device]
trait Size {
    fn size(&self) -> u32 {
        1
    }
}

impl Size for Metres {
    fn size(&self) -> u32 {
        2
    }
}

trait Unmarked {
    fn count_ones(self) -> u32;
}

impl Unmarked for u32 {
    fn count_ones(self) -> u32 {
        0
    }
}

#[device]
fn ones(x: impl Unmarked) -> u32 {
    x.count_ones()
}

#[device]
struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {}
}

#[test]
fn code_without_the_attribute_is_never_guessed_at() {
    let says = |message: String, what: &str| assert_says(&message, &["refusals.rs:", what]);
    says(failure!(|n: u32| Metres(n).doubled(), 1), "method `doubled`");
    says(failure!(|n: u32| Metres(n) + Metres(n), 1), "mark the `impl` with `#[device]`");
    says(failure!(|n: u32| (Some(Metres(n)) == Some(Metres(1))) as u32, 1), "`PartialEq`");
    says(failure!(|n: u32| Metres(n).size(), 1), "`impl` without `#[device]`");
    says(failure!(|n: u32| ones(n), 1), "method `count_ones`");
    says(failure!(|n: u32| Guard(n).0, 1), "dropped");
    says(failure!(|n: u32| (0..n).peekable().count(), 1), "lack the method `peekable` of `Range`. Write it");
}

#[device]
fn moved_then_replaced(n: u32) -> u32 {
    let mut tally = Tally(n);
    let take = || tally.finish();
    tally = Tally(100);
    take() + tally.0
}

#[device]
struct Tally(u32);

#[device]
impl Tally {
    fn finish(self) -> u32 {
        self.0
    }
}

#[test]
fn a_closure_that_may_have_moved_a_variable_must_say_so() {
    assert_says(&failure!(moved_then_replaced, 1), &["refusals.rs:", "`move`"]);
}

#[device]
fn tenfold(f: impl Fn(u32) -> u32) -> impl Fn(u32) -> u32 {
    move |x| f(f(f(f(f(f(f(f(f(f(x))))))))))
}

#[device]
fn enormous(n: u32) -> u32 {
    tenfold(tenfold(tenfold(tenfold(tenfold(tenfold(tenfold(tenfold(tenfold(|x| x)))))))))(n)
}

#[device]
fn endless(n: u32) -> u32 {
    let mut sum = 0;
    #[unroll]
    for i in 0..n {
        sum += i;
    }
    sum
}

#[device]
fn vast(n: u32) -> u8 {
    let mut bytes = [0; 1 << 40];
    bytes[n as usize] = 1;
    bytes[7]
}

#[test]
fn a_kernel_past_a_limit_is_refused() {
    assert_says(&failure!(enormous, 1), &["refusals.rs:", "operations", "limit"]);
    assert_says(&failure!(endless, 1), &["refusals.rs:", "cannot be unrolled"]);
    assert_says(&failure!(vast, 1), &["local memory", "limit"]);
}

#[device]
#[derive(Clone, Copy)]
struct Pair<T>(T, T);

#[device]
impl<T: std::ops::Add<Output = T>> std::ops::Add for Pair<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

#[device]
fn doubled<T: std::ops::Add<Output = T> + Copy>(x: T) -> T {
    x + x
}

#[test]
fn valid_rust_that_kernels_lack_says_what_to_write() {
    assert_says(&failure!(|n: u32| doubled(Pair(n, 1)).0, 1), &["give the type the bounds that the `impl` has"]);
    assert_says(&failure!(|n: u32| [n].map(Metres)[0].0, 1), &["Write `|x| Metres(x)`"]);
}
