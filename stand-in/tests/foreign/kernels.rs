//! The declarations of the kernels in `objects/`.

use biplane::{
    Result,
    foreign::{Declaration, Kernel, Object, Parameter},
};

pub const DRAW: &str = "_Z4draws4LinePx";

pub fn saxpy(object: &Object) -> Result<Kernel> {
    let (x, y) = (Parameter::read::<f32>("x"), Parameter::write::<f32>("y"));
    let parameters = [Parameter::scalar::<f32>("a"), x, y, Parameter::length::<i32>("y")];
    // SAFETY: no test passes an `x` that is shorter than `y`.
    unsafe { object.declare(Declaration::new("saxpy", parameters)) }
}

pub fn draw(object: &Object) -> Result<Kernel> {
    let line = Parameter::record([Parameter::scalar::<i64>("offset"), Parameter::scalar::<i32>("slope")]);
    let parameters = [Parameter::scalar::<i16>("step"), line, Parameter::write::<i64>("out")];
    // SAFETY: each test's `out` has an element for each thread.
    unsafe { object.declare(Declaration::new(DRAW, parameters).with_shared_bytes(1024)) }
}

pub fn pairs(object: &Object) -> Result<Kernel> {
    // SAFETY: each test's `out` has an element for each block.
    unsafe { object.declare(Declaration::new("pairs", [Parameter::write::<u32>("out")])) }
}

pub fn look_up(object: &Object) -> Result<Kernel> {
    let parameters = [Parameter::bytes::<[u32; 1200]>("table"), Parameter::write::<u32>("out")];
    // SAFETY: each test's `out` has an element for each thread.
    unsafe { object.declare(Declaration::new("look_up", parameters)) }
}

/// Triton's, for four planes of this width.
pub fn row_sums(object: &Object, plane_width: usize) -> Result<Kernel> {
    let own = [Parameter::read::<f32>("x"), Parameter::write::<f32>("sums"), Parameter::scalar::<i32>("columns")];
    let declaration = Declaration::new("row_sums", own.into_iter().chain([Parameter::null(), Parameter::null()]));
    // SAFETY: each test has a row and a sum for each block.
    unsafe { object.declare(declaration.with_block(4 * plane_width).with_shared_bytes(16)) }
}
