//! Functions of the standard library that are called by their paths.

use super::{MethodCall, Resolution, mutates};
use crate::{
    Flow,
    lower::{Lowering, Memory, Place, Val},
    types::{Kind, Std, Ty},
};

impl Lowering {
    /// `path` is what `type_name` calls the function, and `name` is how the call ends.
    pub fn builtin_function(
        &mut self,
        path: &'static str,
        name: &'static str,
        result: &Ty,
        mut args: Vec<Val>,
    ) -> Flow<Option<Val>> {
        let plain = path.split_once('<').map_or(path, |(plain, _)| plain);
        if let Some(free) = plain.strip_prefix("core::").filter(|free| !free.ends_with("::"))
            && let Some(val) = self.free_function(free, result, &args)?
        {
            return Ok(Some(val));
        }
        if !path.contains(&format!("::{name}")) {
            return Ok(None);
        }
        if let Some(function) =
            result.scalar().filter(|_| name.starts_with("from_")).and_then(|to| self.library_function(to, name))
        {
            return self.call(function, args).map(Some);
        }
        Ok(Some(match (name, &args[..], result.scalar()) {
            ("default", [], _) => self.default(result)?,
            ("from" | "from_f32" | "from_f64" | "from_f32_const", [val], _) => {
                self.convert_into(val.clone(), result)?
            }
            ("try_from", [val], _) => return self.try_convert(val.clone(), result),
            ("from_be" | "from_le", [x], Some(_)) => return self.int_method(name, &x.parts),
            ("from_bits", [bits], Some(to)) => {
                let value = self.b.bitcast(bits.parts[0], to);
                self.val(value)
            }
            ("from_le_bytes" | "from_ne_bytes" | "from_be_bytes", [bytes], Some(to)) => {
                self.number_from_bytes(bytes, name == "from_be_bytes", to)
            }
            (_, [_, ..], _) => {
                let written = Place::from(args.remove(0));
                let (place, mutable, result) =
                    (self.peel(written.clone())?, mutates(name, result, args.len()), result.clone());
                return self
                    .builtin_method(&MethodCall { name, written, place, args, result, mutable }, Resolution::CERTAIN);
            }
            _ => return Ok(None),
        }))
    }

    fn free_function(&mut self, path: &str, result: &Ty, args: &[Val]) -> Flow<Option<Val>> {
        let referents: Vec<_> = args.iter().map(Val::referent).collect();
        Ok(Some(match (path, args, &referents[..]) {
            ("mem::swap", _, [Some(a), Some(b)]) => self.swap(a, b).map(|()| self.unit())?,
            ("mem::replace", [_, new], [Some(place), _]) => self.replace(place, new.clone())?,
            ("mem::take", _, [Some(place)]) => self.default(&place.ty).and_then(|new| self.replace(place, new))?,
            ("mem::drop" | "hint::spin_loop", ..) => self.unit(),
            ("convert::identity", [val], _) => val.clone(),
            ("cmp::min" | "cmp::max", [a, b], _) => self.extreme(&path["cmp::".len()..], a.clone(), b.clone())?,
            ("cmp::min_by" | "cmp::max_by", [a, b, f], _) => {
                self.extreme_by(&path["cmp::".len()..], Some(&f.clone().into()), a.clone(), b.clone())?
            }
            ("cmp::min_by_key" | "cmp::max_by_key", [a, b, f], _) => {
                let (name, f) = (&path["cmp::".len()..], self.callable(f.clone().into())?);
                let descending = self.precedes(name, Some(&f), b.clone().into(), a.clone().into())?;
                self.choose(name, descending, a.clone(), b.clone())?
            }
            _ if let Some(("iter::sources", name)) =
                path.rsplit_once("::").and_then(|(own, _)| own.rsplit_once("::")) =>
            {
                return self.source(name, args);
            }
            ("iter::adapters::zip::zip", [a, b], _) => {
                let both = vec![self.iterator(a.clone())?, self.iterator(b.clone())?];
                self.std(Std::Zip, both)?
            }
            ("array::from_fn", [f], _) if let Kind::Array(_, len) = result.kind => {
                let f = self.callable(f.clone().into())?;
                self.array_from(result, len, |this, index| {
                    let index = this.val(index);
                    this.invoke(&f, vec![index])
                })?
            }
            _ => return Ok(None),
        }))
    }

    /// Writes to a place that a method may change.
    pub(super) fn assign_to(&mut self, place: &Place, val: Val) -> Flow<()> {
        self.spill(place.clone()).and_then(|to| self.write(&to, val))
    }

    pub(super) fn replace(&mut self, place: &Memory, new: Val) -> Flow<Val> {
        let old = self.read(&place.clone().into())?;
        self.write(place, new).map(|()| old)
    }

    pub(super) fn swap(&mut self, a: &Memory, b: &Memory) -> Flow<()> {
        let second = self.read(&b.clone().into())?;
        self.replace(a, second).and_then(|first| self.write(b, first))
    }
}
