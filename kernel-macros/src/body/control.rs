//! Blocks, statements, and expressions that branch or jump.

use super::{Hint, Out, Translator, expr::start, probes::GROUP, split};
use crate::{
    data::unconditional,
    names::{beside, is_primitive, private},
};
use biplane_syntax::{Arm, Kind, Probe, Statement};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Attribute, Block, Error, Expr, Pat, Result, Stmt, spanned::Spanned};

/// The attributes that an expression starts with.
pub fn attributes(expr: &Expr) -> &[Attribute] {
    macro_rules! of {
        ($($kind:ident)*) => {
            match expr {
                $(Expr::$kind(own) => &own.attrs,)*
                _ => &[],
            }
        };
    }
    of!(Array Assign Binary Block Break Call Cast Closure Const Continue Field ForLoop If Index Let Lit Loop Macro Match
        MethodCall Paren Path Range Reference Repeat Return Struct Try Tuple Unary Unsafe While)
}

/// Whether a loop is marked `#[unroll]`.
fn unrolled(attributes: &[Attribute]) -> Result<bool> {
    let found = attributes.iter().find(|attribute| attribute.path().is_ident("unroll"));
    found.map(|attribute| attribute.meta.require_path_only()).transpose().map(|found| found.is_some())
}

impl Out {
    /// The expression as a statement of the syntax, and as one of the copy.
    fn statement(self) -> (Statement, TokenStream) {
        let Self { tree, copy, .. } = self;
        (Statement::Expr(tree), quote!(#copy;))
    }
}

impl Translator {
    pub(super) fn block(&mut self, block: &Block) -> Result<Out> {
        self.block_cast(block, None)
    }

    pub(super) fn block_cast(&mut self, block: &Block, cast: Option<Probe>) -> Result<Out> {
        let (mark, outer_prologue) = (self.scopes.mark(), std::mem::take(&mut self.probes.prologue));
        let (mut trees, mut tail, mut copy, mut chunk) = (Vec::new(), None, Vec::new(), Vec::new());
        let open = self.probes.mark();
        let (mut first_group, mut grouped) = (open, 0);
        self.scopes.enter_block(block)?;
        for (position, statement) in block.stmts.iter().enumerate() {
            let last = position + 1 == block.stmts.len();
            let mut keep = |(tree, copy)| {
                trees.push(tree);
                copy
            };
            let own = match statement {
                Stmt::Item(item) => quote!(#item),
                Stmt::Local(local) => keep(self.local(local)?),
                Stmt::Expr(expr, None) if last => tail.insert(self.cast_operand(expr, cast)?).copy.clone(),
                Stmt::Macro(call) if last && call.semi_token.is_none() => {
                    tail.insert(self.macro_call(&call.mac)?).copy.clone()
                }
                Stmt::Expr(expr, _) => keep(self.expr(expr)?.statement()),
                Stmt::Macro(call) => {
                    keep(unconditional(&call.attrs).and_then(|()| self.macro_call(&call.mac))?.statement())
                }
            };
            chunk.extend(self.probes.prologue.drain(..).chain([own]));
            if self.probes.mark().slots - open.slots >= GROUP {
                copy.extend([self.probes.group(open)].into_iter().chain(chunk.drain(..)));
                if self.probes.mark().groups - first_group.groups >= GROUP {
                    copy.insert(grouped, self.probes.group_of_groups(first_group));
                    (first_group, grouped) = (self.probes.mark(), copy.len());
                }
            }
        }
        self.scopes.close(mark);
        self.probes.prologue = outer_prologue;
        let (at, checks) = (block.brace_token.span.join(), self.scopes.leave_block(block));
        let hint = tail.as_ref().map_or(Hint::Unknown, |tail| tail.hint);
        Ok(self.node(
            at,
            Kind::Block(trees, split(tail).0),
            quote_spanned!(at=> { #checks #(#copy)* #(#chunk)* }),
            hint,
        ))
    }

    /// An expression with its slots opened beside it, for where very many can follow each other outside a block.
    fn apart(&mut self, expr: &Expr) -> Result<Out> {
        let open = self.probes.mark();
        let Out { tree, copy, hint } = self.expr(expr)?;
        let crowded = self.probes.mark().slots > open.slots.max(8 * GROUP) && self.probes.prologue.is_empty();
        let Some(group) = crowded.then(|| self.probes.group(open)) else { return Ok(Out { tree, copy, hint }) };
        Ok(Out { tree, copy: quote!({ #group #copy }), hint })
    }

    /// A `let`: its syntax, and its copy.
    fn local(&mut self, local: &syn::Local) -> Result<(Statement, TokenStream)> {
        unconditional(&local.attrs)?;
        let (token, mut pattern) = (local.let_token, local.pat.clone());
        let Some(init) = &local.init else {
            let mark = self.scopes.mark();
            self.irrefutable(&mut pattern, Hint::Unknown)?;
            let (at, private) = (self.at(token.span), private(token.span));
            let declare = |(name, variable): (syn::Ident, u32)| {
                let slot = self.probes.typed(name.span());
                ((variable, slot.probe), quote!(#private::link(#slot, &#name);))
            };
            let (variables, links): (Vec<_>, Vec<_>) = self.scopes.since(mark).into_iter().map(declare).unzip();
            return Ok((Statement::Declare(at, variables), quote!(#token #pattern; #(#links)*)));
        };
        if let (Pat::Tuple(patterns), Expr::Tuple(values), None) = (&mut pattern, &*init.expr, &init.diverge)
            && patterns.elems.len() == values.elems.len()
            && values.attrs.is_empty()
            && patterns.elems.iter().all(|own| matches!(own, Pat::Ident(_)))
        {
            let (Out { tree: value, copy, .. }, hints) = self.tuple(values)?;
            let tree = self.members(patterns, &hints)?;
            return Ok((
                Statement::Let { pattern: tree, ty: None, value, otherwise: None },
                quote!(#token #pattern = #copy;),
            ));
        }
        let Out { tree: value, mut copy, hint } = self.expr(&init.expr)?;
        let mut ty = None;
        if matches!(&pattern, Pat::Type(typed) if !is_primitive(&typed.ty)) {
            let slot = self.probes.typed(start(&init.expr));
            (copy, ty) = (slot.catch(&copy), Some(slot.probe));
        }
        let otherwise = self.maybe(init.diverge.as_ref().map(|(_, otherwise)| &**otherwise))?;
        let tree =
            if otherwise.is_some() { self.refutable(&mut pattern) } else { self.irrefutable(&mut pattern, hint) }?;
        let (otherwise, otherwise_copy) = split(otherwise);
        let otherwise_copy = otherwise_copy.into_iter();
        Ok((
            Statement::Let { pattern: tree, ty, value, otherwise },
            quote!(#token #pattern = #copy #(else #otherwise_copy)*;),
        ))
    }

    pub(super) fn control(&mut self, expr: &Expr) -> Result<Out> {
        let (at, kind, copy) = match expr {
            Expr::If(branch) => return self.branch(branch),
            Expr::Match(choice) => return self.choice(choice),
            Expr::ForLoop(each) => return self.for_loop(each),
            Expr::While(own) => {
                return self.plain_loop(
                    own.while_token.span,
                    &own.attrs,
                    own.label.as_ref(),
                    Some(&own.cond),
                    &own.body,
                );
            }
            Expr::Loop(own) => {
                return self.plain_loop(own.loop_token.span, &own.attrs, own.label.as_ref(), None, &own.body);
            }
            Expr::Let(test) => {
                let (token, mut pattern, Out { tree, copy, .. }) =
                    (test.let_token, (*test.pat).clone(), self.expr(&test.expr)?);
                let own = self.refutable(&mut pattern)?;
                (token.span, Kind::Let(own.into(), tree.into()), quote!(#token #pattern = #copy))
            }
            Expr::Block(syn::ExprBlock { label, block, .. }) => {
                let target = self.scopes.enter_target(label.as_ref(), false);
                let Out { tree, copy, .. } = self.block(block)?;
                self.scopes.leave_target();
                (label.span(), Kind::Labelled(target, tree.into()), quote!(#label #copy))
            }
            Expr::Break(syn::ExprBreak { break_token, label, expr, .. }) => {
                let (target, value) =
                    (self.scopes.target(label.as_ref(), break_token.span)?, self.maybe(expr.as_deref())?);
                let (tree, copy) = split(value);
                (break_token.span, Kind::Break(target, tree), quote!(#break_token #label #copy))
            }
            Expr::Continue(syn::ExprContinue { continue_token, label, .. }) => {
                let target = self.scopes.target(label.as_ref(), continue_token.span)?;
                (continue_token.span, Kind::Continue(target), quote!(#continue_token #label))
            }
            Expr::Return(syn::ExprReturn { return_token, expr, .. }) => {
                let value = self.maybe(expr.as_deref())?;
                let (tree, copy) = split(value);
                (return_token.span, Kind::Return(tree), quote!(#return_token #copy))
            }
            Expr::Try(syn::ExprTry { expr, question_token, .. }) => {
                let Out { tree, copy, .. } = self.expr(expr)?;
                (question_token.span, Kind::Try(tree.into()), quote!(#copy #question_token))
            }
            Expr::RawAddr(_) => {
                return Err(Error::new_spanned(expr, "kernels have no raw pointers. Use a reference or a slice"));
            }
            _ => return Err(Error::new_spanned(expr, "kernels do not have this kind of expression")),
        };
        Ok(self.node(at, kind, copy, Hint::Unknown))
    }

    fn branch(&mut self, branch: &syn::ExprIf) -> Result<Out> {
        let (token, mark) = (branch.if_token, self.scopes.mark());
        let (condition, then) = (self.expr(&branch.cond)?, self.block(&branch.then_branch)?);
        self.scopes.close(mark);
        let otherwise = self.maybe(branch.else_branch.as_ref().map(|(_, otherwise)| &**otherwise))?;
        let (hint, [a, b], [x, y]) =
            (then.hint, [condition.tree, then.tree].map(Box::new), [condition.copy, then.copy]);
        let (c, z) = split(otherwise);
        let z = z.into_iter();
        Ok(self.node(token.span, Kind::If(a, b, c), quote!(#token #x #y #(else #z)*), hint))
    }

    fn choice(&mut self, choice: &syn::ExprMatch) -> Result<Out> {
        let (token, Out { tree, copy, .. }) = (choice.match_token, self.expr(&choice.expr)?);
        let arm = |arm: &syn::Arm| {
            unconditional(&arm.attrs)?;
            let (mark, mut pattern) = (self.scopes.mark(), arm.pat.clone());
            let own = self.refutable(&mut pattern)?;
            let guard = self.maybe(arm.guard.as_ref().map(|(_, guard)| &**guard))?;
            let Out { tree, copy, .. } = self.apart(&arm.body)?;
            self.scopes.close(mark);
            let (guard, guard_copy) = guard.map(|Out { tree, copy, .. }| (tree, quote!(if #copy))).unzip();
            Ok((Arm { pattern: own, guard, body: tree }, quote!(#pattern #guard_copy => #copy,)))
        };
        let (arms, copies): (Vec<_>, Vec<_>) = choice.arms.iter().map(arm).collect::<Result<_>>()?;
        // Only the original is to say that an arm is missing.
        let body = quote_spanned!(choice.brace_token.span.join()=> { #(#copies)* _ => loop {} });
        Ok(self.node(token.span, Kind::Match(tree.into(), arms), quote!(#token #copy #body), Hint::Unknown))
    }

    fn plain_loop(
        &mut self,
        at: Span,
        attributes: &[Attribute],
        label: Option<&syn::Label>,
        condition: Option<&Expr>,
        body: &Block,
    ) -> Result<Out> {
        let (unroll, mark, target) = (unrolled(attributes)?, self.scopes.mark(), self.scopes.enter_target(label, true));
        let (condition, Out { tree, copy, .. }) = (self.maybe(condition)?, self.block(body)?);
        self.scopes.leave_target();
        self.scopes.close(mark);
        let (condition, test) = split(condition);
        let head = test.map_or(quote_spanned!(at=> loop), |test| quote_spanned!(at=> while #test));
        let kind = Kind::Loop { target, unroll, condition, body: tree.into() };
        Ok(self.node(at, kind, quote!(#label #head #copy), Hint::Unknown))
    }

    fn for_loop(&mut self, each: &syn::ExprForLoop) -> Result<Out> {
        let syn::ExprForLoop { label, for_token, in_token, .. } = each;
        let (unroll, mut pattern, mut source) = (unrolled(&each.attrs)?, (*each.pat).clone(), self.expr(&each.expr)?);
        let range = matches!(super::expr::bare(&each.expr), Expr::Range(_));
        if source.hint == Hint::Unknown {
            let slot = self.probes.slot(start(&each.expr));
            source.copy = slot.catch(&source.copy);
            self.probes.overload("next", &slot.peeled(), None);
        }
        let (mark, target) = (self.scopes.mark(), self.scopes.enter_target(label.as_ref(), true));
        let own = self.irrefutable(&mut pattern, if range { Hint::Primitive } else { Hint::Unknown })?;
        let body = self.block(&each.body)?;
        self.scopes.leave_target();
        self.scopes.close(mark);
        let ([a, b], [x, y]) = ([source.tree, body.tree].map(Box::new), [source.copy, body.copy]);
        let kind = Kind::For { target, unroll, pattern: own.into(), source: a, body: b };
        Ok(self.node(
            for_token.span,
            kind,
            quote_spanned!(beside(for_token.span)=> #label #for_token #pattern #in_token #x #y),
            Hint::Unknown,
        ))
    }
}
