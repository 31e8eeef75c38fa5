//! Calls of Rust functions from IR that another front end builds.

use super::{Library, Lowering};
use crate::{Describer, Error, Flow, Stop, world::World};
use biplane_ir::{Builder, Kernel, Scalar, Value};
use std::ops::{Deref, DerefMut};

/// A [`Builder`] that can also inline `#[device]` functions which take numbers and give one.
pub struct Inliner(Lowering);

impl Inliner {
    /// Goes on building with `b`.
    pub fn new(b: Builder, library: &'static Library) -> Self {
        Self(Lowering::new(b, World::new(), library))
    }

    /// Inlines a function.
    pub fn call(&mut self, function: Describer, args: &[Value]) -> Result<Value, Error> {
        let args = args.iter().map(|&arg| self.0.val(arg)).collect();
        let result = self.0.call(function, args).and_then(|val| self.0.scalar(val));
        self.settle(result)
    }

    /// Inlines one of the library's [methods](Library::methods).
    pub fn method(&mut self, owner: Scalar, name: &str, args: &[Value]) -> Result<Value, Error> {
        let result = self.0.library_scalar(owner, name, args);
        self.settle(result)
    }

    fn settle(&self, result: Flow<Value>) -> Result<Value, Error> {
        result.map_err(|stop| match stop {
            Stop::Refused(error) => *error,
            Stop::Diverged => {
                Error::Unsupported { at: self.location().clone(), problem: "this call never returns".into() }
            }
        })
    }

    /// As [`Builder::finish`].
    pub fn finish(self) -> Kernel {
        self.0.b.finish()
    }
}

impl Deref for Inliner {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.0.b
    }
}

impl DerefMut for Inliner {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.0.b
    }
}
