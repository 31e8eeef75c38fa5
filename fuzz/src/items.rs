//! Types and functions that every program may use, besides those that it declares.
#![allow(missing_docs)]

use biplane::{
    bytemuck::{Pod, Zeroable},
    device,
};
use std::ops::{Add, AddAssign, Mul, Neg};

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
#[repr(C)]
pub struct Pair<T> {
    pub a: T,
    pub b: T,
}

// SAFETY: both fields may be zero.
unsafe impl<T: Zeroable> Zeroable for Pair<T> {}
// SAFETY: both fields are plain data, and being of one type they have no padding between or after them.
unsafe impl<T: Pod> Pod for Pair<T> {}

#[device]
impl<T: Copy> Pair<T> {
    pub fn flipped(self) -> Self {
        Self { a: self.b, b: self.a }
    }

    pub fn side(&self, first: bool) -> &T {
        if first { &self.a } else { &self.b }
    }

    pub fn push(&mut self, value: T) -> T {
        let old = self.a;
        (self.a, self.b) = (self.b, value);
        old
    }
}

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Point {
    pub x: i32,
    pub y: u8,
    pub z: [u16; 2],
}

#[device]
impl Add for Point {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: self.x.wrapping_add(other.x), y: self.y.wrapping_sub(other.y), z: [self.z[1], other.z[0]] }
    }
}

#[device]
impl AddAssign for Point {
    fn add_assign(&mut self, other: Self) {
        *self = other + *self;
    }
}

#[device]
impl Mul<u32> for Point {
    type Output = Self;

    fn mul(self, factor: u32) -> Self {
        Self { x: self.x.wrapping_mul(factor as i32), ..self }
    }
}

#[device]
impl Neg for Point {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.z.swap(0, 1);
        self
    }
}

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Shape {
    Dot(i32),
    #[default]
    Empty,
    Line(i32, u8),
    Tile {
        w: u16,
        h: f32,
    },
}

#[device]
pub fn apply<A, R>(value: A, f: impl Fn(A) -> R) -> R {
    f(value)
}

#[device]
pub fn twice<T>(value: T, mut f: impl FnMut(T) -> T) -> T {
    let once = f(value);
    f(once)
}

#[device]
pub fn rotated<T: Copy, const N: usize>(array: [T; N], by: usize) -> [T; N] {
    std::array::from_fn(|index| array[(index + by % N) % N])
}
