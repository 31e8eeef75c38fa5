//! A user's inline assembly, and the question of whether the simulator runs the kernel.

use crate::{Builder, Kernel, Op, Pure, Type, Unary, Value, Wrap, op::walk_mut};
use std::sync::Arc;

/// Text for the target's assembler, with holes for operands.
#[derive(Clone, Debug, Hash)]
pub struct Assembly {
    /// Whether it is PTX, and not AMD's.
    pub is_ptx: bool,
    /// In order.
    pub parts: Arc<[AssemblyPart]>,
    /// Whether its results depend on its operands alone, and it does nothing else.
    pub pure: bool,
}

/// A part of an [`Assembly`].
#[derive(Clone, Copy, Debug, Hash)]
pub enum AssemblyPart {
    /// As the user wrote it.
    Text(&'static str),
    /// The register of a result, or past the results of an operand.
    Register(usize),
}

impl Assembly {
    /// Reads a template with `{0}` for a register, and `{{` and `}}` for braces. The error says what is wrong.
    pub fn parse(template: &'static str, registers: usize, is_ptx: bool, pure: bool) -> Result<Self, String> {
        if let Some(odd) = template.chars().find(|c| !c.is_ascii_graphic() && !c.is_ascii_whitespace()) {
            return Err(format!("assembly is printable ASCII, but this has {odd:?}"));
        }
        let (mut parts, mut rest) = (Vec::new(), template);
        while let Some(brace) = rest.find(['{', '}']) {
            let doubled = rest[brace..].starts_with("{{") || rest[brace..].starts_with("}}");
            parts.push(AssemblyPart::Text(&rest[..brace + usize::from(doubled)]));
            if doubled {
                rest = &rest[brace + 2..];
                continue;
            }
            let hole = rest[brace..].strip_prefix('{').and_then(|hole| hole.split_once('}'));
            let Some((position, after)) = hole.and_then(|(number, after)| Some((number.parse().ok()?, after))) else {
                return Err("in assembly, `{0}` is an operand, and braces are written `{{` and `}}`".into());
            };
            if position >= registers {
                return Err(format!("this assembly names `{{{position}}}`, but has {registers} results and inputs"));
            }
            parts.push(AssemblyPart::Register(position));
            rest = after;
        }
        parts.push(AssemblyPart::Text(rest));
        Ok(Self { is_ptx, parts: parts.into(), pure })
    }

    /// Whether both vendors have registers for these operands and results.
    pub fn fits(args: &[Type], results: &[Type]) -> bool {
        let is_number = |ty: &Type| ty.scalar().is_some_and(|scalar| matches!(scalar.bytes(), 2 | 4 | 8));
        results.iter().all(is_number) && args.iter().all(|ty| is_number(ty) || *ty == Type::Pointer)
    }
}

impl Builder {
    /// Whether the kernel is [for the simulator](Kernel::simulated), which is settled as it is prepared.
    pub fn is_simulated(&mut self) -> Value {
        let answers = [false, true].map(|answer| self.constant(answer));
        self.emit(Op::IsSimulated, &answers, &[Type::BOOL])[0]
    }
}

pub(crate) fn settle_simulation(kernel: &mut Kernel) {
    let opposite = usize::from(!kernel.simulated);
    walk_mut(&mut kernel.body, &mut |inst| {
        if let Op::IsSimulated = inst.op {
            (inst.op, inst.args) =
                (Op::Pure(Pure::Unary(Unary::Not), Wrap::default()), inst.args[opposite..=opposite].into());
        }
    });
}
