//! Checks and times every operation beside its peers. `cargo xtask bench` runs this.

fn main() -> std::process::ExitCode {
    biplane_suite::main()
}
