//! Operators. Unless the operands are sure to be numbers, each looks for a `#[device]` overload.

use super::{
    Hint, Out, Translator,
    expr::{bare, end, start, unsuffixed},
    probes::Slot,
};
use crate::names::{beside, hidden, is_capitalised};
use biplane_syntax::{Kind, LiteralType, Operator, Probe};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{BinOp, Error, Expr, Result, UnOp, parse_quote, spanned::Spanned};

impl Translator {
    /// Ties an operand's type to a new slot.
    fn operand(&mut self, out: &mut Out, at: Span) -> Slot {
        let slot = self.probes.slot(at);
        out.copy = slot.catch_place(&out.copy);
        slot
    }

    pub(super) fn unary(&mut self, unary: &syn::ExprUnary, cast: Option<Probe>) -> Result<Out> {
        let (op, at) = (unary.op, unary.op.span());
        let (kind, method): (fn(_) -> Kind, _) = match op {
            UnOp::Neg(_) => (Kind::Negate, "neg"),
            UnOp::Not(_) => (Kind::Not, "not"),
            _ => (Kind::Deref, "deref"),
        };
        let mut operand = self.cast_operand(&unary.expr, cast.filter(|_| method != "deref"))?;
        if !operand.hint.is_number() && method != "deref" {
            let slot = self.operand(&mut operand, end(&unary.expr));
            self.probes.overload(method, &slot, None);
        }
        let Out { tree, copy, hint } = operand;
        Ok(self.node(at, kind(tree.into()), quote!(#op #copy), hint))
    }

    /// An operand. Beside a primitive, a literal needs no probe.
    fn beside_other(&mut self, expr: &Expr, other: Hint) -> Result<Out> {
        match unsuffixed(expr) {
            Some(literal) if other == Hint::Primitive => self.literal(literal, Some(LiteralType::OfOther)),
            _ => self.expr(expr),
        }
    }

    pub(super) fn binary(&mut self, binary: &syn::ExprBinary) -> Result<Out> {
        let (op, at) = (binary.op, start(&binary.left));
        let mut left = self.expr(&binary.left)?;
        if let BinOp::And(_) | BinOp::Or(_) = op {
            let (kind, right) = (if let BinOp::And(_) = op { Kind::And } else { Kind::Or }, self.expr(&binary.right)?);
            let (x, y) = (left.copy, right.copy);
            return Ok(self.node(at, kind(left.tree.into(), right.tree.into()), quote!(#x #op #y), Hint::Primitive));
        }
        let (operator, assigns) =
            operator_of(op).ok_or_else(|| Error::new_spanned(op, "kernels do not have this operator"))?;
        let (compares, shifts) =
            (Operator::COMPARISONS.contains(&operator), matches!(operator, Operator::Shl | Operator::Shr));
        let mut right = self.beside_other(&binary.right, if shifts || assigns { Hint::Unknown } else { left.hint })?;
        let (mut hint, mut order) = (Hint::Unknown, None);
        // A generic number's `+=` is a call, which evaluates its operands in another order.
        if left.hint == right.hint && (left.hint == Hint::Primitive || left.hint == Hint::Number && !assigns) {
            hint = left.hint;
        } else {
            let (own, other) = (self.operand(&mut left, at), self.operand(&mut right, end(&binary.right)));
            if compares {
                let method = if matches!(operator, Operator::Eq | Operator::Ne) { "eq" } else { "partial_cmp" };
                let peeled = |slot: &Slot, hint: Hint| if hint.is_number() { quote!(#slot) } else { slot.peeled() };
                self.probes.overload(method, &peeled(&own, left.hint), Some(&peeled(&other, right.hint)));
            } else {
                let method = operator.method_and_trait().0 + if assigns { "_assign" } else { "" };
                self.probes.overload(&method, &own, Some(&other));
            }
            if assigns {
                let probe = *order.insert(self.probes.number());
                self.probes.report(quote!(primitives(#probe, [#own.owner(), #other.owner()])));
            }
        }
        let ([a, b], [x, y]) = ([left.tree, right.tree].map(Box::new), [left.copy, right.copy]);
        let (kind, hint) = if assigns {
            (Kind::Update(operator, a, b, order), Hint::Unknown)
        } else {
            (Kind::Binary(operator, a, b), if compares { Hint::Primitive } else { hint })
        };
        Ok(self.node(at, kind, quote!(#x #op #y), hint))
    }

    pub(super) fn index(&mut self, index: &syn::ExprIndex) -> Result<Out> {
        let (at, mut base) = (start(&index.expr), self.expr(&index.expr)?);
        let mut position = match (base.hint, unsuffixed(&index.index)) {
            (Hint::Sequence(_), Some(literal)) => self.literal(literal, Some(LiteralType::Named("usize".into())))?,
            _ => self.expr(&index.index)?,
        };
        let hint = match (base.hint, position.hint) {
            (Hint::Sequence(&element), Hint::Primitive) => element,
            (Hint::Sequence(_), Hint::Iterator) => base.hint,
            (Hint::Sequence(_), _) => Hint::Unknown,
            _ => {
                let (own, other) = (self.operand(&mut base, at), self.operand(&mut position, start(&index.index)));
                self.probes.indexing(&own, &other);
                Hint::Unknown
            }
        };
        let ([a, b], [x, y]) = ([base.tree, position.tree].map(Box::new), [base.copy, position.copy]);
        let (brackets, open) = (index.bracket_token.span.join(), self.at(index.bracket_token.span.open()));
        Ok(self.node(at, Kind::Index(a, b, open), quote_spanned!(brackets=> #x[#y]), hint))
    }

    pub(super) fn assign(&mut self, assign: &syn::ExprAssign) -> Result<Out> {
        let (at, token, value) = (start(&assign.left), assign.eq_token, &assign.right);
        let mut assignments = Vec::new();
        if let Some(pattern) = destructure(&assign.left, &mut assignments) {
            return self.expr(&parse_quote!({ let #pattern = #value; #(#assignments)* }));
        }
        let (place, value) = (self.expr(&assign.left)?, self.expr(value)?);
        let ([a, b], [x, y]) = ([place.tree, value.tree].map(Box::new), [place.copy, value.copy]);
        Ok(self.node(at, Kind::Assign(a, b), quote!(#x #token #y), Hint::Unknown))
    }
}

/// The pattern for the left of a destructuring assignment, and the plain assignments that follow it.
fn destructure(target: &Expr, assignments: &mut Vec<TokenStream>) -> Option<TokenStream> {
    let mut member = |target: &Expr| {
        destructure(target, assignments).unwrap_or_else(|| {
            let value = hidden(&format!("value{}", assignments.len()), start(target));
            assignments.push(quote_spanned!(beside(start(target))=> #target = #value;));
            quote!(#value)
        })
    };
    let mut list = |targets: &syn::punctuated::Punctuated<Expr, _>| targets.iter().map(&mut member).collect::<Vec<_>>();
    Some(match bare(target) {
        Expr::Infer(_) => quote!(_),
        Expr::Range(syn::ExprRange { start: None, end: None, .. }) => quote!(..),
        Expr::Tuple(tuple) => {
            let members = list(&tuple.elems);
            quote!((#(#members,)*))
        }
        Expr::Array(array) => {
            let members = list(&array.elems);
            quote!([#(#members),*])
        }
        Expr::Call(call) if matches!(&*call.func, Expr::Path(path) if path.path.segments.last().is_some_and(|last| is_capitalised(&last.ident))) =>
        {
            let (path, members) = (&call.func, list(&call.args));
            quote!(#path(#(#members),*))
        }
        Expr::Struct(record) => {
            let (path, dots, names) =
                (&record.path, record.dot2_token, record.fields.iter().map(|field| &field.member));
            let members: Vec<_> = record.fields.iter().map(|field| member(&field.expr)).collect();
            quote!(#path { #(#names: #members,)* #dots })
        }
        _ => return None,
    })
}

/// An operator of the syntax, and whether it assigns.
fn operator_of(op: BinOp) -> Option<(Operator, bool)> {
    use BinOp::*;
    let operator = match op {
        Add(_) | AddAssign(_) => Operator::Add,
        Sub(_) | SubAssign(_) => Operator::Sub,
        Mul(_) | MulAssign(_) => Operator::Mul,
        Div(_) | DivAssign(_) => Operator::Div,
        Rem(_) | RemAssign(_) => Operator::Rem,
        BitAnd(_) | BitAndAssign(_) => Operator::BitAnd,
        BitOr(_) | BitOrAssign(_) => Operator::BitOr,
        BitXor(_) | BitXorAssign(_) => Operator::BitXor,
        Shl(_) | ShlAssign(_) => Operator::Shl,
        Shr(_) | ShrAssign(_) => Operator::Shr,
        Eq(_) => Operator::Eq,
        Ne(_) => Operator::Ne,
        Lt(_) => Operator::Lt,
        Le(_) => Operator::Le,
        Gt(_) => Operator::Gt,
        Ge(_) => Operator::Ge,
        _ => return None,
    };
    Some((operator, Operator::ARITHMETIC.contains(&operator) && quote!(#op).to_string().ends_with('=')))
}
