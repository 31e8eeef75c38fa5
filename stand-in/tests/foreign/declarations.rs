//! A declaration against the object's own list of parameters.

use crate::{assert_error, kernels::DRAW, object};
use biplane::{
    Result,
    foreign::{Declaration, Kernel, Parameter},
};

fn declare(file: &str, declaration: Declaration) -> Result<Kernel> {
    // SAFETY: it is never launched.
    unsafe { object(file)?.declare(declaration) }
}

/// That of `saxpy`, with one parameter replaced.
fn changed(file: &str, position: usize, parameter: Parameter) -> Result<Kernel> {
    let (x, y) = (Parameter::read::<f32>("x"), Parameter::write::<f32>("y"));
    let mut parameters = [Parameter::scalar::<f32>("a"), x, y, Parameter::scalar::<i32>("n")];
    parameters[position] = parameter;
    declare(file, Declaration::new("saxpy", parameters))
}

#[test]
fn every_format_checks_symbols_counts_sizes_and_blocks() -> Result<()> {
    for file in ["nvcc.ptx", "nvcc.cubin", "hipcc.co"] {
        changed(file, 3, Parameter::length::<u32>("x"))?;
        assert_error(declare(file, Declaration::new("draw", [])), &["`draw`", "no such kernel", DRAW, "saxpy"]);
        assert_error(
            declare(file, Declaration::new("saxpy", [])),
            &["0 parameters are declared, but it has 4: saxpy("],
        );
        assert_error(changed(file, 3, Parameter::length::<u64>("y")), &["parameter 3", "`y.len() as u64`", "4 bytes"]);
        assert_error(changed(file, 0, Parameter::read::<f32>("a")), &["parameter 0", "`a: &[f32]`"]);
        let draw = |line| Declaration::new(DRAW, [Parameter::scalar::<i16>("step"), line, Parameter::null()]);
        declare(file, draw(Parameter::bytes::<[u64; 2]>("line")).with_block([64, 2]))?;
        let short = Parameter::record([Parameter::scalar::<u8>("a"), Parameter::bytes::<[u32; 2]>("b")]);
        assert_error(declare(file, draw(short)), &["parameter 1 is declared as a struct of 12 bytes", "16 bytes"]);
        assert_error(declare(file, draw(Parameter::bytes::<[u64; 2]>("line")).with_block(129)), &["at most 128"]);
    }
    Ok(())
}

#[test]
fn kinds_are_checked_as_far_as_the_format_keeps_them() {
    assert_error(changed("nvcc.ptx", 0, Parameter::scalar::<u32>("a")), &["`a: u32`, but is a float of 4 bytes"]);
    assert_error(changed("nvcc.ptx", 3, Parameter::scalar::<f32>("n")), &["`n: f32`, but is an integer of 4 bytes"]);
    assert_error(changed("hipcc.co", 1, Parameter::scalar::<u64>("x")), &["`x: u64`, but is a pointer"]);
    let draw = [Parameter::scalar::<i16>("step"), Parameter::bytes::<[u64; 2]>("line"), Parameter::read::<i64>("out")];
    assert_error(declare("hipcc.co", Declaration::new(DRAW, draw)), &["`out: &[i64]`, but is a written pointer"]);
    for file in ["triton.ptx", "triton.cubin", "triton.hsaco"] {
        let row_sums = |first| {
            let own = [first, Parameter::write::<f32>("sums"), Parameter::scalar::<i32>("columns")];
            Declaration::new("row_sums", own.into_iter().chain([Parameter::null(), Parameter::null()]))
        };
        assert_error(declare(file, row_sums(Parameter::scalar::<i64>("x"))), &["`x: i64`, but is a pointer"]);
        assert_error(declare(file, row_sums(Parameter::null()).with_block(512)), &["and not of [512, 1, 1]"]);
    }
}

#[test]
fn a_declaration_must_make_sense_of_itself() {
    assert_error(changed("nvcc.cubin", 3, Parameter::length::<i32>("z")), &["`z.len() as i32` is not"]);
    assert_error(changed("nvcc.cubin", 3, Parameter::length::<i32>("a")), &["`a.len() as i32` is not"]);
    assert_error(changed("nvcc.cubin", 3, Parameter::length::<f32>("x")), &["`x.len() as f32` is not"]);
    assert_error(changed("nvcc.cubin", 3, Parameter::scalar::<i32>("a")), &["two parameters are called `a`"]);
    let wide = [Parameter::scalar::<i16>("step"), Parameter::scalar::<u128>("line"), Parameter::null()];
    assert_error(declare("nvcc.cubin", Declaration::new(DRAW, wide)), &["more than 64 bits"]);
}
