//! Probes beside a method call that show whether it is the built-in method of that name. `biplane_front::rival` has
//! their other half.

use super::{Translator, probes::Slot};
use crate::{
    decoy,
    names::{beside, method_id, private, takes_of, text},
};
use biplane_syntax::{listed, methods};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::GenericArgument;

/// A method call in the copy.
pub struct Call<'a> {
    pub method: &'a Ident,
    pub generics: &'a [&'a GenericArgument],
    /// The slots of the receiver as it is written, and of the twin.
    pub own: &'a Slot,
    pub callee: &'a Slot,
    /// The slot of the receiver behind its references.
    pub peeled: &'a TokenStream,
    /// Something of each argument's type.
    pub args: &'a [TokenStream],
}

impl Translator {
    /// Makes the call again, with a decoy at the last step that rustc tries before the built-in method's.
    pub(super) fn earlier_method(&mut self, call: &Call<'_>) -> Option<TokenStream> {
        let Call { method, generics, own, callee, args, .. } = *call;
        let (at, decoy) = (beside(method.span()), decoy::name(&text(method), generics, args.len())?);
        let (private, skip) = (private(at), decoy::skip(&decoy));
        let (found, probe) = (self.probes.slot(at), callee.probe);
        self.probes.report(quote!(decoy(#probe, #found)));
        // Nothing here would infer a length.
        let length = (generics.is_empty() && listed(methods::CHUNKING, &text(method))).then(|| quote!(1));
        Some(quote_spanned! {at=> {
            use #private::decoys::#decoy as _;
            #private::hold(
                #found,
                (*#private::gate(#callee, #own, #private::decoys::#skip).receiver())
                    .#method::<#(#generics),* #length>(#(#args),*),
            );
        }})
    }

    /// Reports the receiver, and asks how a `#[device]` trait's method of that name would take it.
    pub(super) fn device_trait(&mut self, &Call { method, own, callee, peeled, .. }: &Call<'_>) -> TokenStream {
        let (at, probe, takes) = (beside(method.span()), callee.probe, takes_of(method));
        let (private, found) = (private(at), self.probes.slot(at));
        self.probes.takes.insert(takes.to_string());
        self.probes.report(quote!(receiver(#probe, #own, #found, #peeled.is_known())));
        quote_spanned!(at=> #private::hold(#found, #private::receiver(#peeled).#takes());)
    }

    /// Makes the call again at each step that rustc tries before the method's.
    pub(super) fn earlier_steps(&mut self, call: &Call<'_>, parens: Span) -> TokenStream {
        let Call { method, own, callee, peeled, args, .. } = *call;
        let (at, probe) = (beside(method.span()), callee.probe);
        let (private, found, receivers) = (private(at), self.probes.slot(at), Ident::new("__receivers", own.at));
        let name = text(method);
        let (standard, forwarded) = (methods::standard_receiver(&name, args.len()), listed(methods::FORWARDED, &name));
        let standard = standard.map_or(u8::MAX, |takes| takes as u8);
        let decoys = self.probes.decoys.add(method, args.len());
        // With the user's spans, rustc's advice on two methods at one step is about the user's call.
        let [first, second, third, fourth] = [0, 1, 2, 3].map(|index| {
            let position = syn::Index { index, span: own.at };
            let receiver = quote_spanned!(own.at=> #receivers.#position);
            quote_spanned!(parens=> #receiver.#method(#(#args),*))
        });
        self.probes.report(quote!(steps(#probe, #found)));
        quote_spanned! {at=>
            let #receivers = #private::steps::<#standard, #forwarded, _, _, _, _>(#callee, #own, #peeled, #decoys::Skip).receivers();
            #private::hold(#found, (
                { use #decoys::AnotherOfThatName as _; (#first, #second) },
                { use #decoys::AnotherOfTheSameName as _; (#third, #fourth) },
            ));
        }
    }

    /// Asks whether the one of Biplane's traits for numbers that could have the method applies here.
    pub(super) fn number_trait(&mut self, &Call { method, callee, peeled, .. }: &Call<'_>) -> TokenStream {
        let (at, probe) = (beside(method.span()), callee.probe);
        let marker = if listed(methods::OF_NUMBER_TRAIT, &text(method)) { "biplane_number" } else { "biplane_kind" };
        let (private, marker, found) = (private(at), Ident::new(marker, at), self.probes.slot(at));
        self.probes.report(quote!(number_trait(#probe, #found)));
        quote_spanned!(at=> #private::hold(#found, #private::receiver(#peeled).#marker());)
    }

    /// Reports whether the standard trait with a method of this name applies, and gives what finds that out.
    pub(super) fn standard_trait(&mut self, call: &Call<'_>, args: &[Slot]) -> Option<TokenStream> {
        let Call { method, own, callee, peeled, .. } = *call;
        let (at, name, probe) = (beside(method.span()), text(method), callee.probe);
        let (private, method) = (private(at), Ident::new_raw(&name, at));
        let nothing = quote!(#private::slot::<()>());
        let (required, other, operands) = match (name.as_str(), args) {
            ("clone", []) => ("clone", nothing, None),
            ("min" | "max" | "cmp", [_]) | ("clamp", [_, _]) => ("cmp", nothing, None),
            ("eq" | "ne", [other]) => ("eq", other.peeled(), None),
            ("lt" | "le" | "gt" | "ge" | "partial_cmp", [other]) => ("partial_cmp", other.peeled(), None),
            (name @ ("neg" | "not"), []) => (name, nothing, Some(quote!())),
            (name, [other]) if listed(methods::OPERATORS, name.trim_end_matches("_assign")) => {
                (name, other.to_token_stream(), Some(quote!(())))
            }
            _ => return None,
        };
        let id = method_id(required);
        let [written, behind] = [&own.to_token_stream(), peeled]
            .map(|ty| quote!(#private::operands::<#id, _, _>(#ty, #other).implemented()));
        self.probes.report(quote!(standard(#probe, #written || #behind)));
        let operands = operands?;
        let result = self.probes.slot(at);
        self.probes.report(quote!(imported(#probe, #result, #peeled.shape())));
        Some(quote_spanned!(at=> #private::hold(#result, #private::Witness.#method(#operands));))
    }
}
