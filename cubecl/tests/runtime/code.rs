//! What the vendors' code generators make of an imported kernel.

use crate::SIMULATED;
use biplane::{Compilation, Target};
use cubecl_core::{self as cubecl, prelude::*};

type Four = Vector<f32, Const<4>>;

#[cube(launch)]
fn add(a: &[Four], b: &[Four], sums: &mut [Four]) {
    if ABSOLUTE_POS < sums.len() {
        sums[ABSOLUTE_POS] = a[ABSOLUTE_POS] + b[ABSOLUTE_POS];
    }
}

fn compile(target: &'static Target, mode: cubecl::ExecutionMode) -> Compilation {
    let (client, buffer) = (&SIMULATED[0].1, || BufferCompilationArg { inplace: None });
    let settings = KernelSettings::new(*CubeDim::new_1d(256), mode, AddressType::U32);
    let (properties, of_target) = (client.properties_shared(), client.target_properties_shared());
    let kernel = add::Add::new(settings, properties, of_target, buffer(), buffer(), buffer());
    biplane_cubecl::compile(Box::new(kernel), target, [64, 1, 1], &[]).unwrap()
}

#[test]
fn a_vector_is_one_access() {
    for mode in [cubecl::ExecutionMode::Checked, cubecl::ExecutionMode::Unchecked] {
        let compilation = compile(SIMULATED[0].0.target(), mode);
        let ptx = str::from_utf8(compilation.object.bytes()).unwrap();
        let accesses =
            Vec::from_iter(ptx.lines().filter(|line| line.contains("ld.global") || line.contains("st.global")));
        assert!(
            accesses.len() == 3 && accesses.iter().all(|line| line.contains(".v4.") || line.contains(".v2.b64")),
            "{ptx}"
        );
        assert!(!ptx.contains(".local"), "{ptx}");
    }
}

#[test]
fn a_kernel_compiles_for_every_target() {
    for target in Target::all() {
        assert!(!compile(target, cubecl::ExecutionMode::Checked).object.bytes().is_empty());
    }
}
