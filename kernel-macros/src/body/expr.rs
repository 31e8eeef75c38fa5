//! Expressions: the dispatch on their kind, and those that only make or name a value.

use super::{Hint, Out, Translator, probes::either, scope::in_copy, split};
use crate::{
    data::{member_name, unconditional},
    names::{beside, is_capitalised, is_primitive_name, private, text},
};
use biplane_syntax::{self as syntax, Kind, Literal, LiteralType, Probe, listed};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, Lit, RangeLimits, Result, spanned::Spanned};

/// Whether a literal is negative, its magnitude, and its type if it says.
pub fn literal_value(literal: &Lit) -> Result<(bool, Literal, &str)> {
    let (digits, suffix, float) = match literal {
        Lit::Bool(value) => return Ok((false, Literal::Bool(value.value), "bool")),
        Lit::Byte(byte) => return Ok((false, Literal::Int(byte.value().into()), "u8")),
        Lit::Int(int) => (int.base10_digits(), int.suffix(), int.suffix().starts_with('f')),
        Lit::Float(float) => (float.base10_digits(), float.suffix(), true),
        other => {
            return Err(Error::new_spanned(other, "kernels have no characters or strings. Use bytes, as in `b'a'`"));
        }
    };
    let (magnitude, bad) = (digits.trim_start_matches('-'), || Error::new_spanned(literal, "this number is too large"));
    let value = if float {
        let (narrow, wide) =
            (magnitude.parse::<f32>().map_err(|_| bad())?, magnitude.parse::<f64>().map_err(|_| bad())?);
        Literal::Float(narrow.to_bits(), wide.to_bits())
    } else {
        Literal::Int(magnitude.parse().map_err(|_| bad())?)
    };
    Ok((digits.starts_with('-'), value, suffix))
}

/// The number that an expression is, if it has no suffix.
pub fn unsuffixed(expr: &Expr) -> Option<&Lit> {
    let Expr::Lit(syn::ExprLit { lit, attrs }) = expr else { return None };
    let open = matches!(lit, Lit::Int(_) | Lit::Float(_)) && lit.suffix().is_empty() && attrs.is_empty();
    open.then_some(lit)
}

/// An expression without the parentheses, visible or not, around it.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

/// An expression's first token, which is where Rust says that it panics. `Spanned` would walk all of it.
pub fn start(mut expr: &Expr) -> Span {
    loop {
        expr = match expr {
            Expr::Binary(syn::ExprBinary { left: first, .. })
            | Expr::Assign(syn::ExprAssign { left: first, .. })
            | Expr::Call(syn::ExprCall { func: first, .. })
            | Expr::Cast(syn::ExprCast { expr: first, .. })
            | Expr::Field(syn::ExprField { base: first, .. })
            | Expr::Group(syn::ExprGroup { expr: first, .. })
            | Expr::Index(syn::ExprIndex { expr: first, .. })
            | Expr::MethodCall(syn::ExprMethodCall { receiver: first, .. })
            | Expr::Range(syn::ExprRange { start: Some(first), .. })
            | Expr::Try(syn::ExprTry { expr: first, .. }) => first,
            Expr::Paren(syn::ExprParen { paren_token, .. }) | Expr::Tuple(syn::ExprTuple { paren_token, .. }) => {
                return paren_token.span.open();
            }
            Expr::Block(block) => return block.block.brace_token.span.open(),
            Expr::If(branch) => return branch.if_token.span,
            Expr::Match(choice) => return choice.match_token.span,
            Expr::Unary(unary) => return unary.op.span(),
            other => return other.span(),
        }
    }
}

/// An expression's last token, or else its first.
pub fn end(expr: &Expr) -> Span {
    match expr {
        Expr::Binary(syn::ExprBinary { right: last, .. })
        | Expr::Reference(syn::ExprReference { expr: last, .. })
        | Expr::Unary(syn::ExprUnary { expr: last, .. }) => end(last),
        Expr::Call(syn::ExprCall { paren_token, .. })
        | Expr::MethodCall(syn::ExprMethodCall { paren_token, .. })
        | Expr::Paren(syn::ExprParen { paren_token, .. }) => paren_token.span.close(),
        Expr::Field(field) => field.member.span(),
        Expr::Index(index) => index.bracket_token.span.close(),
        other => start(other),
    }
}

impl Translator {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Out> {
        self.cast_operand(expr, None)
    }

    pub(super) fn exprs<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<(Vec<syntax::Expr>, Vec<TokenStream>)> {
        exprs.into_iter().map(|expr| self.expr(expr).map(|out| (out.tree, out.copy))).collect()
    }

    pub(super) fn maybe(&mut self, expr: Option<&Expr>) -> Result<Option<Out>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }

    /// An expression. `cast` is the probe of a type that it is cast to, which a bare literal in it takes.
    pub(super) fn cast_operand(&mut self, expr: &Expr, cast: Option<Probe>) -> Result<Out> {
        unconditional(super::control::attributes(expr))?;
        match expr {
            Expr::Paren(syn::ExprParen { expr: inner, .. }) | Expr::Group(syn::ExprGroup { expr: inner, .. }) => {
                let Out { tree, copy, hint } = self.cast_operand(inner, cast)?;
                Ok(Out { tree, copy: quote_spanned!(beside(start(expr))=> (#copy)), hint })
            }
            Expr::Lit(literal) => self.literal(&literal.lit, cast.map(LiteralType::CastTo)),
            Expr::Path(path) => self.path(path),
            Expr::Const(block) => Ok(self.constant(block.const_token.span, &block.block)),
            Expr::Unary(unary) => self.unary(unary, cast),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Assign(assign) => self.assign(assign),
            Expr::Index(index) => self.index(index),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Reference(reference) => self.reference(reference),
            Expr::Field(field) => self.field(field),
            Expr::Tuple(tuple) => self.tuple(tuple).map(|(out, _)| out),
            Expr::Array(array) => self.array(array),
            Expr::Repeat(repeat) => self.repeat(repeat),
            Expr::Range(range) => self.range(range),
            Expr::Struct(record) => self.record(record),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Closure(closure) => self.closure(closure).map(|(out, _)| out),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Block(block) if block.label.is_none() => self.block_cast(&block.block, cast),
            Expr::Unsafe(block) => {
                let (token, Out { tree, copy, hint }) = (block.unsafe_token, self.block_cast(&block.block, cast)?);
                Ok(Out { tree, copy: quote!(#token #copy), hint })
            }
            _ => self.control(expr),
        }
    }

    /// A literal. Without a suffix or a type that is `given`, it gets a probe.
    pub(super) fn literal(&mut self, literal: &Lit, given: Option<LiteralType>) -> Result<Out> {
        let (at, mut copy) = (literal.span(), literal.to_token_stream());
        match literal {
            Lit::Str(text) => return Ok(self.node(at, Kind::Text(text.value()), copy, Hint::Unknown)),
            Lit::ByteStr(_) => return Ok(self.constant(at, literal)),
            _ => {}
        }
        let (negative, value, suffix) = literal_value(literal)?;
        let ty = match given {
            _ if !suffix.is_empty() => LiteralType::Named(suffix.into()),
            Some(given) if !negative || !matches!(given, LiteralType::OfOther) => given,
            _ => {
                let slot = self.probes.primitive(at);
                copy = slot.catch(&copy);
                LiteralType::Inferred(slot.probe)
            }
        };
        let out = self.node(at, Kind::Literal(value, ty), copy, Hint::Primitive);
        Ok(if negative { self.node(at, Kind::Negate(out.tree.into()), out.copy, out.hint) } else { out })
    }

    pub(super) fn constant(&mut self, at: Span, expr: &impl ToTokens) -> Out {
        let (probe, copy) = self.probes.constant(at, expr);
        self.node(at, Kind::Constant(probe), copy, Hint::Unknown)
    }

    /// A path that names a constant, a unit struct or a variant.
    fn named_constant(&mut self, path: &syn::ExprPath) -> Out {
        let plain = path.qself.is_none() && path.path.segments.iter().all(|segment| segment.arguments.is_none());
        if !plain || path.path.leading_colon.is_some() || self.scopes.has_items() {
            return self.constant(path.span(), path);
        }
        let names: Vec<_> = path.path.segments.iter().map(|segment| text(&segment.ident)).collect();
        let (parameters, limit) = (&self.parameters, |name| listed("ZERO ONE MIN MAX INFINITY NEG_INFINITY", name));
        let capitals = |name: &String| name.len() > 1 && !name.chars().any(char::is_lowercase);
        let hint = match &names[..] {
            [name] if parameters.constants.contains(name) => Hint::Primitive,
            [owner, name] if is_primitive_name(owner) && limit(name) => Hint::Primitive,
            [owner, name] if parameters.numbers.contains(owner) && limit(name) => Hint::Number,
            [name] if capitals(name) => Hint::Unknown,
            _ => return self.constant(path.span(), path),
        };
        let probe = self.probes.outer_constant(path);
        self.node(path.span(), Kind::Constant(probe), path.to_token_stream(), hint)
    }

    /// The variable that a path is, if it is one.
    pub(super) fn variable(&mut self, path: &syn::ExprPath) -> Option<Out> {
        let ident = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let (variable, hint) = self.scopes.resolve(ident)?;
        Some(self.node(ident.span(), Kind::Variable(variable), in_copy(ident).into_token_stream(), hint))
    }

    fn path(&mut self, path: &syn::ExprPath) -> Result<Out> {
        if let Some(variable) = self.variable(path) {
            return Ok(variable);
        }
        let name = &path.path.segments[path.path.segments.len() - 1].ident;
        match text(name).as_str() {
            "None" => Ok(self.construct(name, Vec::new(), None, &quote!(#path), false)),
            "Some" | "Ok" | "Err" => {
                let value = crate::names::hidden("value", name.span());
                self.expr(&syn::parse_quote_spanned!(beside(name.span())=> (|#value| #path(#value))))
            }
            _ if is_capitalised(name) => Ok(self.named_constant(path)),
            _ => self.function_item(path, None),
        }
    }

    /// A struct or variant. `named` says that the syntax can only be that of a user's type.
    pub(super) fn construct(
        &mut self,
        name: &syn::Ident,
        fields: Vec<(String, syntax::Expr)>,
        rest: Option<Box<syntax::Expr>>,
        copy: &TokenStream,
        named: bool,
    ) -> Out {
        let (at, slot) = (name.span(), self.probes.typed(name.span()));
        let (private, mut copy) = (private(at), slot.catch(copy));
        if named {
            copy = either(at, &copy, &quote_spanned!(beside(at)=> { #private::known(#slot); loop {} }));
        }
        self.node(at, Kind::Construct { ty: slot.probe, name: text(name), fields, rest }, copy, Hint::Unknown)
    }

    fn record(&mut self, record: &syn::ExprStruct) -> Result<Out> {
        let (mut trees, mut copies) = (Vec::new(), Vec::new());
        for field in &record.fields {
            unconditional(&field.attrs)?;
            let (member, name, Out { tree, copy, .. }) =
                (&field.member, member_name(&field.member), self.expr(&field.expr)?);
            trees.push((name, tree));
            copies.push(quote!(#member: #copy,));
        }
        let ((rest, rest_copy), dots) = (split(self.maybe(record.rest.as_deref())?), record.dot2_token);
        let path = syn::ExprPath { attrs: Vec::new(), qself: record.qself.clone(), path: record.path.clone() };
        let name = &record.path.segments[record.path.segments.len() - 1].ident;
        let copy = quote_spanned!(beside(name.span())=> #path { #(#copies)* #dots #rest_copy });
        Ok(self.construct(name, trees, rest, &copy, true))
    }

    fn cast(&mut self, cast: &syn::ExprCast) -> Result<Out> {
        let (at, ty, token) = (start(&cast.expr), &cast.ty, cast.as_token);
        let slot = self.probes.typed(token.span);
        let (probe, Out { tree, copy, .. }) = (slot.probe, self.cast_operand(&cast.expr, Some(slot.probe))?);
        Ok(self.node(at, Kind::Cast(tree.into(), probe), slot.catch(&quote!(#copy #token #ty)), self.hint_of(ty)))
    }

    fn reference(&mut self, reference: &syn::ExprReference) -> Result<Out> {
        let syn::ExprReference { and_token, mutability, .. } = reference;
        let (mutable, Out { tree, copy, hint }) = (mutability.is_some(), self.expr(&reference.expr)?);
        let kind = Kind::Borrow { mutable, place: tree.into() };
        Ok(self.node(and_token.span, kind, quote!(#and_token #mutability #copy), hint.reference()))
    }

    fn field(&mut self, field: &syn::ExprField) -> Result<Out> {
        let (Out { tree, copy, .. }, dot, member) = (self.expr(&field.base)?, field.dot_token, &field.member);
        let name = member_name(member);
        Ok(self.node(member.span(), Kind::Field(tree.into(), name), quote!(#copy #dot #member), Hint::Unknown))
    }

    /// A tuple, and the hints of its members.
    pub(super) fn tuple(&mut self, tuple: &syn::ExprTuple) -> Result<(Out, Vec<Hint>)> {
        let outs = tuple.elems.iter().map(|member| self.expr(member).map(|out| (out.tree, out.copy, out.hint)));
        let (trees, copies, hints): (_, Vec<_>, _) = outs.collect::<Result<_>>()?;
        let at = tuple.paren_token.span.join();
        Ok((self.node(at, Kind::Tuple(trees), quote_spanned!(at=> (#(#copies,)*)), Hint::Unknown), hints))
    }

    fn array(&mut self, array: &syn::ExprArray) -> Result<Out> {
        let at = array.bracket_token.span.join();
        let is_number = |expr: &Expr| match bare(expr) {
            Expr::Unary(unary) => matches!(bare(&unary.expr), Expr::Lit(_)),
            other => matches!(other, Expr::Lit(literal) if !matches!(literal.lit, Lit::Str(_) | Lit::ByteStr(_))),
        };
        // A table of numbers needs one probe, not one for each.
        if array.elems.len() > super::probes::GROUP && array.elems.iter().all(is_number) {
            return Ok(Out { hint: Hint::Primitive.sequence(), ..self.constant(at, array) });
        }
        let (trees, copies) = self.exprs(&array.elems)?;
        let primitives = !copies.is_empty() && array.elems.iter().all(is_number);
        let (mut copy, slot) = (quote_spanned!(at=> [#(#copies),*]), (!primitives).then(|| self.probes.typed(at)));
        if let Some(slot) = &slot {
            copy = slot.catch(&copy);
        }
        let element = if primitives { Hint::Primitive } else { Hint::Unknown };
        Ok(self.node(at, Kind::Array(trees, slot.map(|slot| slot.probe)), copy, element.sequence()))
    }

    fn repeat(&mut self, repeat: &syn::ExprRepeat) -> Result<Out> {
        let (at, len, Out { tree, copy, hint }) =
            (repeat.bracket_token.span.join(), &repeat.len, self.expr(&repeat.expr)?);
        let slot = self.probes.typed(at);
        // The copy's element is no constant, so it could not be repeated unless it were `Copy`.
        let private = private(at);
        let copy = quote_spanned!(beside(at)=> #private::repeated(#copy, [(); #len]));
        Ok(self.node(at, Kind::Repeat(tree.into(), slot.probe), slot.catch(&copy), hint.sequence()))
    }

    fn range(&mut self, range: &syn::ExprRange) -> Result<Out> {
        let ((start, from), limits) = (split(self.maybe(range.start.as_deref())?), range.limits);
        let ((end, to), inclusive) =
            (split(self.maybe(range.end.as_deref())?), matches!(limits, RangeLimits::Closed(_)));
        Ok(self.node(limits.span(), Kind::Range { start, end, inclusive }, quote!(#from #limits #to), Hint::Iterator))
    }
}
