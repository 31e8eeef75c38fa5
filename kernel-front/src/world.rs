//! Everything that a kernel can reach: its functions, and the types that their names stand for.

use crate::{
    Describer, Description, Error, Flow,
    description::Fact,
    overload::Overloaded,
    shape::{Blob, Form, Shapes},
    syntax::method_id,
    types::{Head, Kind, Std, TAG, Ty},
};
use biplane_ir::{Builder, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    any::{TypeId, type_name},
    marker::PhantomData,
    ops,
    rc::Rc,
};

type Operands = [&'static str; 2];

/// Functions are described before any is lowered, so that a type's shape is there wherever its name turns up.
#[derive(Default)]
pub(crate) struct World {
    functions: FxHashMap<usize, Rc<Description>>,
    shapes: Shapes,
    blobs: FxHashMap<&'static str, Blob>,
    overloads: FxHashMap<u128, Vec<(Operands, Describer)>>,
    /// What code uses each method with, where it sees no `#[device]` implementation.
    uses: FxHashMap<u128, FxHashSet<Operands>>,
    types: FxHashMap<&'static str, Ty>,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self::default();
        world.shapes.add::<std::cmp::Ordering>();
        world
    }

    /// Describes a function, and all that it can call.
    pub fn describe(&mut self, root: Describer) -> Rc<Description> {
        let mut pending = vec![root];
        while let Some(describer) = pending.pop() {
            if self.functions.contains_key(&(describer as usize)) {
                continue;
            }
            let mut description = Description::default();
            describer(&mut description);
            description.shapes.drain(..).for_each(|register| register(&mut self.shapes));
            self.blobs.extend(description.blobs.drain(..).map(|blob| (blob.name, blob)));
            let overloads = description.overloads.drain(..).chain(self.shapes.overloads.drain(..));
            for Overloaded { method, operands, describer } in overloads {
                let Some(describer) = describer else {
                    self.uses.entry(method).or_default().insert(operands);
                    continue;
                };
                let others = self.overloads.entry(method).or_default();
                if others.iter().all(|other| other.0 != operands) {
                    others.push((operands, describer));
                    pending.push(describer);
                }
            }
            let twin = |fact: &Fact| if let Fact::Callee(callee) = fact { callee.twin } else { None };
            pending.extend(description.facts.iter().filter_map(twin));
            self.functions.insert(describer as usize, Rc::new(description));
        }
        self.functions[&(root as usize)].clone()
    }

    /// Forgets what names were resolved to, since more may be known of them now.
    pub fn forget_types(&mut self) {
        self.types.clear();
    }

    /// The `#[device]` implementation of a standard trait's method for these types.
    pub fn overload(&mut self, b: &Builder, method: &str, operands: [&Ty; 2]) -> Flow<Option<Describer>> {
        let (id, mut found) = (method_id(method), None);
        let fit = |world: &mut Self, names: Operands| {
            // Only a record can be an operand; resolving the names of others could refuse what is never used.
            names.into_iter().zip(operands).all(|(name, ty)| {
                matches!(ty.head(), Some(Head::User(own, _)) if *own == name)
                    || world.resolve(b, name).is_ok_and(|own| own == *ty)
            })
        };
        for (names, describer) in self.overloads.get(&id).cloned().unwrap_or_default() {
            if !fit(self, names) {
                continue;
            }
            let mut uses = self.uses.get(&id).cloned().unwrap_or_default().into_iter();
            if found.replace(describer).is_some() || uses.any(|used| used != names && fit(self, used)) {
                let problem = format!(
                    "kernels cannot tell the implementations of `{method}` for `{}` apart, since they treat `usize` \
                     as `u64` and `&mut` as `&`. Give one of them a name of its own",
                    operands[0]
                );
                return Err(Error::Unsupported { at: b.location().clone(), problem }.into());
            }
        }
        Ok(found)
    }

    /// Whether a type that was resolved from the name of one of the host's is that very type.
    pub fn is(&self, ty: &Ty, host: TypeId) -> bool {
        let own = match &ty.kind {
            Kind::Array(inner, _) | Kind::Slice(inner) | Kind::Ref { to: inner, .. } => return self.is(inner, host),
            Kind::Scalar(Scalar::F16) => TypeId::of::<half::f16>(),
            Kind::Scalar(Scalar::BF16) => TypeId::of::<half::bf16>(),
            Kind::Record(Head::Blob(name), _) => self.blobs[name].ty,
            _ if let Some(shape) = &ty.shape => shape.ty,
            // Only a primitive has a name without a path, and nothing is read of any other type without a shape.
            _ => return true,
        };
        self.shapes.layers(host).any(|layer| layer == own)
    }

    fn refuse_name<T>(b: &Builder, name: &str) -> Flow<T> {
        let problem = format!("this kernel uses two types that are both called `{name}`. Rename one");
        Err(Error::Unsupported { at: b.location().clone(), problem }.into())
    }

    /// The type that [`type_name`] gave this name.
    pub fn resolve(&mut self, b: &Builder, name: &'static str) -> Flow<Ty> {
        if self.shapes.ambiguous.contains(name) {
            return Self::refuse_name(b, name);
        }
        if let Some(ty) = self.types.get(name) {
            return Ok(ty.clone());
        }
        // A type that refers to itself meets this.
        self.types.insert(name, Ty::new(Kind::Unknown(name)));
        let ty = self.parse(b, name).inspect_err(|_| drop(self.types.remove(name)))?;
        let ty = match self.blobs.get(name) {
            Some(blob) if !ty.is_plain() || ty.bytes != blob.bytes => blob_type(blob),
            _ => ty,
        };
        // A buffer of another type of that name would be read past its end.
        if ty.is_plain() && self.shapes.sizes.get(name).is_some_and(|&bytes| bytes != ty.bytes) {
            self.types.remove(name);
            return Self::refuse_name(b, name);
        }
        self.types.insert(name, ty.clone());
        Ok(ty)
    }

    fn parse(&mut self, b: &Builder, name: &'static str) -> Flow<Ty> {
        let shape = self.shapes.by_name.get(name).cloned();
        let refuse = |problem: String| Err(Error::Unsupported { at: b.location().clone(), problem }.into());
        let kind = if let Some(scalar) = scalar_named(name) {
            Kind::Scalar(scalar)
        } else if let Some(to) = name.strip_prefix('&') {
            let mutable = to.starts_with("mut ");
            Kind::Ref { to: self.resolve(b, to.trim_start_matches("mut "))?, mutable }
        } else if let Some(inner) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            match split(inner, ';')[..] {
                [element, len] if let Ok(len) = len.parse() => Kind::Array(self.resolve(b, element)?, len),
                _ => Kind::Slice(self.resolve(b, inner)?),
            }
        } else if let Some(inner) = name.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            Kind::Record(Head::Tuple, self.resolve_all(b, &split(inner, ','))?)
        } else if let Some(shape) = &shape
            && let Some(declaration) = shape.declaration()
        {
            if shape.needs_drop {
                return refuse(format!("`{name}` runs code when it is dropped, which kernels cannot do"));
            }
            let head = Head::User(name, shape.clone());
            let tag = head.is_enum().then(|| TAG.into());
            Kind::Record(head, tag.into_iter().chain(self.resolve_all(b, &declaration.fields)?).collect())
        } else if let Some(Form::Registers(types)) = shape.as_ref().map(|shape| &shape.form) {
            Kind::Registers(name, types(b)?)
        } else {
            self.parse_std(b, name)?
        };
        Ok(Ty::with_shape(kind, shape))
    }

    fn parse_std(&mut self, b: &Builder, name: &'static str) -> Flow<Kind> {
        let (path, arguments) = name.strip_suffix('>').and_then(|rest| rest.split_once('<')).unwrap_or((name, ""));
        let is = |sample: &str| sample.split('<').next() == Some(path);
        if is(type_name::<PhantomData<()>>()) {
            return Ok(Kind::Record(Head::Tuple, Vec::new()));
        }
        let table = [
            (type_name::<Option<()>>(), Std::Option),
            (type_name::<Result<(), ()>>(), Std::Result),
            (type_name::<ops::Range<()>>(), Std::Range),
            (type_name::<ops::RangeInclusive<()>>(), Std::RangeInclusive),
            (type_name::<ops::RangeFrom<()>>(), Std::RangeFrom),
            (type_name::<ops::RangeTo<()>>(), Std::RangeTo),
            (type_name::<ops::RangeToInclusive<()>>(), Std::RangeToInclusive),
            (type_name::<ops::RangeFull>(), Std::RangeFull),
        ];
        let Some(&(_, std)) = table.iter().find(|(sample, _)| is(sample)) else { return Ok(Kind::Unknown(name)) };
        let mut fields = self.resolve_all(b, &split(arguments, ','))?;
        match std {
            Std::Option | Std::Result => fields.insert(0, TAG.into()),
            Std::Range => fields.extend_from_within(..),
            Std::RangeInclusive => fields = [&fields[..], &fields[..], &[Scalar::Bool.into()]].concat(),
            _ => {}
        }
        Ok(Kind::Record(Head::Std(std), fields))
    }

    fn resolve_all(&mut self, b: &Builder, names: &[&'static str]) -> Flow<Vec<Ty>> {
        names.iter().map(|name| self.resolve(b, name)).collect()
    }
}

fn blob_type(blob: &Blob) -> Ty {
    let word = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][blob.align.ilog2().min(3) as usize];
    let words = Ty::new(Kind::Array(word.into(), blob.bytes / u64::from(word.bytes())));
    Ty::new(Kind::Record(Head::Blob(blob.name), vec![words]))
}

pub(crate) fn scalar_named(name: &str) -> Option<Scalar> {
    Some(match name {
        "bool" => Scalar::Bool,
        "i8" => Scalar::I8,
        "i16" => Scalar::I16,
        "i32" => Scalar::I32,
        "i64" | "isize" => Scalar::I64,
        "i128" => Scalar::I128,
        "u8" => Scalar::U8,
        "u16" => Scalar::U16,
        "u32" => Scalar::U32,
        "u64" | "usize" => Scalar::U64,
        "u128" => Scalar::U128,
        "f32" => Scalar::F32,
        "f64" => Scalar::F64,
        _ if name == type_name::<half::f16>() => Scalar::F16,
        _ if name == type_name::<half::bf16>() => Scalar::BF16,
        _ => return None,
    })
}

/// Splits a list of types at the separators outside all brackets.
pub(crate) fn split(list: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut previous) = (0_i32, ' ');
    let outermost = |c: char| {
        match c {
            '(' | '[' | '<' => depth += 1,
            '>' if previous == '-' => {}
            ')' | ']' | '>' => depth -= 1,
            _ => {}
        }
        previous = c;
        depth == 0 && c == separator
    };
    list.split(outermost).map(str::trim).filter(|part| !part.is_empty()).collect()
}
