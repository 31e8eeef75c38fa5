//! The slots that carry types out of the copy, and the statements that then report them.

use crate::{
    decoy::Decoys,
    names::{beside, hidden, method_id, private},
};
use biplane_syntax::Probe;
use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use std::collections::{BTreeMap, BTreeSet};

/// Type checking is quadratic in the slots that are open at once, so they are opened in groups of about this many.
pub const GROUP: usize = 24;

/// A variable of the copy whose type says something, and the number that the syntax knows that by.
#[derive(Clone)]
pub struct Slot {
    name: Ident,
    pub at: Span,
    pub probe: Probe,
}

impl ToTokens for Slot {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.name.to_tokens(tokens);
    }
}

/// Parentheses that rustc takes for the user's token. An error round them then reads as the original's does, and is
/// shown once.
pub fn standing_for(at: Span, inner: TokenStream) -> TokenStream {
    let mut group = Group::new(Delimiter::Parenthesis, inner);
    group.set_span(at);
    group.into_token_stream()
}

/// An expression that is inferred as it would be alone, and that `other` must have the type of.
pub fn either(at: Span, expr: &TokenStream, other: &TokenStream) -> TokenStream {
    let expr = arm_body(at, expr.to_token_stream());
    standing_for(at, quote_spanned!(beside(at)=> match () { _ if true => #expr, _ => #other }))
}

/// An arm ends with a block that it starts with, so `if a { b } else { c } as T` needs brackets there.
fn arm_body(at: Span, expr: TokenStream) -> TokenStream {
    let tokens: Vec<_> = expr.clone().into_iter().collect();
    let goes_on = tokens.windows(2).any(|pair| {
        matches!(&pair[0], TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
            && !matches!(&pair[1], TokenTree::Ident(word) if word == "else")
    });
    if goes_on { quote_spanned!(beside(at)=> (#expr)) } else { expr }
}

impl Slot {
    /// The expression with its type, after any coercion, tied to this slot.
    pub fn catch(&self, expr: &TokenStream) -> TokenStream {
        either(self.at, expr, &self.value())
    }

    /// The same for a place, which stays one.
    pub fn catch_place(&self, expr: &TokenStream) -> TokenStream {
        let private = private(self.at);
        standing_for(self.at, quote_spanned!(beside(self.at)=> *#private::link(#self, &(#expr))))
    }

    /// An expression of the slot's type.
    pub fn value(&self) -> TokenStream {
        let private = private(self.at);
        quote_spanned!(beside(self.at)=> #private::never(#self))
    }

    /// The slot of the type behind any references.
    pub fn peeled(&self) -> TokenStream {
        let private = private(self.at);
        quote!(#private::peel(#self).peeled())
    }
}

/// How many slots, reports and groups are in no group yet.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub slots: usize,
    reports: usize,
    pub groups: usize,
}

#[derive(Default)]
pub struct Probes {
    count: Probe,
    /// Slots that are in no group yet, and what reports them.
    pending: Vec<Ident>,
    reports: Vec<TokenStream>,
    /// Groups that are in no larger one yet, with the blocks that report them.
    groups: Vec<(Ident, TokenStream)>,
    group_count: usize,
    /// Statements for the copy that must come before the current one.
    pub prologue: Vec<TokenStream>,
    /// Reports that need no slot.
    apart: Vec<TokenStream>,
    /// The constants among those, by their paths.
    constants: BTreeMap<String, Probe>,
    /// The twins that methods would have, which need a fallback.
    fallbacks: BTreeSet<String>,
    /// The same for what says how a trait's method takes `self`, and for what finds a twin by a trait's path.
    pub takes: BTreeSet<String>,
    pub finders: BTreeSet<String>,
    /// The twins that those may find.
    pub found: BTreeSet<String>,
    pub decoys: Decoys,
}

/// The code around the copy.
pub struct Finished {
    pub before: TokenStream,
    /// Opens the slots that the copy's own blocks did not.
    pub slots: TokenStream,
    pub after: TokenStream,
}

fn description() -> Ident {
    hidden("description", Span::call_site())
}

impl Probes {
    /// A slot that reports nothing by itself.
    pub fn slot(&mut self, at: Span) -> Slot {
        let (name, probe) = (hidden(&format!("slot{}", self.count), at), self.number());
        self.pending.push(name.clone());
        Slot { name, at, probe }
    }

    pub fn number(&mut self) -> Probe {
        self.count += 1;
        self.count - 1
    }

    /// Calls a method of the description, once the whole copy has been inferred.
    pub fn report(&mut self, call: TokenStream) {
        let description = description();
        self.reports.push(quote!(#description.#call;));
    }

    /// Adds a `let` for the reports that follow.
    pub fn declare(&mut self, statement: TokenStream) {
        self.reports.push(statement);
    }

    /// A slot that reports its type.
    pub fn typed(&mut self, at: Span) -> Slot {
        let (slot, description) = (self.slot(at), description());
        let probe = slot.probe;
        self.reports.push(quote!(#slot.report_type(#description, #probe);));
        slot
    }

    /// A slot that reports a number's type.
    pub fn primitive(&mut self, at: Span) -> Slot {
        let slot = self.slot(at);
        let probe = slot.probe;
        self.report(quote!(primitive(#probe, #slot)));
        slot
    }

    /// A constant's probe, and what stands for it in the copy.
    pub fn constant(&mut self, at: Span, expr: &impl ToTokens) -> (Probe, TokenStream) {
        let (evaluate, ty, private) = (self.slot(at), self.slot(at), private(at));
        let probe = evaluate.probe;
        self.report(quote!(constant(#probe, #evaluate, #ty.shape(), #private::peel(#ty).innermost())));
        (probe, quote_spanned!(beside(at)=> #private::constant(#evaluate, #ty, || const { #expr })))
    }

    /// The probe of a constant that means the same outside the body, with nothing to infer.
    pub fn outer_constant(&mut self, path: &syn::ExprPath) -> Probe {
        let key = path.to_token_stream().to_string();
        if let Some(&probe) = self.constants.get(&key) {
            return probe;
        }
        let (at, probe, description) = (Span::call_site(), self.number(), description());
        let (private, evaluate, ty) = (private(at), hidden("evaluate", at), hidden("type", at));
        self.apart.push(quote! {{
            let (#evaluate, #ty) = #private::constant_slots(|| const { #path });
            #description.constant(#probe, #evaluate, #ty.shape(), #private::peel(#ty).innermost());
        }});
        self.constants.insert(key, probe);
        probe
    }

    /// Reports that two slots are the operands of a standard trait's method, and its `#[device]` implementation if any.
    pub fn overload(&mut self, method: &str, own: &impl ToTokens, other: Option<&dyn ToTokens>) {
        let (private, id, description) = (private(Span::call_site()), method_id(method), description());
        let other = other.map_or(quote!(#private::slot::<()>()), |other| quote!(#other));
        self.reports.push(quote!(#private::operands::<#id, _, _>(#own, #other).report_overload(#description);));
    }

    /// Reports the implementations of `Index` and `IndexMut` for two slots.
    pub fn indexing(&mut self, own: &Slot, index: &Slot) {
        let (peeled, name) = (own.peeled(), hidden("indexed", Span::call_site()));
        self.declare(quote!(let #name = #peeled;));
        ["index", "index_mut", "any_index"].into_iter().for_each(|method| self.overload(method, &name, Some(index)));
    }

    pub fn needs_fallback(&mut self, twin: &Ident) {
        self.fallbacks.insert(twin.to_string());
    }

    pub fn mark(&self) -> Mark {
        Mark { slots: self.pending.len(), reports: self.reports.len(), groups: self.groups.len() }
    }

    /// Makes a group of the slots since a mark, and gives the statement that opens it.
    pub fn group(&mut self, mark: Mark) -> TokenStream {
        let (slots, reports) = (self.pending.split_off(mark.slots), self.reports.split_off(mark.reports));
        self.enclose(&slots, &reports)
    }

    /// The same for the groups since a mark, each of which is an open slot until its turn.
    pub fn group_of_groups(&mut self, mark: Mark) -> TokenStream {
        let (names, reports): (Vec<_>, Vec<_>) = self.groups.split_off(mark.groups).into_iter().unzip();
        self.enclose(&names, &reports)
    }

    fn enclose(&mut self, slots: &[Ident], reports: &[TokenStream]) -> TokenStream {
        let (at, description) = (Span::call_site(), description());
        let (private, name) = (private(at), hidden(&format!("group{}", self.group_count), at));
        let open = quote!(let (#(#slots,)*) = #private::open(#name););
        // Borrow checking is quadratic in the borrows of one variable.
        self.groups.push((name, quote!({ let #description = &mut *#description; #open #(#reports)* })));
        self.group_count += 1;
        open
    }

    pub fn finish(&mut self, at: Span) -> Finished {
        let (private, slots) = (private(at), self.group(Mark::default()));
        let ((names, groups), apart): ((Vec<_>, Vec<_>), _) = (self.groups.drain(..).unzip(), &self.apart);
        let [fallbacks, takes, finders, found] = [&self.fallbacks, &self.takes, &self.finders, &self.found]
            .map(|names| names.iter().map(|name| Ident::new(name, Span::call_site())).collect::<Vec<_>>());
        let params = quote!(_: impl Sized, _: impl Sized, _: impl Sized);
        // A twin takes `&self`, so on a reference it is found before this.
        let fallback = (fallbacks.len() + takes.len() > 0).then(|| {
            quote! {
                trait __Methods {
                    #(fn #fallbacks(&mut self, #params) -> #private::NoTwin { loop {} })*
                    #(fn #takes(&mut self) -> #private::Takes<255> { loop {} })*
                }
                impl<T: ?Sized> __Methods for &T {}
            }
        });
        let types = (!finders.is_empty()).then(|| {
            quote! {
                trait __Types {
                    #(fn #finders(_: &Self, #params) -> #private::Slot<Self> { loop {} })*
                }
                impl<T: ?Sized> __Types for T {}
                struct __Found;
                impl __Found {
                    #(fn #found(&self, #params) -> #private::NoTwin { loop {} })*
                }
            }
        });
        let decoys = self.decoys.modules();
        Finished {
            before: quote!(#decoys #fallback #types #(let #names = #private::slot();)*),
            slots,
            after: quote!(#(#groups)* #(#apart)*),
        }
    }
}
