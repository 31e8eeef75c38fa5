//! Matching, and enums.

use crate::harness::{SMALL, pairs};
use biplane::prelude::*;

const MAGIC: u32 = 17;

#[device]
fn numbers([a, b]: [u32; 2]) -> [u32; 4] {
    let ranges = match a as i32 - 3 {
        ..-2 => 0,
        -2 | -1 => 1,
        n @ 0..=3 if b > n as u32 => n as u32 + 10,
        2..6 => 2,
        i32::MAX => 3,
        _ => 4,
    };
    let tuples = match (a, b > 4) {
        (MAGIC, _) => 1,
        (0 | 1, true) | (2, false) => 2,
        (n, true) => n,
        (_, false) => 9,
    };
    let mut tries = 0;
    let alternatives = match (a, b) {
        (x, _) | (_, x)
            if {
                tries += 1;
                x % 3 == 1
            } =>
        {
            x
        }
        (0, mut y) | (mut y, 0) => {
            y += 50;
            y
        }
        _ => 0,
    };
    [ranges, tuples, alternatives, tries + 10 * matches!(a, 3..=9 if b != a) as u32]
}

#[test]
fn ranges_guards_and_alternatives_match_in_order() {
    agree!(numbers, pairs(&SMALL));
}

#[device]
#[derive(Clone, Copy, PartialEq, PartialOrd, Default)]
enum Shape<T> {
    #[default]
    Empty,
    Circle(T),
    Rectangle {
        width: T,
        height: u8,
    },
    Nested(Option<(T, bool)>),
}

#[device]
fn shape(n: u32) -> Shape<u32> {
    use Shape::*;
    match n % 5 {
        0 => Shape::default(),
        1 => Circle(n),
        2 => Rectangle { width: n, height: 3 },
        3 => Nested(None),
        _ => Nested(Some((n, n > 5))),
    }
}

#[device]
fn enums([a, b]: [u32; 2]) -> [u32; 4] {
    let mut own = shape(a);
    match &mut own {
        Shape::Circle(size) | Shape::Rectangle { width: size, .. } => *size += b,
        Shape::Nested(inner @ None) => *inner = Some((b, true)),
        _ => {}
    }
    if let Shape::Rectangle { ref mut height, .. } = own {
        *height += 1;
    }
    let size = match own {
        Shape::Empty => 0,
        Shape::Circle(radius) => 3 * radius,
        Shape::Rectangle { width, height } => width * height as u32,
        Shape::Nested(Some((n, true))) => n + 1000,
        Shape::Nested(Some((n, false))) => n,
        Shape::Nested(None) => unreachable!(),
    };
    [size, (own == shape(b)) as u32, (own < shape(b)) as u32, (shape(a).clone() >= shape(b)) as u32]
}

#[test]
fn enums_hold_data() {
    agree!(enums, pairs(&SMALL));
}

#[device]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    High = 10,
    Low = -2,
    Middle,
}

#[device]
fn levels([a, b]: [u32; 2]) -> [i32; 3] {
    let level = |n: u32| [Level::High, Level::Low, Level::Middle][n as usize % 3];
    let order = match a.cmp(&b) {
        std::cmp::Ordering::Less => 5,
        other => other as i32,
    };
    [level(a) as i32, level(a).max(level(b)) as i32, order]
}

#[test]
fn an_enum_casts_to_and_is_ordered_by_its_discriminants() {
    agree!(levels, pairs(&SMALL));
}

#[device]
fn slices(n: u32) -> [u32; 3] {
    let values = [n, 1, 2, 3, 4];
    let by_length = match &values[..n as usize % 6] {
        [] => 0,
        [only] => *only,
        [2, second] => 10 + second,
        &[first, ref middle @ .., last] => first + last * middle.len() as u32,
    };
    let [first, rest @ ..] = values;
    let behind = match values.get(n as usize) {
        Some(&3) => 1,
        Some(other) => other + 5,
        None => 0,
    };
    [by_length, first + rest[3], behind]
}

#[test]
fn slices_match_by_length() {
    agree!(slices, SMALL);
}

#[device]
fn guards_that_bind(n: u32) -> [u32; 2] {
    let mut tried = 0;
    let value = match n.checked_sub(2) {
        Some(rest)
            if {
                tried += 1;
                rest > 1
            } && let Some(less) = rest.checked_sub(5)
                && less != 3 =>
        {
            less * 100 + rest
        }
        Some(rest) if let [1, half] = [rest % 2, rest / 2] => half + 1000,
        _ => 7,
    };
    [value, tried]
}

#[test]
fn a_guard_can_bind_variables() {
    agree!(guards_that_bind, SMALL);
}
