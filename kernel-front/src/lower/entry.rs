//! From a kernel's description to its IR: its parameters, then its body.

use super::{Frame, Lowering, Val};
use crate::{
    Describer, Error, Flow, Stop,
    error::reached,
    syntax::Passing,
    types::{Head, Kind, Ty},
    world::World,
};
use biplane_ir::{Access, Binary, Builder, Compare, Constant, Kernel, ParamKind, Scalar, Specialization, Value};

/// What the kernel-side library tells the lowering.
pub struct Library {
    /// Methods of numbers that are written in Rust. They come before those that are built in.
    pub methods: &'static [&'static [Method]],
    /// The names of the methods of `Int`.
    pub of_int: &'static [&'static str],
    /// The names of the methods of `Float`.
    pub of_float: &'static [&'static str],
    /// The start of the name of the type that makes a shared slice writable.
    pub atomic: fn() -> &'static str,
}

/// A method of a number, and the `#[device]` function that kernels call for it.
#[derive(Clone, Copy)]
pub struct Method {
    /// The type that has the method.
    pub owner: Scalar,
    /// Its name; `rem` for the `%` operator. With `fast_math`, one called `fast_NAME` takes the place of `NAME`.
    pub name: &'static str,
    /// Finds the function.
    pub function: fn() -> Describer,
}

/// Lowers a kernel for what a launch knows. `comptime` holds the bits of its compile-time arguments.
///
/// It recurses as deep as the source nests, so it needs a large stack.
///
/// # Safety
///
/// Where the kernel takes a function, the word in `comptime` must be the address of a [`Describer`].
pub unsafe fn build(
    kernel: Describer,
    library: &'static Library,
    launch: &Specialization,
    comptime: &[u64],
) -> Result<Kernel, Error> {
    let mut world = World::new();
    let syntax = world.describe(kernel).syntax;
    let mut b = Builder::new(syntax.map_or("", |syntax| &syntax.name), launch);
    b.set_fast_math(syntax.is_some_and(|syntax| syntax.fast_math));
    b.set_no_runtime_checks(syntax.is_some_and(|syntax| syntax.no_runtime_checks));
    let mut lowering = Lowering::new(b, world, library);
    let met = lowering.describe_arguments(kernel, &mut comptime.iter().copied());
    lowering.world.forget_types();
    match reached(met.and_then(|()| lowering.call_from_host(kernel, &mut comptime.iter().copied()))) {
        Err(Stop::Refused(error)) => Err(*error),
        _ => Ok(lowering.b.finish()),
    }
}

/// The words of compile-time arguments that are left.
type Words<'a> = dyn Iterator<Item = u64> + 'a;

impl Lowering {
    pub(super) fn new(b: Builder, world: World, library: &'static Library) -> Self {
        Self {
            b,
            world,
            library,
            frame: Frame::default(),
            calls: Vec::new(),
            exits: Vec::new(),
            loops: Vec::new(),
            tables: Default::default(),
            constants: Default::default(),
            files: Default::default(),
            scalars: Default::default(),
            unit: Ty::tuple(Vec::new()),
            depth: 0,
            steps: 0,
        }
    }

    /// Describes the functions that are passed to this one. Only they may know the fields of a generic kernel's elements.
    fn describe_arguments(&mut self, describer: Describer, comptime: &mut Words<'_>) -> Flow<()> {
        let function = self.world.describe(describer);
        let params = function.syntax.map_or(&[][..], |syntax| &syntax.params);
        let count = params.iter().rposition(|param| param.passing == Passing::Function).map_or(0, |last| last + 1);
        self.in_frame(Frame { function, ..Frame::default() }, None, |this| {
            params[..count].iter().try_for_each(|param| match param.passing {
                Passing::Function => {
                    this.function_argument(comptime).and_then(|maker| this.describe_arguments(maker, comptime))
                }
                Passing::Comptime => this
                    .probed(param.ty)
                    .and_then(|ty| this.argument(&param.name, &ty, &mut Some(&mut *comptime)))
                    .map(drop),
                Passing::AtLaunch => Ok(()),
            })
        })
    }

    fn function_argument(&self, comptime: &mut Words<'_>) -> Flow<Describer> {
        let Some(address) = comptime.next() else { return self.stale() };
        // SAFETY: the caller of `build` promises that this is a describer's address.
        Ok(unsafe { std::mem::transmute::<*const (), Describer>(std::ptr::with_exposed_provenance(address as usize)) })
    }

    /// Declares a parameter for each of a function's, and calls it.
    fn call_from_host(&mut self, describer: Describer, comptime: &mut Words<'_>) -> Flow<Val> {
        let function = self.world.describe(describer);
        let Some(syntax) = function.syntax else { return self.stale() };
        let frame = Frame { function, file: Some(syntax.files[0].as_str().into()), ..Frame::default() };
        self.in_frame(frame, None, |this| {
            this.at(syntax.at, |this| {
                let mut args = Vec::new();
                for param in &syntax.params {
                    args.push(match param.passing {
                        Passing::Function => {
                            this.function_argument(comptime).and_then(|maker| this.call_from_host(maker, comptime))?
                        }
                        passing => {
                            let words = (passing == Passing::Comptime).then_some(&mut *comptime);
                            this.probed(param.ty).and_then(|ty| this.argument(&param.name, &ty, &mut { words }))?
                        }
                    });
                }
                this.call(describer, args)
            })
        })
    }

    /// An argument from parameters of the IR, or from compile-time words. The host passes its fields in this order.
    fn argument(&mut self, name: &str, ty: &Ty, words: &mut Option<&mut Words<'_>>) -> Flow<Val> {
        let members: Vec<(String, &Ty)> = match &ty.kind {
            &Kind::Scalar(scalar) => return self.scalar_argument(name, scalar, words).map(|value| self.val(value)),
            Kind::Ref { to, mutable } if to.is_slice() && to.element().is_some_and(Ty::is_plain) && words.is_none() => {
                let atomic = matches!(to.element().and_then(Ty::head), Some(Head::User(own, _)) if own.starts_with((self.library.atomic)()));
                let pointer = self
                    .b
                    .param(name, ParamKind::Buffer(if *mutable || atomic { Access::Write } else { Access::Read }));
                self.b.set_element_bytes(pointer, to.element().map(|element| element.bytes));
                let len = self.b.param(&format!("{name}.len"), ParamKind::Scalar(Scalar::U64));
                return Ok(Val { ty: ty.clone(), parts: [pointer, len].into_iter().collect() });
            }
            Kind::Array(element, len) if *len <= 4096 => {
                (0..*len).map(|index| (format!("{name}[{index}]"), element)).collect()
            }
            Kind::Record(Head::Tuple | Head::Std(_) | Head::User(..), fields) => {
                fields.iter().enumerate().map(|(position, field)| (format!("{name}.{position}"), field)).collect()
            }
            _ => return self.refuse_type("take an argument of", ty),
        };
        let members = members.iter().map(|(name, ty)| self.argument(name, ty, words).map(Some)).collect::<Flow<_>>()?;
        self.assemble(ty.clone(), members)
    }

    fn scalar_argument(&mut self, name: &str, scalar: Scalar, words: &mut Option<&mut Words<'_>>) -> Flow<Value> {
        if let Some(words) = words {
            let bits = words
                .take(scalar.bytes().div_ceil(8) as usize)
                .zip([0, 64])
                .map(|(word, shift)| u128::from(word) << shift);
            return Ok(self.b.constant(Constant::new(scalar, bits.sum())));
        }
        Ok(match scalar {
            Scalar::Bool => {
                let (byte, zero) = (self.b.param(name, ParamKind::Scalar(Scalar::U8)), self.b.constant(0_u8));
                self.b.compare(Compare::Ne, byte, zero)
            }
            Scalar::I128 | Scalar::U128 => {
                let [low, high] = ["low", "high"].map(|half| {
                    let half = self.b.param(&format!("{name}.{half}"), ParamKind::Scalar(Scalar::U64));
                    self.b.convert(half, scalar)
                });
                let high = self.b.binary_with(Binary::Shl, high, 64);
                self.b.binary(Binary::Or, high, low)
            }
            _ => self.b.param(name, ParamKind::Scalar(scalar)),
        })
    }
}
