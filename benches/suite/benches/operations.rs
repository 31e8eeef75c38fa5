//! Checks and times every operation beside its peers. `cargo xtask bench operations` runs this.

fn main() -> std::process::ExitCode {
    biplane_suite::main()
}
