//! One kernel as optimised LLVM IR.

use crate::{
    Object,
    context::Context,
    emitter::Emitter,
    error::{Error, Result},
    machine::Machine,
    pipeline, vendor,
};
use biplane_ir::{Kernel, Prepared, target::Target};
use inkwell::{llvm_sys::core::LLVMCloneModule, memory_buffer::MemoryBuffer, targets::FileType};

/// A kernel as verified and optimised LLVM IR for its target. It owns its LLVM context.
pub struct Module {
    /// Borrows from `context`, and so must drop first.
    llvm: inkwell::module::Module<'static>,
    context: Box<Context>,
    target: &'static Target,
    symbol: String,
    block: [u32; 3],
}

// SAFETY: LLVM lets a context move between threads with all that is in it, and every handle that `llvm` gives out
// borrows the module.
#[allow(clippy::non_send_fields_in_send_ty)]
unsafe impl Send for Module {}

/// Lowers, verifies and optimises a kernel. Loads LLVM if need be.
pub fn lower(kernel: &Prepared) -> Result<Module> {
    let context = Box::new(Context::new()?);
    // SAFETY: the box keeps the context in place, and `Module` drops what borrows it first.
    let borrowed: &'static _ = unsafe { &*std::ptr::from_ref(&context.llvm) };
    let symbol = symbol(&kernel.name);
    let machine = Machine::take(kernel.target)?;
    let emitter = Emitter::new(borrowed, &symbol);
    emitter.module.set_triple(&machine.get_triple());
    emitter.module.set_data_layout(&machine.get_target_data().get_data_layout());
    let vendor = vendor::of(kernel.target);
    crate::lower::kernel(&emitter, &*vendor, kernel, &symbol);
    let llvm = emitter.finish()?;
    llvm.verify().map_err(|message| Error::llvm("verify the kernel", message.to_string_lossy()))?;
    pipeline::optimize(&llvm, &machine, &*vendor, kernel)?;
    context.check("optimise the kernel")?;
    Ok(Module { llvm, context, target: kernel.target, symbol, block: kernel.geometry.block })
}

/// Reads text or bitcode.
fn parse<'c>(context: &'c inkwell::context::Context, bytes: &[u8]) -> Result<inkwell::module::Module<'c>> {
    let module = context.create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(bytes, "biplane"));
    module.map_err(|message| Error::llvm("read a module", message.to_string_lossy()))
}

/// A name that every assembler takes. The prefix keeps it apart from reserved words and from the module's variables.
fn symbol(name: &str) -> String {
    const LONGEST: usize = 200;
    let plain = name.chars().take(LONGEST).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    "biplane_".chars().chain(plain).collect()
}

impl Module {
    /// The module again, from the [`bitcode`](Self::bitcode) that this LLVM gave for the kernel.
    pub fn from_bitcode(kernel: &Kernel, bitcode: &[u8]) -> Result<Self> {
        let context = Box::new(Context::new()?);
        // SAFETY: the box keeps the context in place, and `Module` drops what borrows it first.
        let llvm = parse(unsafe { &*std::ptr::from_ref(&context.llvm) }, bitcode)?;
        Ok(Self { llvm, context, target: kernel.target, symbol: symbol(&kernel.name), block: kernel.geometry.block })
    }

    /// The chip that it is for.
    pub fn target(&self) -> &'static Target {
        self.target
    }

    /// The kernel's name in the module and in the object: ASCII letters, digits and underscores.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The block size of every launch.
    pub fn block(&self) -> [u32; 3] {
        self.block
    }

    /// The module as text.
    pub fn text(&self) -> String {
        self.llvm.print_to_string().to_string()
    }

    /// The module as bitcode.
    pub fn bitcode(&self) -> Vec<u8> {
        self.llvm.write_bitcode_to_memory().as_slice().to_vec()
    }

    /// The module itself. Clone it to make changes.
    pub fn llvm(&self) -> &inkwell::module::Module<'_> {
        // SAFETY: this only shortens the lifetime to the true one, that of the context.
        unsafe { &*std::ptr::from_ref(&self.llvm).cast() }
    }

    /// Generates what the driver loads.
    pub fn emit(&self) -> Result<Object> {
        vendor::of(self.target).object(&|file_type| self.generate(file_type))
    }

    /// As [`emit`](Self::emit), with a table of source lines for profilers.
    pub fn emit_with_lines(&self) -> Result<Object> {
        let vendor = vendor::of(self.target);
        let kind = format!("emissionKind: {}", vendor.line_table());
        let edit = |line: &str| match line.split_once(" = ").map_or("", |(_, node)| node) {
            // LLVM's C interface cannot name every kind of table.
            node if node.starts_with("distinct !DICompileUnit") => line.replace("emissionKind: LineTablesOnly", &kind),
            // Not every assembler has an escape for a double quote.
            node if node.starts_with("!DIFile") => line.replace("\\22", "\\27"),
            _ => line.into(),
        };
        let text = self.text().lines().map(edit).collect::<Vec<_>>().join("\n");
        vendor.object(&|file_type| self.compile(parse(&self.context.llvm, text.as_bytes())?, file_type))
    }

    /// Generates the target's assembly text.
    pub fn assembly(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.generate(FileType::Assembly)?).into_owned())
    }

    fn generate(&self, file_type: FileType) -> Result<Vec<u8>> {
        // SAFETY: the copy is a new module in the same context. Code generation changes what it is given.
        let copy = unsafe { inkwell::module::Module::new(LLVMCloneModule(self.llvm.as_mut_ptr())) };
        copy.strip_debug_info();
        self.compile(copy, file_type)
    }

    fn compile<'c>(&'c self, copy: inkwell::module::Module<'c>, file_type: FileType) -> Result<Vec<u8>> {
        let emitter = Emitter::editing(&self.context.llvm, copy);
        vendor::of(self.target).before_generating(&emitter);
        let copy = &emitter.finish()?;
        let code = Machine::for_module(self.target, copy)?.write_to_memory_buffer(copy, file_type);
        self.context.check("generate code")?;
        Ok(code.map_err(|message| Error::llvm("generate code", message.to_string_lossy()))?.as_slice().to_vec())
    }
}
