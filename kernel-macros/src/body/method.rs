//! Method calls and closures. Beside each call, the copy calls the method's twin with the same types.

use super::{
    Hint, Out, Translator,
    call::turbofish,
    expr::{bare, start},
    probes::either,
    rival::Call,
};
use crate::{
    names::{beside, hidden, private, text, twin_of},
    twin::rest_tuple,
    unmarked,
};
use biplane_syntax::{Closure, Kind, Receiver, Site, listed, methods};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, GenericArgument, Pat, Result, spanned::Spanned};

/// Whether a call continues a chain of iterators or options, so that its receiver is a value and no array.
fn continues_chain(call: &syn::ExprMethodCall) -> bool {
    let Expr::MethodCall(before) = bare(&call.receiver) else { return false };
    let before = text(&before.method);
    listed(methods::ADAPTERS, &text(&call.method))
        && (listed(methods::ADAPTERS, &before) || listed(methods::ITERATING, &before))
}

/// Whether a call is to a built-in method that rustc tries first, or that has a decoy of its own. The lowering refuses
/// one that turns out to be neither.
fn needs_no_steps(call: &syn::ExprMethodCall, receiver: Hint) -> bool {
    let name = text(&call.method);
    let built_in = match (receiver, methods::receiver_of(&name, call.args.len())) {
        (Hint::Primitive | Hint::Number, Some(Receiver::Value)) | (Hint::Sequence(_), Some(_)) => true,
        _ => continues_chain(call),
    };
    built_in && !unmarked::is_of_a_marked_trait(&name)
}

impl Translator {
    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Result<Out> {
        let (receiver, name) = (self.expr(&call.receiver)?, text(&call.method));
        let iterates = listed(methods::ADAPTERS, &name) || listed(methods::CONSUMERS, &name);
        if receiver.hint == Hint::Iterator && iterates {
            self.iterate(call, receiver)
        } else {
            self.probed_call(call, receiver)
        }
    }

    /// These take the iterator by value, so rustc finds them before any other method. Their types hold closures, and
    /// each mention of such a type slows all type checking after it, so they go unprobed.
    fn iterate(&mut self, call: &syn::ExprMethodCall, Out { tree, copy, hint }: Out) -> Result<Out> {
        let syn::ExprMethodCall { method, dot_token, turbofish, .. } = call;
        let (at, name, (args, copies)) = (method.span(), text(method), self.exprs(&call.args)?);
        let mut copy = quote_spanned!(call.paren_token.span.join()=> #copy #dot_token #method #turbofish(#(#copies),*));
        let result = listed(methods::CONSUMERS, &name).then(|| self.probes.typed(at));
        if let Some(result) = &result {
            copy = result.catch(&copy);
        }
        let (hint, result) = (hint.after(&name), result.map(|slot| slot.probe));
        Ok(self.node(at, Kind::Iterate { name, result, iterator: tree.into(), args }, copy, hint))
    }

    fn probed_call(&mut self, call: &syn::ExprMethodCall, receiver: Out) -> Result<Out> {
        let syn::ExprMethodCall { method, dot_token, turbofish: written, .. } = call;
        let (at, name, twin, hint) = (method.span(), text(method), twin_of(method), receiver.hint);
        let (private, own) = (private(at), self.probes.slot(start(&call.receiver)));
        let (result, callee) = (self.probes.typed(at), self.probes.slot(at));

        let (mut trees, mut copies, mut stand_ins, mut slots) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for arg in &call.args {
            let (Out { tree, copy, .. }, stand_in) = if let Expr::Closure(closure) = bare(arg) {
                // A closure's signature is inferred only where it is the argument itself, so the twin gets another.
                self.closure(closure)?
            } else {
                let (out, slot) = (self.expr(arg)?, self.probes.slot(start(arg)));
                slots.push(slot.clone());
                (Out { copy: slot.catch(&out.copy), ..out }, slot.value())
            };
            trees.push(tree);
            copies.push(copy);
            stand_ins.push(stand_in);
        }
        let has_closure = slots.len() < call.args.len();
        let tied = if has_closure { quote!(#private::Free) } else { quote!(#result) };

        let is_value = hint.is_number() || hint == Hint::Iterator;
        let peeled = if is_value { own.to_token_stream() } else { own.peeled() };
        let behind = hidden("behind", at);
        let (peeling, peeled) = (quote!(let #behind = #peeled;), behind.into_token_stream());
        self.probes.declare(peeling.clone());
        let generics = turbofish(written.as_ref());
        let length = self.length_argument(&name, &generics);
        let generics = length.as_ref().map_or(generics, |length| vec![length]);
        let fallback = (!generics.is_empty()).then(|| self.own_fallback(&twin, &generics, false));
        if fallback.is_none() {
            self.probes.needs_fallback(&twin);
        }
        let probe = callee.probe;
        self.probes.report(quote!(method(#probe, #callee, #peeled.owner())));
        match name.as_str() {
            "into" => self.probes.overload("from", &result, Some(&own)),
            "clone" | "next" | "next_back" => self.probes.overload(&name, &peeled, None),
            _ => {}
        }

        let rival = Call { method, generics: &generics, own: &own, callee: &callee, peeled: &peeled, args: &stand_ins };
        let standard = (!has_closure && written.is_none()).then(|| self.standard_trait(&rival, &slots)).flatten();
        let earlier = (!is_value && !continues_chain(call)).then(|| self.earlier_method(&rival)).flatten();
        let other = (!is_value).then(|| self.device_trait(&rival));
        // rustc would offer the decoys as the cure for a misspelt name, so only a name that may have a rival gets them.
        let steps = (self.is_exposed && !needs_no_steps(call, hint) || unmarked::may_have_rival(&name))
            .then(|| self.earlier_steps(&rival, call.paren_token.span.join()));
        if unmarked::is_of_a_bound(&name, &self.parameters.bounds) {
            self.probes.report(quote!(in_bound(#probe)));
        }
        let needs_trait = methods::is_of_a_number(&name) && !listed("min max clamp", &name);
        let number = needs_trait.then(|| self.number_trait(&rival));

        let (place, rest) = (own.catch_place(&receiver.copy), rest_tuple(stand_ins.len() + 1, &stand_ins));
        let real = quote_spanned!(call.paren_token.span.join()=> #place #dot_token #method #written(#(#copies),*));
        let probes = quote_spanned! {beside(at)=> {
            #fallback
            #peeling
            #private::hold(#callee, #private::receiver(#peeled).#twin::<#(#generics),*>(#tied, #private::Free, #rest));
            #standard #earlier #other #steps #number
            #private::never(#result)
        }};
        let (hint, site) = (hint.after(&name), Site { name, callee: probe, result: result.probe });
        Ok(self.node(at, Kind::Method(site, receiver.tree.into(), trees), either(at, &real, &probes), hint))
    }

    /// The `K` of `first_chunk::<K>()` as a constant, which syntax alone would take for a type.
    fn length_argument(&self, method: &str, generics: &[&GenericArgument]) -> Option<GenericArgument> {
        let [GenericArgument::Type(syn::Type::Path(path))] = generics else { return None };
        let name = text(path.path.get_ident().filter(|_| listed(methods::CHUNKING, method))?);
        (name == name.to_uppercase() && !self.parameters.types.contains(&name)).then(|| syn::parse_quote!({ #path }))
    }

    /// A closure, and another of the same signature that does nothing.
    pub(super) fn closure(&mut self, closure: &syn::ExprClosure) -> Result<(Out, TokenStream)> {
        if let Some(token) = closure.asyncness {
            return Err(Error::new_spanned(token, "kernel code cannot be `async`"));
        }
        let (at, mark, capture, output) =
            (closure.or1_token.span, self.scopes.mark(), closure.capture, &closure.output);
        let (private, result) = (private(at), self.probes.typed(start(&closure.body)));
        self.scopes.enter_closure();
        let (mut params, mut names, mut typed, mut links, mut bindings) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (position, input) in closure.inputs.iter().enumerate() {
            let (mut pattern, slot) = (input.clone(), self.probes.typed(input.span()));
            let name = hidden(&format!("input{position}"), input.span());
            params.push((self.irrefutable(&mut pattern, Hint::Unknown)?, slot.probe));
            typed.push(if let Pat::Type(syn::PatType { ty, .. }) = input { quote!(#name: #ty) } else { quote!(#name) });
            links.push(quote!(#private::hold(#slot, #name);));
            bindings.push(quote!(let #pattern = #name;));
            names.push(name);
        }
        let Out { tree, copy, .. } = self.expr(&closure.body)?;
        self.scopes.close(mark);
        let (captures, body) = (self.scopes.leave_closure().into_iter().collect(), result.catch(&copy));
        let syntax = Closure { moves: capture.is_some(), captures, params, result: result.probe, body: tree };
        let copy =
            quote_spanned!(beside(at)=> #capture |#(#typed),*| #output { loop {} #(#links)* #(#bindings)* #body });
        let stand_in = quote_spanned!(beside(at)=> |#(#names),*| { loop {} #(#links)* #private::never(#result) });
        Ok((self.node(at, Kind::Closure(syntax.into()), copy, Hint::Unknown), stand_in))
    }
}
