//! Patterns. Each is changed in place into the copy's, and gives the syntax's.

use super::{Hint, Translator, expr::literal_value, scope::in_copy};
use crate::{
    data::{member_name, unconditional},
    names::{is_capitalised, text},
};
use biplane_syntax::{Bound, Mode, Pattern, Probe};
use quote::{ToTokens, quote};
use syn::{Error, Expr, Lit, Pat, Path, RangeLimits, Result, parse_quote, spanned::Spanned};

#[derive(Clone, Copy)]
struct Context {
    /// Where the pattern's variables start.
    mark: usize,
    /// Whether a bare name can be a constant or a variant.
    refutable: bool,
}

fn last_name(path: &Path) -> String {
    path.segments.last().map(|last| text(&last.ident)).unwrap_or_default()
}

fn is_rest(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(binding) => binding.subpat.as_ref().is_some_and(|(_, inner)| is_rest(inner)),
        other => matches!(other, Pat::Rest(_)),
    }
}

impl Translator {
    pub(super) fn irrefutable(&mut self, pattern: &mut Pat, hint: Hint) -> Result<Pattern> {
        self.pattern(pattern, hint, Context { mark: self.scopes.mark(), refutable: false })
    }

    /// A tuple of names, with a hint for each.
    pub(super) fn members(&mut self, tuple: &mut syn::PatTuple, hints: &[Hint]) -> Result<Pattern> {
        let context = Context { mark: self.scopes.mark(), refutable: false };
        let before = tuple.elems.iter_mut().zip(hints).map(|(member, &hint)| self.pattern(member, hint, context));
        Ok(Pattern::Tuple { name: String::new(), before: before.collect::<Result<_>>()?, after: Vec::new() })
    }

    pub(super) fn refutable(&mut self, pattern: &mut Pat) -> Result<Pattern> {
        self.pattern(pattern, Hint::Unknown, Context { mark: self.scopes.mark(), refutable: true })
    }

    fn patterns<'a>(&mut self, patterns: impl Iterator<Item = &'a mut Pat>, context: Context) -> Result<Vec<Pattern>> {
        patterns.map(|pattern| self.pattern(pattern, Hint::Unknown, context)).collect()
    }

    /// The patterns before a `..`, that itself, and those after it.
    fn around_rest<'a>(
        &mut self,
        patterns: impl Iterator<Item = &'a mut Pat>,
        context: Context,
    ) -> Result<(Vec<Pattern>, Option<Pattern>, Vec<Pattern>)> {
        let mut before: Vec<_> = patterns.collect();
        let mut after =
            before.split_off(before.iter().position(|pattern| is_rest(pattern)).unwrap_or(before.len())).into_iter();
        let before = self.patterns(before.into_iter(), context)?;
        let rest = after.next().map(|rest| self.pattern(rest, Hint::Unknown, context)).transpose()?;
        Ok((before, rest, self.patterns(after, context)?))
    }

    fn pattern(&mut self, pattern: &mut Pat, hint: Hint, context: Context) -> Result<Pattern> {
        Ok(match pattern {
            Pat::Wild(_) | Pat::Rest(_) => Pattern::Any,
            Pat::Paren(inner) => self.pattern(&mut inner.pat, hint, context)?,
            Pat::Type(typed) => self.pattern(&mut typed.pat, self.hint_of(&typed.ty), context)?,
            Pat::Ident(binding) => self.binding(binding, hint, context)?,
            Pat::Reference(reference) => {
                Pattern::Deref(self.pattern(&mut reference.pat, Hint::Unknown, context)?.into())
            }
            Pat::Or(alternatives) => Pattern::Or(self.patterns(alternatives.cases.iter_mut(), context)?),
            Pat::Lit(literal) => Pattern::Equal(self.bound(&Expr::Lit(literal.clone()))?),
            Pat::Range(range) => {
                let [start, end] =
                    [&range.start, &range.end].map(|end| end.as_ref().map(|end| self.bound(end)).transpose());
                Pattern::Range { start: start?, end: end?, inclusive: matches!(range.limits, RangeLimits::Closed(_)) }
            }
            Pat::Path(path) => self.path_pattern(last_name(&path.path), path.path.segments.len() > 1, path),
            Pat::Tuple(tuple) => {
                let (before, _, after) = self.around_rest(tuple.elems.iter_mut(), context)?;
                Pattern::Tuple { name: String::new(), before, after }
            }
            Pat::TupleStruct(tuple) => {
                let (before, _, after) = self.around_rest(tuple.elems.iter_mut(), context)?;
                Pattern::Tuple { name: last_name(&tuple.path), before, after }
            }
            Pat::Slice(slice) => {
                let (before, rest, after) = self.around_rest(slice.elems.iter_mut(), context)?;
                Pattern::Slice { before, rest: rest.map(Box::new), after }
            }
            Pat::Struct(record) => {
                let field = |field: &mut syn::FieldPat| {
                    unconditional(&field.attrs)?;
                    let context = Context { refutable: context.refutable && field.colon_token.is_some(), ..context };
                    Ok((member_name(&field.member), self.pattern(&mut field.pat, Hint::Unknown, context)?))
                };
                Pattern::Struct(last_name(&record.path), record.fields.iter_mut().map(field).collect::<Result<_>>()?)
            }
            other => return Err(Error::new_spanned(other, "kernels do not have this kind of pattern")),
        })
    }

    fn binding(&mut self, binding: &mut syn::PatIdent, hint: Hint, context: Context) -> Result<Pattern> {
        let bare = binding.by_ref.is_none() && binding.mutability.is_none() && binding.subpat.is_none();
        if bare && context.refutable && is_capitalised(&binding.ident) {
            return Ok(self.path_pattern(text(&binding.ident), false, &binding.ident));
        }
        let mode = match (binding.by_ref, binding.mutability) {
            (None, None) => Mode::Plain,
            (None, Some(_)) => Mode::Mut,
            (Some(_), None) => Mode::Ref,
            (Some(_), Some(_)) => Mode::RefMut,
        };
        let variable =
            self.scopes.bind(&binding.ident, if binding.by_ref.is_some() { Hint::Unknown } else { hint }, context.mark);
        let inner = binding.subpat.as_mut().map(|(_, inner)| self.pattern(inner, hint, context)).transpose()?;
        binding.ident = in_copy(&binding.ident);
        if bare && context.refutable {
            // This is an error if the name is a constant's after all.
            binding.subpat = Some((parse_quote!(@), parse_quote!(_)));
        }
        Ok(Pattern::Bind { variable, mode, inner: inner.map(Box::new) })
    }

    /// A name in capitals may be a constant's. A variant's is not evaluated, since it could leave generics open.
    fn path_pattern(&mut self, name: String, qualified: bool, path: &impl ToTokens) -> Pattern {
        let capitals = !name.chars().any(char::is_lowercase) && (name.len() > 1 || !qualified);
        Pattern::Path(name, capitals.then(|| self.pattern_constant(path)))
    }

    fn pattern_constant(&mut self, path: &impl ToTokens) -> Probe {
        let (probe, copy) = self.probes.constant(path.span(), path);
        self.probes.prologue.push(quote!(#copy;));
        probe
    }

    fn bound(&mut self, bound: &Expr) -> Result<Bound> {
        let (mut negative, mut inner) = (false, bound);
        while let Expr::Unary(syn::ExprUnary { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) = inner {
            (negative, inner) = (negative != matches!(inner, Expr::Unary(_)), expr);
        }
        match inner {
            Expr::Lit(literal) if !matches!(literal.lit, Lit::ByteStr(_)) => {
                let (signed, literal, _) = literal_value(&literal.lit)?;
                Ok(Bound::Literal { negative: negative != signed, literal })
            }
            _ => Ok(Bound::Constant(self.pattern_constant(bound))),
        }
    }
}
