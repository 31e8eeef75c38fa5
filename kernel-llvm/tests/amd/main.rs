//! What LLVM's code generator makes for AMD's chips, which the simulator does not see.

mod alu;
mod defects;
mod operand;
mod programs;
mod wave;

use biplane_ir::{
    Access, Builder, Constant, Geometry, Index, Magnitude, Op, ParamFacts, ParamKind, Scalar, Specialization, Type,
    Value,
    asynchronous::AsyncOp,
    target::{Role, Target},
};
use programs::Random;
use std::ops::Range;

/// A chip of each family.
const CHIPS: [&str; 6] = ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// Arithmetic on three words.
type Function<'a> = &'a dyn Fn(&mut Builder, [Value; 3]) -> Value;

/// Where the code generator finds a function's operands.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// Each lane has its own.
    Varying,
    /// The plane has one of each, and computes with scalar instructions.
    Uniform,
    /// Each lane has two of each, side by side, for packed instructions.
    Pairs,
}

/// A kernel with an input and an output.
fn start(chip: &str) -> (Builder, [Value; 2]) {
    let target = Target::named(chip).unwrap();
    let facts = vec![ParamFacts { trailing_zeros: 4, magnitude: Magnitude::Small }; 3];
    let geometry = Geometry::of_launch(target, [1024, 1, 1], [256, 1, 1]);
    let mut b = Builder::new("test", &Specialization { target, geometry, facts });
    let buffers = [Access::Read, Access::Write].map(|access| b.param("buffer", ParamKind::Buffer(access)));
    (b, buffers)
}

fn lower(b: Builder) -> biplane_llvm::Module {
    biplane_llvm::lower(&biplane_ir::prepare(b.finish()).unwrap()).unwrap()
}

/// Runs a function's machine code, and compares it with the IR's constant folder, which uses the host's operations.
/// Fails with an instruction that cannot be run.
fn compare(name: &str, chip: &str, form: Form, function: Function<'_>, inputs: &[[u32; 3]]) -> Result<(), String> {
    const INPUT: usize = 64;
    const OUTPUT: usize = 128;
    let (mut b, mut buffers) = start(chip);
    if form != Form::Uniform {
        let thread = b.index(Index::LinearThread);
        buffers = buffers.map(|buffer| b.offset(buffer, thread, 32));
    }
    let copies = if form == Form::Pairs { 2 } else { 1 };
    for copy in 0..copies {
        let operands = [0, 1, 2].map(|operand| {
            let address = b.offset_bytes(buffers[0], 4 * (operand * copies + copy) as u64);
            b.load(address, Scalar::U32)
        });
        let result = function(&mut b, operands);
        let bytes = b.kernel().ty(result).scalar().unwrap().bytes();
        let address = b.offset_bytes(buffers[1], u64::from(bytes) * copy as u64);
        b.store(address, result);
    }
    let module = lower(b);
    let assembly = module.assembly().unwrap();
    let program = wave::Program::parse(&assembly, module.target().plane_width == 64);

    for inputs in inputs.chunks_exact(copies) {
        let mut memory = [0; 2 * OUTPUT];
        (memory[0], memory[8]) = (INPUT as u8, OUTPUT as u8);
        let words = (0..3).flat_map(|operand| inputs.iter().map(move |input| input[operand]));
        memory[INPUT..].iter_mut().zip(words.flat_map(u32::to_le_bytes)).for_each(|(place, byte)| *place = byte);
        program.run(&mut memory)?;
        for (copy, input) in inputs.iter().enumerate() {
            let mut b = start(chip).0;
            let operands = input.map(|word| b.constant(word));
            let result = function(&mut b, operands);
            let expected = b.kernel().constant(result).unwrap();
            let bytes = &memory[OUTPUT + copy * expected.scalar().bytes() as usize..];
            let got = Constant::new(expected.scalar(), u128::from_le_bytes(*bytes.first_chunk().unwrap()));
            assert!(got == expected, "{name} of {input:x?} on {chip}, {form:?}: {got}, not {expected}\n{assembly}");
        }
    }
    Ok(())
}

/// Inputs with bytes at which operations change their ways.
fn samples(seed: u64) -> [[u32; 3]; 16] {
    let mut random = Random(!seed);
    [(); _].map(|()| [(); 3].map(|()| random.word()))
}

fn compare_random(seeds: Range<u64>) {
    let compare = |seed: u64| {
        let chip = CHIPS[seed as usize % CHIPS.len()];
        let form = [Form::Varying, Form::Pairs, Form::Varying, Form::Uniform][seed as usize / CHIPS.len() % 4];
        compare(&format!("program {seed}"), chip, form, &|b, inputs| programs::random(b, seed, inputs), &samples(seed))
    };
    // Another LLVM may choose instructions that the wave does not know.
    let unknown = Vec::from_iter(seeds.clone().filter_map(|seed| compare(seed).err()));
    println!("{} of {} could not run: {unknown:?}", unknown.len(), seeds.clone().count());
    assert!(unknown.len() * 20 < seeds.count());
}

#[test]
fn random_arithmetic_gives_what_the_host_gives() {
    compare_random(0..240);
}

#[test]
#[ignore = "takes minutes"]
fn much_random_arithmetic_gives_what_the_host_gives() {
    compare_random(240..28_000);
}

#[test]
fn a_chip_that_is_like_another_has_its_matrix_instructions() {
    for target in Target::supported().filter(|target| target.like() != target.name) {
        let listed = Target::all().find(|listed| listed.name == target.like()).unwrap();
        assert!(target.isa == listed.isa && target.matrix_instructions == listed.matrix_instructions, "{target}");
        let (mut b, [input, output]) = start(target.name);
        let thread = b.index(Index::LinearThread);
        let [input, output] = [input, output].map(|buffer| b.offset(buffer, thread, 1024));
        let natives = || target.matrix_instructions.iter().filter(|own| own.native.is_none());
        for (&instruction, place) in natives().zip(0..) {
            let operands = Role::ALL.map(|role| b.load(input, instruction.vector(role)));
            let sums = b.emit(Op::Mma(instruction), &operands, &[instruction.vector(Role::C)])[0];
            let address = b.offset_bytes(output, 32 * place);
            b.store(address, sums);
        }
        let assembly = lower(b).assembly().unwrap();
        assert!(assembly.contains(&format!("-{target}\"")), "{assembly}");
        assert!(natives().all(|own| assembly.contains(own.name)), "{assembly}");
    }
}

#[test]
fn a_transposing_read_does_not_wait_for_the_next_stage() {
    let (mut b, buffers) = start("gfx950");
    let (thread, tiles, valid) = (b.index(Index::LinearThread), b.shared(8192, 16), b.constant(true));
    let [input, output] = buffers.map(|buffer| b.offset(buffer, thread, 16));
    let stage = b.load(buffers[0], Scalar::U32);
    let (next, own) = (b.offset(tiles, stage, 1024), b.offset(tiles, thread, 8));
    b.emit(Op::Async(AsyncOp::DirectLoad { bytes: 16 }), &[next, input, valid], &[]);
    b.emit(Op::Async(AsyncOp::ScheduleBarrier), &[], &[]);
    let column = b.emit(Op::LoadMatrices { transposed: true }, &[own], &[Type::Vector(Scalar::F16, 4)])[0];
    b.store(output, column);
    let assembly = lower(b).assembly().unwrap();
    let between = assembly.split_once("global_load_lds").and_then(|(_, rest)| rest.split_once("ds_read_b64_tr_b16"));
    assert!(between.is_some_and(|(between, _)| !between.contains("vmcnt")), "{assembly}");
}
