//! A kernel's limit on its registers.

use biplane::{Result, Target, prelude::*};
use biplane_conformance::on_each_device;

#[kernel]
fn double(values: &mut [u32], #[comptime] registers: usize) {
    block::limit_registers(registers);
    block::limit_registers(200);
    values[block::thread()] *= 2;
}

#[test]
fn any_limit_leaves_the_result() {
    on_each_device(|device| {
        let mut values = device.upload(&[3])?;
        device.launch(Grid::new(1, 1), double(&mut values, 0))?;
        assert_eq!(values.to_vec()?, [6]);
        Ok(())
    });
}

#[test]
fn the_least_limit_reaches_the_code_generator_and_lets_a_block_fit() -> Result<()> {
    let mut values = Device::named("sim:sm_80")?.zeros(1024)?;
    let cases = [
        ("sm_80", 256, 96, r#""nvvm.maxnreg"="96""#),
        ("sm_80", 1024, 96, r#""nvvm.maxnreg"="64""#),
        ("sm_80", 256, usize::MAX, r#""nvvm.maxnreg"="200""#),
        ("gfx942", 256, 96, r#""amdgpu-waves-per-eu"="5"#),
    ];
    for (target, threads, limit, attribute) in cases {
        let compiled = double(&mut values, limit).compile(Target::named(target).unwrap(), Grid::new(1, threads))?;
        assert!(compiled.module.text().contains(attribute), "{}", compiled.module.text());
    }
    Ok(())
}
