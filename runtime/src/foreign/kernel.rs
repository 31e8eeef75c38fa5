//! A declared kernel: its calls, and how a launch packs them.

use super::{
    Declaration, Image, Reading, Value,
    declaration::{Field, Kind},
};
use crate::{
    Call, DeviceKind, Error, Properties, Result,
    bundle::{Passed, lasting, listed},
    call::Arg,
    compile::{Interface, digest},
};
use biplane_ir::{Access, Constant, Scalar};
use smallvec::SmallVec;
use std::{fmt, ops::Range, sync::Arc};

/// A foreign kernel with its declaration. Clones share it, and it serves any number of devices.
#[derive(Clone)]
pub struct Kernel(Arc<Declared>);

pub(crate) struct Declared {
    name: &'static str,
    /// Of the code and the declaration.
    pub(crate) hash: u128,
    /// Each image that has the kernel, with its position there.
    places: Vec<(Arc<Image>, usize)>,
    fields: Vec<Field>,
    /// For each length among those, the position of its buffer's value in a call.
    counted: Vec<usize>,
    block: Option<[u64; 3]>,
    shared_bytes: u64,
    cooperative: bool,
    /// The name of each argument of a call, and where it is packed.
    arguments: Vec<(String, Range<usize>)>,
    /// Where the driver finds each parameter.
    pub(crate) parameters: Vec<Range<usize>>,
}

impl Field {
    /// Whether a call has a value for it.
    fn is_passed(&self) -> bool {
        !matches!(self.kind, Kind::Length(_) | Kind::Null)
    }
}

impl Kernel {
    pub(super) fn new(declaration: &Declaration, places: Vec<(Arc<Image>, usize)>) -> Reading<Self> {
        let (mut parameters, mut fields, mut starts, mut end) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for parameter in &declaration.parameters {
            parameters.push(end..end + parameter.bytes);
            starts.extend(parameter.fields.iter().map(|(offset, _)| end + offset));
            fields.extend(parameter.fields.iter().map(|(_, field)| field.clone()));
            end = (end + parameter.bytes).next_multiple_of(8);
        }
        let passed = Vec::from_iter(fields.iter().filter(|field| field.is_passed()));
        let (mut arguments, mut counted) = (Vec::new(), Vec::new());
        for (field, start) in fields.iter().zip(starts) {
            let namesakes = Vec::from_iter((0..passed.len()).filter(|&at| passed[at].name == field.name));
            // A launch packs words, in order. What the kernel does not take goes after its last parameter.
            let words = match (field.kind, &namesakes[..]) {
                (Kind::Null, _) => vec![start],
                (_, [_, _, ..]) => return Err(format!("two parameters are called `{}`", field.name)),
                (Kind::Scalar(scalar), _) if scalar.bytes() > 8 => {
                    return Err(format!("{field} has more than 64 bits; `Parameter::bytes` passes such a number"));
                }
                (Kind::Scalar(_), _) => vec![start],
                (Kind::Buffer { .. }, _) => vec![start, end],
                (Kind::Bytes(bytes), _) => (start..start + bytes).step_by(8).collect(),
                (Kind::Length(scalar), &[at])
                    if scalar.is_int() && scalar.bytes() <= 8 && matches!(passed[at].kind, Kind::Buffer { .. }) =>
                {
                    counted.push(at);
                    vec![start]
                }
                (Kind::Length(_), _) => return Err(format!("{field} is not an integer for the length of a buffer")),
            };
            arguments.extend(words.into_iter().map(|start| (field.name.clone(), start..start + 8)));
        }
        // Those of the fault report.
        arguments.extend([(String::new(), end..end + 8), (String::new(), end..end + 8)]);
        let code = Vec::from_iter(places.iter().map(|(image, _)| image.hash));
        let Declaration { block, shared_bytes, cooperative, .. } = *declaration;
        Ok(Self(Arc::new(Declared {
            name: lasting(&declaration.symbol),
            hash: digest((code, declaration)),
            places,
            fields,
            counted,
            block,
            shared_bytes,
            cooperative,
            arguments,
            parameters,
        })))
    }

    /// A call to launch, with a value for each parameter or field that is no length and no null pointer.
    pub fn call<'a>(&'a self, values: impl IntoIterator<Item = Value<'a>>) -> Result<Call<'a>> {
        let (declared, values) = (&*self.0, SmallVec::<[_; 12]>::from_iter(values.into_iter().map(|value| value.0)));
        let refuse = |problem| Error::Arguments { kernel: declared.name, problem };
        let passed = || declared.fields.iter().filter(|field| field.is_passed());
        if passed().count() != values.len() {
            let wanted = Vec::from_iter(passed().map(Field::to_string));
            return Err(refuse(format!(
                "it takes {} values and was given {}: {}",
                wanted.len(),
                values.len(),
                wanted.join(", ")
            )));
        }
        // SAFETY: this builds no kernel, and whoever declared the foreign one vouches for it.
        let mut call =
            unsafe { Call::new(declared.name, |_, _| Err("it is a foreign kernel, which has no source".into())) };
        (call.foreign, call.shared_bytes) = (Some(&self.0), declared.shared_bytes);
        call.comptime.extend([declared.hash as u64, (declared.hash >> 64) as u64]);
        let (mut given, mut counted) = (values.iter(), declared.counted.iter().map(|&at| &values[at]));
        for field in &declared.fields {
            let value = match field.kind {
                Kind::Null => None,
                Kind::Length(_) => counted.next(),
                _ => given.next(),
            };
            push(&mut call, field.kind, value)?.map_err(|given| refuse(format!("{field} cannot take {given}")))?;
        }
        Ok(call)
    }
}

/// Adds a field's arguments, or describes a value that does not fit it.
fn push<'a>(call: &mut Call<'a>, kind: Kind, value: Option<&Passed<'a>>) -> Result<Reading<()>> {
    let Some(value) = value else {
        call.push_fixed(0_u64.into());
        return Ok(Ok(()));
    };
    match (kind, value) {
        (Kind::Scalar(Scalar::Bool), Passed::Constant(value)) if value.scalar() == Scalar::Bool => {
            call.push_scalar(Constant::new(Scalar::U8, value.bits()));
        }
        (Kind::Scalar(scalar), &Passed::Constant(value)) if value.scalar() == scalar => call.push_scalar(value),
        (Kind::Buffer { access, bytes, align, .. }, &Passed::Binding(span, given, given_bytes))
            if given_bytes == bytes && (access == Access::Read || given == access) =>
        {
            if !span.part()?.address.is_multiple_of(align as u64) {
                return Ok(Err(format!("a buffer whose address is no multiple of {align}")));
            }
            call.args.push(Arg::Slice(span, access));
        }
        (Kind::Length(scalar), Passed::Binding(span, ..)) => {
            let len = span.part()?.len;
            let number = Constant::new(scalar, len as u128);
            if number.int() != len as i128 {
                return Ok(Err(len.to_string()));
            }
            call.push_fixed(number);
        }
        (Kind::Bytes(len), Passed::Bytes(bytes)) if bytes.len() == len => {
            for word in bytes.chunks(8) {
                // As a float, of which a launch notes no facts.
                let bits = word.iter().rfold(0, |high, &byte| high << 8 | u128::from(byte));
                call.push_fixed(Constant::new(Scalar::F64, bits));
            }
        }
        (_, Passed::Constant(value)) => return Ok(Err(format!("this {}", value.scalar()))),
        (_, Passed::Bytes(bytes)) => return Ok(Err(format!("{} bytes", bytes.len()))),
        (_, &Passed::Binding(_, access, bytes)) => {
            let kind = if access == Access::Read { "read-only" } else { "writable" };
            return Ok(Err(format!("a {kind} buffer with elements of {bytes} bytes")));
        }
    }
    Ok(Ok(()))
}

impl Declared {
    /// The images to offer a device's driver, for blocks of this size: at least one. Each has the kernel's cluster.
    pub(crate) fn images_for(&self, device: &Properties, block: [u32; 3]) -> Result<Vec<(&Arc<Image>, u32)>> {
        if device.kind == DeviceKind::Simulator {
            return Err(self.not_loaded(device, "the simulator runs no foreign code"));
        }
        let (block, refuse) = (block.map(u64::from), |problem| Error::Arguments { kernel: self.name, problem });
        if let Some(own) = self.block.filter(|&own| own != block) {
            return Err(refuse(format!("it is declared for blocks of {own:?}, and not of {block:?}")));
        }
        let mut images = Vec::new();
        for (image, position) in self.places.iter().filter(|(image, _)| image.may_run_on(device.target)) {
            let signature = &image.kernels[*position];
            signature.check_block(block).map_err(refuse)?;
            images.push((image, signature.cluster.unwrap_or(1)));
        }
        if images.is_empty() { Err(self.not_loaded(device, "it has no code for this chip")) } else { Ok(images) }
    }

    pub(crate) fn not_loaded(&self, device: &Properties, cause: impl fmt::Display) -> Error {
        let chips = listed(self.places.iter().map(|(image, _)| &image.chip));
        Error::Load {
            kernel: self.name,
            device: device.to_string(),
            cause: format!("{cause}; the object is for {chips}"),
        }
    }

    /// With the shared memory that the kernel itself declares.
    pub(crate) fn interface(&self, cluster: u32, shared_bytes: u64) -> Interface {
        let (names, ranges) = self.arguments.iter().cloned().unzip();
        Interface { names, ranges, shared_bytes, cooperative: self.cooperative, cluster, ..Interface::default() }
    }
}

impl fmt::Debug for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.0.name)
    }
}
