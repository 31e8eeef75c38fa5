//! Wraps a kernel's body in a module for either vendor, and runs it on two buffers of words.

use biplane_ir::{
    asynchronous::TiledTensor,
    target::{Isa, Target},
};
use biplane_sim::{Error, Finding, FindingKind, Memory, Options, Outcome, Program};
use std::fmt::Write;

pub const BOTH: [&str; 2] = ["sm_90a", "gfx942"];

/// A body has the buffers `%in` and `%out`, the numbers `%thread`, `%block` and `%global`, and `@tile`, 1024 shared
/// words. It may call `@barrier` and `@sync_plane`, and `@at` and `@shared` for the address of a word. `DEVICE` and
/// `BLOCK` are scopes. Its line 1 is the one after the opening quote.
pub struct Kernel {
    target: &'static Target,
    threads: u32,
    body: String,
    extra: String,
    attributes: &'static str,
    has_map: bool,
    blocks: u32,
    input: Option<Vec<u32>>,
    output: Option<Vec<u32>>,
    options: Options,
}

const WORDS: usize = 4096;

impl Kernel {
    pub fn new(target: &str, threads: u32, body: impl Into<String>) -> Self {
        let (target, zeros) = (Target::named(target).unwrap(), Some(vec![0; WORDS]));
        let (body, extra, options) = (body.into(), String::new(), Options::default());
        Self {
            target,
            threads,
            body,
            extra,
            attributes: "",
            has_map: false,
            blocks: 1,
            input: zeros.clone(),
            output: zeros,
            options,
        }
    }

    pub fn blocks(self, blocks: u32) -> Self {
        Self { blocks, ..self }
    }

    pub fn input(self, words: impl IntoIterator<Item = u32>) -> Self {
        Self { input: Some(words.into_iter().collect()), ..self }
    }

    pub fn output(self, words: usize) -> Self {
        Self { output: Some(vec![0; words]), ..self }
    }

    pub fn unwritten_input(self) -> Self {
        Self { input: None, ..self }
    }

    /// More of the module.
    pub fn beside(self, extra: &str) -> Self {
        Self { extra: extra.into(), ..self }
    }

    pub fn attributes(self, attributes: &'static str) -> Self {
        Self { attributes, ..self }
    }

    /// Adds `%map`, a tensor map whose one box is the first 32 words of `%out`.
    pub fn mapping_output(self) -> Self {
        Self { has_map: true, ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    pub fn text(&self) -> String {
        let fenced = |scope, call| {
            format!(
                "fence syncscope(\"{scope}\") release\ncall void @llvm.amdgcn.{call}()\nfence syncscope(\"{scope}\") acquire"
            )
        };
        let (convention, [thread, block], [device_scope, block_scope], barrier, sync_plane) = match self.target.isa {
            Isa::Ptx { .. } => (
                "ptx_kernel",
                ["nvvm.read.ptx.sreg.tid.x", "nvvm.read.ptx.sreg.ctaid.x"],
                ["device", "block"],
                "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)".into(),
                "call void @llvm.nvvm.bar.warp.sync(i32 -1)".into(),
            ),
            Isa::AmdGpu(_) => (
                "amdgpu_kernel",
                ["amdgcn.workitem.id.x", "amdgcn.workgroup.id.x"],
                ["agent", "workgroup"],
                fenced("workgroup", "s.barrier"),
                fenced("wavefront", "wave.barrier"),
            ),
        };
        let mut body = String::new();
        for (number, line) in self.body.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty()) {
            let place = format!(", !dbg !DILocation(line: {number}, column: 1, scope: !3)");
            writeln!(body, "{line}{}", if line.ends_with(':') { "" } else { &place }).unwrap();
        }
        let (threads, extra, attributes) = (self.threads, &self.extra, self.attributes);
        let map = if self.has_map { ", ptr byval([128 x i8]) align 64 %map" } else { "" };
        let text = format!(
            r#"
            @tile = internal addrspace(3) global [1024 x i32] undef, align 16
            define void @barrier() convergent {{ {barrier}
                ret void }}
            define void @sync_plane() convergent {{ {sync_plane}
                ret void }}
            define GLOBAL @at(GLOBAL %base, i32 %i) {{ %p = getelementptr i32, GLOBAL %base, i32 %i
                ret GLOBAL %p }}
            define SHARED @shared(i32 %i) {{ %p = getelementptr i32, SHARED @tile, i32 %i
                ret SHARED %p }}
            {extra}
            define {convention} void @kernel(GLOBAL %in, GLOBAL %out{map}) {attributes} !dbg !3 {{
            entry:
                %thread = call i32 @llvm.{thread}()
                %block = call i32 @llvm.{block}()
                %first = mul i32 %block, {threads}
                %global = add i32 %first, %thread
                {body}
                ret void
            }}
            !llvm.module.flags = !{{!0}}
            !llvm.dbg.cu = !{{!1}}
            !0 = !{{i32 2, !"Debug Info Version", i32 3}}
            !1 = distinct !DICompileUnit(language: DW_LANG_Rust, file: !2, emissionKind: LineTablesOnly)
            !2 = !DIFile(filename: "kernel.rs", directory: "")
            !3 = distinct !DISubprogram(name: "kernel", file: !2, unit: !1, spFlags: DISPFlagDefinition,
                type: !DISubroutineType(types: !{{}}))
            "#
        );
        let text = text.replace("GLOBAL", "ptr addrspace(1)").replace("SHARED", "ptr addrspace(3)");
        text.replace("DEVICE", &format!("syncscope(\"{device_scope}\")"))
            .replace("BLOCK", &format!("syncscope(\"{block_scope}\")"))
    }

    pub fn compile(&self) -> Result<Program, Error> {
        Program::from_llvm_ir(&self.text(), self.target, [self.threads, 1, 1])
    }

    pub fn launch(&self, program: &Program) -> Result<(Vec<u32>, Outcome), Error> {
        let memory = Memory::new(1 << 30);
        let [input, output] = [&self.input, &self.output].map(|words| {
            let address = memory.allocate(4 * words.as_ref().map_or(WORDS, Vec::len) as u64).unwrap();
            let bytes: Vec<u8> = words.iter().flatten().flat_map(|word| word.to_le_bytes()).collect();
            memory.write(address, &bytes).unwrap();
            address
        });
        let mut arguments = [input.to_le_bytes(), output.to_le_bytes()].concat();
        if self.has_map {
            let (address, sizes, strides, part) = (output, [32, 1, 1, 1, 1], [128; 4], [32, 1, 1, 1, 1]);
            let tensor = TiledTensor {
                address,
                element_bytes: 4,
                added_as: None,
                rank: 1,
                sizes,
                strides,
                part,
                swizzle_bytes: 0,
            };
            arguments.resize(64, 0);
            arguments.extend(biplane_sim::encode_tensor_map(&tensor).unwrap());
        }
        let outcome = program.run(&memory, [self.blocks, 1, 1], &arguments, &self.options)?;
        let mut bytes = vec![0; 4 * self.output.as_ref().map_or(0, Vec::len)];
        memory.read(output, &mut bytes)?;
        Ok((bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(), outcome))
    }

    pub fn try_run(&self) -> Result<(Vec<u32>, Outcome), Error> {
        self.launch(&self.compile()?)
    }

    /// What `%out` holds afterwards.
    #[track_caller]
    pub fn run(&self) -> Vec<u32> {
        match self.try_run() {
            Ok((words, _)) => words,
            Err(error) => panic!("on {}: {error}", self.target),
        }
    }

    #[track_caller]
    pub fn finds(&self, kind: FindingKind) -> Finding {
        match self.try_run() {
            Err(Error::Finding(finding)) if finding.kind == kind => *finding,
            Err(error) => panic!("on {}, wanted {kind}, but got {error}", self.target),
            Ok(_) => panic!("on {}, wanted {kind}, but got nothing", self.target),
        }
    }
}

/// The source line of each event.
pub fn lines(finding: &Finding) -> Vec<u32> {
    finding.events.iter().map(|event| event.location.as_ref().map_or(0, |location| location.line)).collect()
}

/// Runs some lines that make the `i32` `%result`, and gives each thread's.
#[track_caller]
pub fn results(target: &str, threads: u32, body: &str) -> Vec<u32> {
    storing(target, threads, body).output(threads as usize).run()
}

pub fn storing(target: &str, threads: u32, body: &str) -> Kernel {
    let store = "%slot = call GLOBAL @at(GLOBAL %out, i32 %global)\nstore i32 %result, GLOBAL %slot";
    Kernel::new(target, threads, format!("{body}\n{store}"))
}
