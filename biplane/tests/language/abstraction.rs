//! Iterators, closures and structs cost nothing.

use biplane::{Call, prelude::*};

#[kernel]
fn plain(x: &[f32], y: &[f32], out: &mut [f32]) {
    let mut sum = -0.0;
    for i in 0..x.len().min(y.len()) {
        sum += x[i] * y[i] * i as f32;
    }
    out[grid::thread()] = sum;
}

#[kernel]
fn chained(x: &[f32], y: &[f32], out: &mut [f32]) {
    out[grid::thread()] = x.iter().zip(y).enumerate().map(|(i, (a, b))| a * b * i as f32).sum();
}

#[device]
struct Total(f32);

#[device]
impl Total {
    fn include(&mut self, value: f32) {
        self.0 += value;
    }
}

#[device]
fn each(count: usize, mut visit: impl FnMut(usize)) {
    for i in 0..count {
        visit(i);
    }
}

#[kernel]
fn wrapped(x: &[f32], y: &[f32], out: &mut [f32]) {
    let mut total = Total(-0.0);
    each(x.len().min(y.len()), |i| total.include(x[i] * y[i] * i as f32));
    out[grid::thread()] = total.0;
}

/// The instructions of a kernel's assembly. Registers are numbered in the order in which they first appear.
fn instructions(device: &Device, name: &str, call: Call<'_>) -> biplane::Result<Vec<String>> {
    let text = call.compile(device.target(), Grid::new(1, 32))?.module.assembly().unwrap().replace(name, "kernel");
    // What follows AMD's code is its metadata.
    let code = text.lines().take_while(|line| !line.contains(".amdhsa_kernel")).filter(|line| line.starts_with('\t'));
    let code = code.filter_map(|line| line.split(';').next()).map(str::trim);
    let mut code: Vec<_> = code.filter(|line| !line.is_empty() && !line.starts_with(['.', '/'])).collect();
    // A loop's variables get their first values in no particular order.
    for moves in code.chunk_by_mut(|a, b| a.contains("mov") && b.contains("mov")) {
        moves.sort_by_key(|line| line.rsplit(',').next());
    }
    let mut registers: Vec<String> = Vec::new();
    let mut renamed = |word: &str| {
        let class = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if class == word || !(class.starts_with('%') || class == "v" || class == "s") {
            return word.to_owned();
        }
        if !registers.iter().any(|seen| seen == word) {
            registers.push(word.into());
        }
        format!("{class}#{}", registers.iter().position(|seen| seen == word).unwrap())
    };
    let words = |line: &str| {
        let words = line.split([' ', '\t', ',', '[', ']', '+', '@', '{', '}']).filter(|word| !word.is_empty());
        words.map(&mut renamed).collect::<Vec<_>>().join(" ")
    };
    Ok(code.into_iter().map(words).collect())
}

#[kernel]
fn swapped(x: &[f32], y: &[f32], out: &mut [f32]) {
    let mut sum = -0.0;
    for i in 0..x.len().min(y.len()) {
        sum += x[i] * i as f32 * y[i];
    }
    out[grid::thread()] = sum;
}

#[kernel]
fn guarded(x: &[f32], out: &mut [f32]) {
    let mut sum = -0.0;
    for i in 0..x.len() {
        if x[i] > 1.0 {
            sum += x[i] * x[i];
        }
    }
    out[grid::thread()] = sum;
}

#[kernel]
fn filtered(x: &[f32], out: &mut [f32]) {
    out[grid::thread()] = x.iter().filter(|&&x| x > 1.0).map(|x| x * x).sum();
}

#[test]
fn a_filter_is_a_branch_in_its_consumers_loop() -> biplane::Result<()> {
    let device = Device::named("sim:sm_90a")?;
    let (x, mut out) = (device.zeros(64)?, device.zeros(32)?);
    let wanted = instructions(&device, "guarded", guarded(&x, &mut out))?;
    assert_eq!(instructions(&device, "filtered", filtered(&x, &mut out))?, wanted);
    Ok(())
}

#[test]
fn each_compiles_to_the_plain_loop() -> biplane::Result<()> {
    for name in ["sim:sm_90a", "sim:gfx942", "sim:gfx1100"] {
        let device = Device::named(name)?;
        let (x, mut out) = (device.zeros(64)?, device.zeros(32)?);
        let wanted = instructions(&device, "plain", plain(&x, &x, &mut out))?;
        assert!(["mul", "#"].iter().all(|part| wanted.iter().any(|instruction| instruction.contains(part))), "{name}");
        assert_eq!(instructions(&device, "chained", chained(&x, &x, &mut out))?, wanted, "{name}");
        assert_eq!(instructions(&device, "wrapped", wrapped(&x, &x, &mut out))?, wanted, "{name}");
        assert_ne!(instructions(&device, "swapped", swapped(&x, &x, &mut out))?, wanted, "{name}");
    }
    Ok(())
}

#[kernel]
fn two_loops(x: &[f32], out: &mut [f32]) {
    let mut sum = -0.0;
    for i in 0..x.len() {
        for j in 0..i {
            sum += x[i] * x[j];
        }
    }
    out[grid::thread()] = sum;
}

#[kernel]
fn flat_sum(x: &[f32], out: &mut [f32]) {
    out[grid::thread()] = (0..x.len()).flat_map(|i| (0..i).map(move |j| x[i] * x[j])).sum();
}

#[kernel]
fn flat_for(x: &[f32], out: &mut [f32]) {
    let mut sum = -0.0;
    for (i, j) in (0..x.len()).flat_map(|i| (0..i).map(move |j| (i, j))) {
        sum += x[i] * x[j];
    }
    out[grid::thread()] = sum;
}

#[kernel]
fn sifted_for(x: &[f32], out: &mut [f32]) {
    let mut sum = -0.0;
    for square in x.iter().filter_map(|&x| (x > 1.0).then_some(x * x)) {
        sum += square;
    }
    out[grid::thread()] = sum;
}

#[test]
fn flat_map_is_two_loops_and_filter_map_a_branch() -> biplane::Result<()> {
    let device = Device::named("sim:sm_90a")?;
    let (x, mut out) = (device.zeros(64)?, device.zeros(32)?);
    let wanted = instructions(&device, "two_loops", two_loops(&x, &mut out))?;
    assert_eq!(instructions(&device, "flat_sum", flat_sum(&x, &mut out))?, wanted);
    assert_eq!(instructions(&device, "flat_for", flat_for(&x, &mut out))?, wanted);
    let wanted = instructions(&device, "guarded", guarded(&x, &mut out))?;
    assert_eq!(instructions(&device, "sifted_for", sifted_for(&x, &mut out))?, wanted);
    Ok(())
}

#[kernel]
fn medians(x: &[f32], out: &mut [f32]) {
    let mut window: [f32; 9] = std::array::from_fn(|i| x[grid::thread() + i]);
    let mut bits = window.map(f32::to_bits);
    window.sort_by(f32::total_cmp);
    bits.sort_unstable();
    bits.rotate_left(2);
    out[grid::thread()] = window[4] + bits[2] as f32;
}

#[test]
fn a_short_array_is_sorted_in_registers() -> biplane::Result<()> {
    let device = Device::named("sim:sm_90a")?;
    let (x, mut out) = (device.zeros(64)?, device.zeros(32)?);
    let code = instructions(&device, "medians", medians(&x, &mut out))?;
    assert!(code.iter().any(|line| line.starts_with("min.u32")), "{code:#?}");
    assert!(!code.iter().any(|line| line.contains("local")), "{code:#?}");
    Ok(())
}
