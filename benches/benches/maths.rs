//! The machine instructions of each maths function on sm_90, cold paths included, beside nvcc's.

use anyhow::{Context, Result};
use biplane::prelude::*;
use biplane_benches::peer;
use biplane_inspect::{Run, Tools};
use biplane_ir::target::Target;
use std::{fs, path::Path};

macro_rules! functions {
    ($x:ident, $y:ident; $($ours:expr => $cuda:literal,)*) => {
        /// Each expression in Rust and in CUDA. The first is the baseline.
        const FUNCTIONS: &[(&str, &str)] = &[$((stringify!($ours), $cuda)),*];

        #[kernel]
        fn one<T: Float>(#[comptime] function: usize, xs: &[T], ys: &[T], out: &mut [T]) {
            let i = block::thread();
            // SAFETY: the kernel is only compiled.
            let ($x, $y) = unsafe { (*xs.get_unchecked(i), *ys.get_unchecked(i)) };
            let (mut result, mut position) = ($x, 0);
            $(
                position += 1;
                if position == function + 1 {
                    result = $ours;
                }
            )*
            // SAFETY: as above.
            unsafe { *out.get_unchecked_mut(i) = result };
        }
    };
}

functions! {
    x, y;
    x => "x",
    x.exp() => "exp(x)",
    x.exp2() => "exp2(x)",
    x.exp_m1() => "expm1(x)",
    x.ln() => "log(x)",
    x.log2() => "log2(x)",
    x.log10() => "log10(x)",
    x.ln_1p() => "log1p(x)",
    x.powf(y) => "pow(x, y)",
    x.rsqrt() => "rsqrt(x)",
    x.cbrt() => "cbrt(x)",
    x.hypot(y) => "hypot(x, y)",
    x.sin() => "sin(x)",
    x.cos() => "cos(x)",
    x.tan() => "tan(x)",
    x.asin() => "asin(x)",
    x.acos() => "acos(x)",
    x.atan() => "atan(x)",
    x.atan2(y) => "atan2(x, y)",
    x.sinh() => "sinh(x)",
    x.cosh() => "cosh(x)",
    x.tanh() => "tanh(x)",
    x.asinh() => "asinh(x)",
    x.acosh() => "acosh(x)",
    x.atanh() => "atanh(x)",
    x.erf() => "erf(x)",
    x % y => "fmod(x, y)",
}

/// The lengths of our code and of nvcc's.
fn lengths<T: Float>(function: usize, c_type: &str, folder: &Path) -> Result<[usize; 2]> {
    let device = Device::named("sim:sm_90a")?;
    let (input, mut out) = (device.zeros::<T>(32)?, device.zeros(32)?);
    let target = Target::named("sm_90a").context("no such target")?;
    let code = one(function, &input, &input, &mut out).compile(target, Grid::new(1, 32))?;
    let [ours, source, theirs] = ["ours.ptx", "theirs.cu", "theirs.ptx"].map(|name| folder.join(name));
    fs::write(&ours, code.object.bytes())?;

    let kernel = format!(
        "using T = {c_type}; extern \"C\" __global__ void one(const T* xs, const T* ys, T* out) {{
            unsigned i = threadIdx.x; T x = xs[i], y = ys[i]; out[i] = {}; }}",
        FUNCTIONS[function].1
    );
    fs::write(&source, kernel)?;
    peer::nvcc().args(["-arch=sm_90a", "-ptx", "-o"]).args([&theirs, &source]).text()?;
    let length = |path| Tools::from_env().machine_code(path).map(|code| code.instructions.len());
    Ok([length(&ours)?, length(&theirs)?])
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let row = |function| -> Result<_> {
        Ok([lengths::<f32>(function, "float", folder.path())?, lengths::<f64>(function, "double", folder.path())?]
            .concat())
    };
    let baseline = row(0)?;
    println!("| Function | `f32` | nvcc | `f64` | nvcc |\n|---|---|---|---|---|");
    for (function, (name, _)) in FUNCTIONS.iter().enumerate().skip(1) {
        let cells: String =
            row(function)?.iter().zip(&baseline).map(|(all, base)| format!(" {} |", all - base)).collect();
        println!("| `{name}` |{cells}");
    }
    Ok(())
}
