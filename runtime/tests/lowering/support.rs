//! Builds and compiles test kernels.

use biplane_ir::{
    Access, Builder, Constant, Geometry, Kernel, ParamFacts, ParamKind, Scalar, Specialization, Value, report,
    target::Target,
};
use biplane_llvm::Module;
use biplane_sim::{Memory, Options, Profile, Program};
use std::{env, fs, ops::Deref, path::Path};

pub const SCALARS: [Scalar; 15] = {
    use Scalar::*;
    [Bool, I8, I16, I32, I64, I128, U8, U16, U32, U64, U128, F16, BF16, F32, F64]
};

/// The bytes of each operand and result in memory, whatever its type.
pub const SLOT: u64 = 16;

/// The simulated targets, in pairs that are lowered alike.
pub const TWINS: [[&str; 2]; 3] = [["sm_80", "sm_90a"], ["gfx942", "gfx950"], ["gfx1100", "gfx1201"]];

pub fn target(name: &str) -> &'static Target {
    Target::named(name).unwrap()
}

/// A kernel whose buffers are aligned to 16 bytes, and whose integers are small multiples of 16.
pub fn start(name: &str, target: &'static Target, block: [u32; 3]) -> Builder {
    let facts = vec![ParamFacts { trailing_zeros: 4, magnitude: biplane_ir::Magnitude::Small }; 8];
    Builder::new(name, &Specialization { target, geometry: Geometry::of_launch(target, [1024, 1, 1], block), facts })
}

pub fn buffer(b: &mut Builder, access: Access) -> Value {
    b.param("buffer", ParamKind::Buffer(access))
}

/// The parameters of a kernel for [`run`]: two slices, whose lengths it need not read.
pub fn input_and_output(b: &mut Builder, input: Access) -> [Value; 2] {
    [input, Access::Write].map(|access| (buffer(b, access), b.param("len", ParamKind::Scalar(Scalar::U64))).0)
}

/// A module, and what it was made from.
pub struct Lowered(Module, Kernel);

impl Deref for Lowered {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

pub fn lower(b: Builder) -> Lowered {
    let built = b.finish();
    let kernel = biplane_ir::prepare(built.clone()).unwrap_or_else(|error| panic!("{error}"));
    let module = biplane_llvm::lower(&kernel);
    Lowered(module.unwrap_or_else(|error| panic!("{} on {}: {error}", kernel.name, kernel.target)), built)
}

/// Generates what a driver would load, and checks that it calls nothing.
pub fn emit(module: &Module) {
    let name = format!("{}.{}", module.symbol(), module.target());
    let object = module.emit().unwrap_or_else(|error| panic!("{name}: {error}"));
    if let Some(folder) = env::var_os("BIPLANE_DUMP") {
        let path = |extension| Path::new(&folder).join(format!("{name}.{extension}"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(path(object.extension()), object.bytes()).unwrap();
        fs::write(path("ll"), module.text()).unwrap();
    }
    // The linker refuses a call from a code object.
    let text = String::from_utf8_lossy(object.bytes());
    assert!(text.contains(module.symbol()) && !text.contains(".extern") && !text.contains(", debug"), "{name}");
}

/// Runs a kernel whose parameters are a buffer of input slots and one of `outputs` zeroed slots, and gives those.
pub fn run(module: &Lowered, blocks: u32, input: &[u128], outputs: usize) -> Vec<u128> {
    run_with(module, blocks, input, outputs, &Options::default()).0
}

/// The same with other options, which may ask for a profile.
pub fn run_with(
    module: &Lowered,
    blocks: u32,
    input: &[u128],
    outputs: usize,
    options: &Options,
) -> (Vec<u128>, Option<Profile>) {
    let (memory, mut output) = (Memory::new(1 << 30), vec![0_u128; outputs]);
    let addresses = [input, &output, &[0; report::WORDS]].map(|slots| {
        let address = memory.allocate(slots.len() as u64 * SLOT).unwrap();
        memory.write(address, bytemuck::cast_slice(slots)).unwrap();
        address
    });
    let arguments =
        [bytemuck::bytes_of(&[addresses[0], 0, addresses[1], 0, addresses[2]]), &1_u32.to_le_bytes()].concat();
    let outcome =
        Program::compile(module).and_then(|program| program.run(&memory, [blocks, 1, 1], &arguments, options));
    let outcome = outcome.unwrap_or_else(|error| panic!("{} on {}: {error}", module.symbol(), module.target()));
    memory.read(addresses[1], bytemuck::cast_slice_mut(&mut output)).unwrap();
    (crate::card::run(&module.1, blocks, input, outputs).unwrap_or(output), outcome.profile)
}

/// Whether two numbers are the same but for a NaN's payload.
pub fn same(a: Constant, b: Constant) -> bool {
    a == b || [a, b].iter().all(|number| number.float().is_some_and(f64::is_nan))
}

/// The float nearest to `value`.
pub fn float(scalar: Scalar, value: f64) -> Constant {
    match scalar {
        Scalar::F16 => half::f16::from_f64(value).into(),
        Scalar::BF16 => half::bf16::from_f64(value).into(),
        Scalar::F32 => (value as f32).into(),
        _ => value.into(),
    }
}

/// Bits that look random, and are the same for the same seed.
pub fn noise(seed: usize) -> u128 {
    let mix = |bits: u128| (bits ^ bits >> 61).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
    mix(mix(mix(seed as u128 + 1))).rotate_left(40)
}
