//! Formatted messages, for faults and for prints. The kernel sends numbers, and the host makes the text.

use super::{Lowering, Memory, Place, Val};
use crate::{
    Flow, Stop,
    error::reached,
    syntax::{Expr, Kind, Message, Segment},
    types::{Head, Std},
};
use biplane_ir::{Binary, Compare, Format, Say, Scalar, Value, output::Channel, report::MAX_VALUE_WORDS};

/// What a fault shows for a value that its report has no room for.
const LEFT_OUT: &str = "..";

enum Said {
    Text(String),
    Other(Say<'static>),
}

/// Gathers one fault's message, or prints in as many pieces as it takes.
#[derive(Default)]
struct Writer {
    /// None for a fault.
    channel: Option<Channel>,
    said: Vec<Said>,
    words: usize,
    format: Format,
    /// Whether a value that cannot be shown is left out, and not refused.
    lenient: bool,
    /// How deep `{:#?}` is.
    depth: usize,
    /// In a fault's message: whether the variant that is being shown is the value's.
    guard: Option<Value>,
}

impl Writer {
    fn text(&mut self, text: &str) {
        match self.said.last_mut() {
            Some(Said::Text(before)) => before.push_str(text),
            _ if text.is_empty() => {}
            _ => self.said.push(Said::Text(text.into())),
        }
    }

    fn parts(&self) -> Vec<Say<'_>> {
        let parts = self.said.iter().map(|said| match said {
            Said::Text(text) => Say::Text(text),
            Said::Other(other) => *other,
        });
        parts.collect()
    }

    /// For `{:#?}`, starts a line.
    fn line(&mut self) {
        if self.format.alternate {
            self.text(&format!("\n{}", "    ".repeat(self.depth)));
        }
    }

    /// What follows a member, unless it is the last.
    fn comma(&mut self) {
        self.text(if self.format.alternate { "," } else { ", " });
    }

    /// What follows the last member.
    fn close(&mut self) {
        self.text(if self.format.alternate { "," } else { "" });
        self.line();
    }
}

impl Lowering {
    /// Fails the launch unless `ok`. The message is evaluated only on failure, as in Rust.
    pub(super) fn assert(&mut self, ok: Value, message: &'static Message) -> Flow<()> {
        let harmless =
            |expr: &Expr| matches!(expr.1, Kind::Text(_) | Kind::Variable(_) | Kind::Literal(..) | Kind::Constant(_));
        let fail_unless =
            |this: &mut Self, ok| this.write_message(None, message).and_then(|w| this.check(ok, &w.parts()));
        if message.1.iter().all(harmless) {
            return fail_unless(self, ok);
        }
        let never = self.b.constant(false);
        self.unless(ok, |this| reached(fail_unless(this, never)).and(Err(Stop::Diverged)))
    }

    pub(super) fn print(&mut self, is_error: bool, message: &'static Message) -> Flow<()> {
        let mut w = self.write_message(Some(if is_error { Channel::Stderr } else { Channel::Stdout }), message)?;
        self.flush(&mut w);
        Ok(())
    }

    fn write_message(&mut self, channel: Option<Channel>, Message(segments, args): &'static Message) -> Flow<Writer> {
        let places = args.iter().map(|arg| self.place(arg, false)).collect::<Flow<Vec<_>>>()?;
        let mut w = Writer { channel, ..Writer::default() };
        for segment in segments {
            let (position, specification) = match *segment {
                Segment::Text(ref text) => {
                    w.text(text);
                    continue;
                }
                Segment::Hole(position, ref specification) => (position, specification.as_str()),
                Segment::Operand(position) => (position, "?"),
            };
            let Some(format) = Format::parse(specification) else {
                return self.refuse(format!("kernels cannot format with `{{:{specification}}}`"));
            };
            (w.format, w.lenient) = (format, matches!(segment, Segment::Operand(_)));
            self.at(args[position].0, |this| this.show(&mut w, places[position].clone()))?;
        }
        Ok(w)
    }

    fn flush(&mut self, w: &mut Writer) {
        if let Some(channel) = w.channel.filter(|_| !w.said.is_empty()) {
            self.b.print(channel, &w.parts());
            (w.said, w.words) = (Vec::new(), 0);
        }
    }

    /// Makes room for a number, unless this is a fault whose report is full.
    fn reserve(&mut self, w: &mut Writer, scalar: Scalar) -> bool {
        let words = scalar.bytes().div_ceil(8) as usize;
        if w.words + words > MAX_VALUE_WORDS {
            self.flush(w);
        }
        let fits = w.words + words <= MAX_VALUE_WORDS;
        if fits {
            w.words += words
        } else {
            w.text(LEFT_OUT)
        }
        fits
    }

    /// Reads a place. In another variant than the value's it may lie behind a reference to nothing.
    fn read_shown(&mut self, w: &Writer, place: &Place) -> Flow<Val> {
        let (Some(guard), Place::Memory(Memory { ty, .. })) = (w.guard, place) else { return self.read(place) };
        let filler = Val { ty: ty.clone(), parts: ty.ir_types().into_iter().map(|part| self.b.filler(part)).collect() };
        self.branch(guard, |this| this.read(place), |_| Ok(filler))
    }

    fn show(&mut self, w: &mut Writer, mut place: Place) -> Flow<()> {
        while place.ty().pointee().is_some() {
            place = self.read_shown(w, &place).and_then(|reference| self.deref(&reference.into(), false))?;
        }
        let ty = place.ty().clone();
        match (ty.scalar(), ty.head()) {
            (Some(Scalar::F16 | Scalar::BF16), _) if !w.format.is_general() => {
                return self
                    .refuse(format!("kernels show `{ty}` with `{{}}` or `{{:?}}`. Use `to_f32` or `to_bits` first"));
            }
            (Some(scalar), _) if self.reserve(w, scalar) => {
                let value = self.read_shown(w, &place)?.parts[0];
                w.said.push(Said::Other(Say::Formatted(value, w.format)));
            }
            (Some(_), _) => {}
            (_, Some(Head::Text(text))) => w.text(&w.format.text(text)),
            (_, None) if w.format.debug && ty.element().is_some() => self.show_list(w, place)?,
            (_, Some(head)) if w.format.debug && head.derives("Debug") && has_fields_to_show(head) => {
                self.show_record(w, head, &place)?
            }
            _ if w.lenient => w.text(LEFT_OUT),
            _ => {
                return self.refuse(format!(
                    "kernels cannot format `{ty}` this way. They show numbers and text; and with `{{:?}}` arrays, \
                     slices, tuples, `Option`, `Result`, `a..b` and `#[device]` types that derive `Debug`"
                ));
            }
        }
        Ok(())
    }

    fn show_record(&mut self, w: &mut Writer, head: &Head, place: &Place) -> Flow<()> {
        let count = place.ty().fields().len();
        match head {
            Head::Tuple if count == 0 => w.text(&w.format.word("()")),
            Head::Tuple => {
                self.show_members(w, place, "(", (0..count).map(|field| ("", field)))?;
                w.text(if count == 1 && !w.format.alternate { ",)" } else { ")" });
            }
            Head::Std(Std::Range) => {
                for (field, after) in [(0, ".."), (1, "")] {
                    let bound = self.field(place, field);
                    self.show(w, bound)?;
                    w.text(after);
                }
            }
            _ if !head.is_enum() => self.show_variant(w, head, place, 0)?,
            _ => {
                let tag = self.field(place, 0);
                let tag = self.read_shown(w, &tag)?.parts[0];
                self.show_choice(w, tag, head.variants().len(), |this, w, variant| {
                    this.show_variant(w, head, place, variant)
                })?;
            }
        }
        Ok(())
    }

    fn show_variant(&mut self, w: &mut Writer, head: &Head, place: &Place, variant: usize) -> Flow<()> {
        let (declared, fields) = (&head.variants()[variant], head.fields_of(variant));
        w.text(declared.name);
        let (open, close) = match declared.fields {
            [] => return Ok(()),
            ["0", ..] => {
                return self.show_members(w, place, "(", fields.map(|field| ("", field))).map(|()| w.text(")"));
            }
            _ if w.format.alternate => (" {", "}"),
            _ => (" { ", " }"),
        };
        self.show_members(w, place, open, declared.fields.iter().copied().zip(fields)).map(|()| w.text(close))
    }

    /// Shows some of a record's fields, each with its name if it has one, up to the closing bracket.
    fn show_members(
        &mut self,
        w: &mut Writer,
        record: &Place,
        open: &str,
        members: impl Iterator<Item = (&'static str, usize)>,
    ) -> Flow<()> {
        w.text(open);
        for (position, (name, field)) in members.enumerate() {
            if position > 0 {
                w.comma();
            }
            let member = self.field(record, field);
            self.show_member(w, name, member)?;
        }
        w.close();
        Ok(())
    }

    fn show_member(&mut self, w: &mut Writer, name: &str, member: Place) -> Flow<()> {
        w.depth += 1;
        w.line();
        if !name.is_empty() {
            w.text(&format!("{name}: "));
        }
        self.show(w, member).map(|()| w.depth -= 1)
    }

    fn show_list(&mut self, w: &mut Writer, list: Place) -> Flow<()> {
        w.text("[");
        match list.ty().kind {
            crate::types::Kind::Array(_, len) if len <= MAX_VALUE_WORDS as u64 => {
                for index in 0..len {
                    let element = self.nth_element(&list, index);
                    self.show_member(w, "", element)?;
                    if index + 1 < len { w.comma() } else { w.close() }
                }
            }
            _ if w.channel.is_none() => w.text(LEFT_OUT),
            _ => self.print_elements(w, list)?,
        }
        w.text("]");
        Ok(())
    }

    fn print_elements(&mut self, w: &mut Writer, list: Place) -> Flow<()> {
        let list = self.address(list)?;
        let Some(len) = self.length(&list) else { return self.stale() };
        let zero = self.b.constant(0_u64);
        self.flush(w);
        self.count_up(len, |this, index| {
            let is_later = this.b.compare(Compare::Ne, index, zero);
            this.reserve(w, Scalar::Bool);
            w.said.extend([Say::Choice(is_later), Say::Or].map(Said::Other));
            w.comma();
            w.said.push(Said::Other(Say::End));
            let element = this.element(&list, index);
            this.show_member(w, "", element.into()).map(|()| this.flush(w))
        })?;
        let any = self.b.compare(Compare::Ne, len, zero);
        self.when(any, |this| {
            w.close();
            this.flush(w);
            Ok(())
        })
    }

    /// Shows the one of `count` texts whose position `chosen` is.
    fn show_choice(
        &mut self,
        w: &mut Writer,
        chosen: Value,
        count: usize,
        show: impl Fn(&mut Self, &mut Writer, usize) -> Flow<()>,
    ) -> Flow<()> {
        if let Some(position) = self.known(chosen).filter(|&position| position < count as u128) {
            return show(self, w, position as usize);
        }
        let is = |this: &mut Self, position: usize| {
            let position = this.like(chosen, position as u128);
            this.b.compare(Compare::Eq, chosen, position)
        };
        if w.channel.is_some() {
            self.flush(w);
            for position in 0..count {
                let is_it = is(self, position);
                self.when(is_it, |this| show(this, w, position).map(|()| this.flush(w)))?;
            }
        } else if self.reserve(w, Scalar::U32) {
            let outer = w.guard;
            for position in 0..count {
                let is_it = is(self, position);
                w.guard = Some(outer.map_or(is_it, |outer| self.b.binary(Binary::And, outer, is_it)));
                w.said.push(Said::Other(if position == 0 { Say::Choice(chosen) } else { Say::Or }));
                show(self, w, position)?;
            }
            w.said.extend((count > 0).then_some(Said::Other(Say::End)));
            w.guard = outer;
        }
        Ok(())
    }
}

fn has_fields_to_show(head: &Head) -> bool {
    matches!(head, Head::Tuple | Head::User(..) | Head::Std(Std::Option | Std::Result | Std::Range))
}
