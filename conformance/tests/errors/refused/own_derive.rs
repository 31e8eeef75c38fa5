use biplane::prelude::*;
use std::prelude::v1::Hash as PartialEq;

#[device]
#[derive(PartialEq)]
struct Key(u32);

fn main() {}
