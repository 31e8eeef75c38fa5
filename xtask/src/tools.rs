//! Outside tools, in pinned versions, installed under the target folder on first use.

use crate::workspace::{Workspace, remove_folder};
use anyhow::{Context, Result};
use biplane_inspect::{Run, Tools};
use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

/// Packages that are installed together, in a folder of their own.
pub struct Toolset {
    name: &'static str,
    source: Source,
    packages: &'static [&'static str],
}

enum Source {
    /// PyPI's packages, without their dependencies. The folder works as `PYTHONPATH`.
    Pypi,
    /// conda-forge's packages, with their dependencies.
    CondaForge,
}

pub const CUDA: Toolset = Toolset {
    name: "cuda",
    source: Source::Pypi,
    packages: &["nvidia-cuda-nvcc==13.5.79.post1", "nvidia-cuda-nvdisasm==13.5.76"],
};
/// With the headers that CubeCL's C++ includes.
const NVRTC: Toolset = Toolset {
    name: "nvrtc",
    source: Source::Pypi,
    packages: &["nvidia-cuda-nvrtc==13.5.79", "nvidia-cuda-runtime==13.5.76", "nvidia-cuda-crt==13.5.79"],
};
/// What nvcc needs besides itself to compile CUDA C++.
pub const NVCC: Toolset = Toolset {
    name: "nvcc",
    source: Source::Pypi,
    packages: &[
        CUDA.packages[0],
        "nvidia-nvvm==13.5.79",
        "nvidia-cuda-crt==13.5.79",
        "nvidia-cuda-runtime==13.5.76",
        "nvidia-cuda-cccl==13.3.5.0.6",
    ],
};
pub const TRITON: Toolset = Toolset { name: "triton", source: Source::Pypi, packages: &["triton==3.9.0"] };
pub const SENTRYWARD: Toolset = Toolset { name: "sentryward", source: Source::Pypi, packages: &["sentryward==0.1.1"] };
/// PyPI's build brings gigabytes of CUDA.
pub const TORCH: Toolset =
    Toolset { name: "torch", source: Source::CondaForge, packages: &["python=3.11", "pytorch=2.13.0=cpu_generic*"] };
pub const TRANSFORMERS: Toolset = Toolset {
    name: "transformers",
    source: Source::CondaForge,
    packages: &[TORCH.packages[0], TORCH.packages[1], "transformers=5.17.0"],
};
/// For [`TORCH`]'s interpreter, which may not be the system's.
const TRITON_FOR_TORCH: Toolset =
    Toolset { name: "torch-triton", source: Source::Pypi, packages: &["--python-version=3.11", TRITON.packages[0]] };
pub const LLVM: Toolset = Toolset { name: "llvm", source: Source::CondaForge, packages: &["llvm-tools=22.1.2"] };
pub const NEXT_LLVM: Toolset = Toolset { name: "llvm23", source: Source::CondaForge, packages: &["libllvm23=23.1.3"] };
/// rust-analyzer, and the standard library's source for it. The compiler stays the user's.
pub const ANALYZER: Toolset = Toolset {
    name: "analyzer",
    source: Source::CondaForge,
    packages: &["--no-deps", "rust=1.95.0", "rust-src=1.95.0"],
};
pub const XZ: Toolset = Toolset { name: "xz", source: Source::CondaForge, packages: &["xz-tools=5.8.3"] };
pub const DRIVERS: Toolset = Toolset {
    name: "drivers",
    source: Source::CondaForge,
    packages: &["hip-runtime-amd=6.3.3", "cuda-driver-dev_linux-64=13.2.75"],
};

impl Toolset {
    /// Gives its folder.
    pub fn install(&self, workspace: &Workspace) -> Result<PathBuf> {
        let tools = workspace.cache("tools")?;
        let folder = tools.join(self.name);
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        // Written last, so that an installation that was cut short is done again.
        let (stamp, wanted) = (folder.join("installed.txt"), self.packages.join(" "));
        if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
            return Ok(folder);
        }
        eprintln!("installing {wanted}");
        remove_folder(&folder)?;
        // Python compiles the few modules that it imports, and the installers would compile them all.
        let (program, arguments, needs) = match self.source {
            Source::Pypi => {
                ("python3", "-m pip install --no-compile --no-deps --only-binary=:all: --target", "Python 3 with pip")
            }
            Source::CondaForge => (
                "micromamba",
                "create --yes --quiet --no-pyc --override-channels --channel=conda-forge --prefix",
                "micromamba",
            ),
        };
        // One installer's runs share its cache.
        let installer = File::create(tools.join(program).with_extension("lock"))?;
        installer.lock()?;
        let installed = Command::new(program).args(arguments.split(' ')).arg(&folder).args(self.packages).collect();
        installed.with_context(|| format!("cannot install {wanted}, which takes {needs} and a network"))?;
        fs::write(stamp, wanted)?;
        Ok(folder)
    }
}

/// Installs what a whole `verify` needs, while that builds. A step whose tool failed tries again, and says why.
pub fn install_ahead(workspace: &Workspace) {
    for toolset in [CUDA, LLVM, TRANSFORMERS, TORCH, TRITON, SENTRYWARD, NEXT_LLVM, XZ, ANALYZER, DRIVERS] {
        drop(toolset.install(workspace));
    }
}

/// The variables that give the benchmarks PyTorch for the CPU, and Triton.
pub fn peers(workspace: &Workspace) -> Result<[(&'static str, PathBuf); 2]> {
    let (torch, triton) = rayon::join(|| TORCH.install(workspace), || TRITON_FOR_TORCH.install(workspace));
    Ok([("BIPLANE_PYTHON", torch?.join("bin/python")), ("PYTHONPATH", triton?)])
}

/// A folder that serves as `CUDA_PATH` for NVRTC.
pub fn nvrtc(workspace: &Workspace) -> Result<PathBuf> {
    Ok(NVRTC.install(workspace)?.join("nvidia/cu13"))
}

/// The tools that read both vendors' machine code.
pub fn inspectors(workspace: &Workspace) -> Result<Tools> {
    let (cuda, llvm) = rayon::join(|| CUDA.install(workspace), || LLVM.install(workspace));
    let cuda = cuda?.join("nvidia/cu13/bin");
    Ok(Tools { ptxas: cuda.join("ptxas"), nvdisasm: cuda.join("nvdisasm"), objdump: llvm?.join("bin/llvm-objdump") })
}
