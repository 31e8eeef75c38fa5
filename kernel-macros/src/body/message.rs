//! Format strings. rustc checks each in the user's own copy of the body, so this only has to read a good one.

use super::{Translator, expr::bare};
use crate::names::text;
use biplane_syntax::Segment;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Expr, Ident, Lit, LitStr, Result, ext::IdentExt, parse::Parser};

/// A `syntax::Message` in the making.
#[derive(Default)]
pub struct Message {
    segments: Vec<Segment>,
    args: Vec<Expr>,
}

impl Message {
    pub fn text(mut self, text: &str) -> Self {
        self.segments.extend((!text.is_empty()).then(|| Segment::Text(text.into())));
        self
    }

    fn hole(mut self, value: Expr, specification: &str) -> Self {
        let position = self.add(value);
        self.segments.push(Segment::Hole(position, specification.into()));
        self
    }

    /// Adds a side of a failed comparison.
    pub fn operand(mut self, value: Expr) -> Self {
        let position = self.add(value);
        self.segments.push(Segment::Operand(position));
        self
    }

    fn add(&mut self, value: Expr) -> usize {
        self.args.push(value);
        self.args.len() - 1
    }

    /// Adds a format string and its arguments, if there is one.
    pub fn format(mut self, args: &[Expr]) -> Result<Self> {
        let Some((format, args)) = args.split_first() else { return Ok(self) };
        let Expr::Lit(syn::ExprLit { lit: Lit::Str(format), .. }) = bare(format) else {
            return Err(Error::new_spanned(format, "in kernels, a message starts with a string literal"));
        };
        let (first, whole, mut positional) = (self.args.len(), format.value(), 0..);
        self.args
            .extend(args.iter().map(|arg| if let Expr::Assign(named) = arg { &*named.right } else { arg }).cloned());
        let mut rest = whole.as_str();
        while let Some(brace) = rest.find(['{', '}']) {
            let doubled = rest[brace..].starts_with("{{") || rest[brace..].starts_with("}}");
            self = self.text(&rest[..brace + usize::from(doubled)]);
            if doubled {
                rest = &rest[brace + 2..];
                continue;
            }
            let Some((name, specification, after)) = split_hole(&rest[brace + 1..], format)? else { break };
            let named = |arg: &Expr| matches!(arg, Expr::Assign(own) if matches!(&*own.left, Expr::Path(path) if path.path.is_ident(name)));
            let given = match name.parse::<usize>() {
                Ok(position) => Some(position),
                Err(_) if name.is_empty() => positional.next(),
                Err(_) => args.iter().position(named),
            };
            if let Some(position) = given.filter(|&position| position < args.len()).map(|position| first + position) {
                self.segments.push(Segment::Hole(position, specification.into()));
            } else if let Some(captured) = captured(name, format) {
                self = self.hole(captured, specification);
            }
            rest = after;
        }
        Ok(self.text(rest))
    }
}

/// The variable or constant that `{name}` means.
fn captured(name: &str, format: &LitStr) -> Option<Expr> {
    let name = Ident::new(&text(&Ident::parse_any.parse_str(name).ok()?), format.span());
    let raw = || syn::parse_str::<Ident>(&format!("r#{name}")).ok().map(|_| Ident::new_raw(&text(&name), name.span()));
    syn::parse2(quote!(#name)).ok().or_else(|| raw().map(|name| syn::parse_quote!(#name)))
}

/// From after a hole's opening brace: its argument's name, its specification, and what follows it.
fn split_hole<'a>(rest: &'a str, format: &LitStr) -> Result<Option<(&'a str, &'a str, &'a str)>> {
    let Some((name, rest)) = rest.find([':', '}']).map(|end| rest.split_at(end)) else { return Ok(None) };
    let Some(rest) = rest.strip_prefix(':') else { return Ok(Some((name.trim(), "", &rest[1..]))) };
    // The fill may be any character, a brace too.
    let fill = rest.char_indices().nth(1).filter(|(_, side)| "<^>".contains(*side)).map_or(0, |(at, _)| at);
    let Some((options, after)) = rest[fill..].split_once('}') else { return Ok(None) };
    let specification = &rest[..fill + options.len()];
    let advice = match options.trim_end() {
        options if options.contains(['$', '*']) => "Write the width and the precision as numbers",
        options if options.ends_with('p') => "They have no addresses to show",
        _ => return Ok(Some((name.trim(), specification, after))),
    };
    Err(Error::new_spanned(format, format!("kernels cannot format with `{{:{specification}}}`. {advice}")))
}

impl Translator {
    /// The `syntax::Message`, and the statements that stand for its arguments in the copy.
    pub(super) fn message(
        &mut self,
        Message { segments, args }: Message,
    ) -> Result<(biplane_syntax::Message, TokenStream)> {
        let (trees, copies) = self.exprs(&args)?;
        Ok((biplane_syntax::Message(segments, trees), quote!(#(&(#copies);)*)))
    }
}
