//! Numbers in Rust's types that stand for sizes which a kernel gives only as it is built.

use crate::{Builder, Error};

/// The first placeholder. Nothing has a size near it.
pub const FIRST: u64 = 1 << 62;

impl Builder {
    /// Says what a placeholder stands for in this kernel.
    pub fn define_size(&mut self, placeholder: usize, size: usize) -> Result<(), Error> {
        let Some(number) = (placeholder as u64).checked_sub(FIRST) else {
            return Err(self.misuse(format!("{placeholder} is a size, and only a placeholder can be defined")));
        };
        match *self.sizes.entry(number).or_insert(size as u64) {
            before if before == size as u64 => Ok(()),
            before => Err(self.misuse(format!("placeholder {number} is {before} in this kernel, and so not {size}"))),
        }
    }

    /// The size that a number in a type stands for: itself, unless it is a placeholder.
    pub fn size(&self, written: usize) -> Result<usize, Error> {
        let Some(number) = (written as u64).checked_sub(FIRST) else { return Ok(written) };
        let undefined =
            || self.misuse(format!("placeholder {number} is used before `comptime::define` gives its value"));
        self.sizes.get(&number).map(|&size| size as usize).ok_or_else(undefined)
    }
}
