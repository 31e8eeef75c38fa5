//! Calls of functions. Beside each call, the copy calls the callee's twin with the same types.

use super::{
    Hint, Out, Translator,
    expr::{bare, start},
    probes::{Slot, either, standing_for},
};
use crate::{
    names::{beside, finder_of, hidden, is_capitalised, is_primitive_name, private, text, twin_of},
    twin::rest_tuple,
};
use biplane_syntax::{Kind, Site, listed};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{AngleBracketedGenericArguments, Error, Expr, GenericArgument, PathArguments, Result};

/// Free functions of the standard library that kernels have.
const STD_FUNCTIONS: &str = "swap replace take drop identity min max min_by max_by min_by_key max_by_key zip from_fn \
                             once repeat repeat_with successors spin_loop";
/// Biplane's modules, whose functions all have twins.
const OWN_MODULES: &str = "asm block cluster grid math plane";
/// Traits and types whose functions have no twins.
const STD_OWNERS: &str = "Option Result Default From Into TryFrom TryInto Clone PartialEq PartialOrd Ord Iterator \
                          IntoIterator Add Sub Mul Div Rem Neg Not BitAnd BitOr BitXor Shl Shr Number Int Float";
/// The standard traits' functions, which any type may have.
const STD_METHODS: &str = "from into try_from default clone eq ne lt le gt ge cmp partial_cmp min max clamp add sub mul \
                           div rem neg not next";

pub fn turbofish(list: Option<&AngleBracketedGenericArguments>) -> Vec<&GenericArgument> {
    list.iter()
        .flat_map(|list| &list.args)
        .filter(|argument| !matches!(argument, GenericArgument::Lifetime(_)))
        .collect()
}

type Arguments = syn::punctuated::Punctuated<Expr, syn::Token![,]>;

fn is_closure(arg: &Expr) -> bool {
    match bare(arg) {
        Expr::Reference(reference) => is_closure(&reference.expr),
        Expr::Block(block) => matches!(block.block.stmts.last(), Some(syn::Stmt::Expr(tail, None)) if is_closure(tail)),
        other => matches!(other, Expr::Closure(_)),
    }
}

impl Translator {
    /// Parameters for a fallback that takes these generic arguments.
    fn fallback_generics(&self, arguments: &[&GenericArgument]) -> TokenStream {
        let params = arguments.iter().enumerate().map(|(position, argument)| {
            let name = Ident::new(&format!("G{position}"), Span::call_site());
            let written = quote!(#argument).to_string();
            let capitals = written.len() > 3 && written.chars().all(|c| c.is_uppercase() || c == '_');
            let constant = matches!(argument, GenericArgument::Const(_))
                || capitals
                || self.parameters.constants.contains(&written);
            if constant { quote!(const #name: usize) } else { quote!(#name: ?Sized) }
        });
        quote!(<#(#params),*>)
    }

    /// A fallback for one call, which comes after twins and before the function's own fallbacks.
    pub(super) fn own_fallback(&self, twin: &Ident, arguments: &[&GenericArgument], strict: bool) -> TokenStream {
        let (generics, private) = (self.fallback_generics(arguments), private(twin.span()));
        let bound = strict.then(|| quote!(where T: #private::HasBuiltins));
        quote! {
            trait __Function<T: ?Sized> {
                fn #twin #generics(&self, _: impl Sized, _: impl Sized, _: impl Sized) -> #private::NoTwin #bound { loop {} }
            }
            impl<T: ?Sized> __Function<T> for &T {}
        }
    }

    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Result<Out> {
        let (at, parens) = (start(&call.func), call.paren_token.span.join());
        let mut hint = Hint::Unknown;
        let callee = match bare(&call.func) {
            Expr::Path(path) if let Some(variable) = self.variable(path) => variable,
            Expr::Path(path)
                if let Some(last) = path.path.segments.last().filter(|last| is_capitalised(&last.ident)) =>
            {
                let (trees, copies) = self.exprs(&call.args)?;
                let fields = (0..).map(|position: usize| position.to_string()).zip(trees).collect();
                let named = !listed("Some Ok Err", &text(&last.ident));
                let mut copy = quote_spanned!(parens=> #path(#(#copies),*));
                if named && path.qself.is_none() {
                    // This is an error if the name is a function's after all.
                    let (made, private, at) = (hidden("made", at), private(at), beside(at));
                    let matched = quote_spanned!(at=> match #private::never(#private::slot()) { #made @ #path(..) => #made, _ => loop {} });
                    copy = either(start(&call.func), &copy, &matched);
                }
                return Ok(self.construct(&last.ident, fields, None, &copy, named));
            }
            Expr::Path(path) => {
                if call.args.is_empty()
                    && path.path.segments.last().is_some_and(|last| listed("size_of align_of", &text(&last.ident)))
                {
                    return Ok(Out { hint: Hint::Primitive, ..self.constant(at, call) });
                }
                let names: Vec<_> = path.path.segments.iter().map(|segment| text(&segment.ident)).collect();
                if matches!(&names[..], [module, name] if listed("grid block plane", module) && name != "shared")
                    && call.args.is_empty()
                {
                    hint = Hint::Primitive;
                }
                self.function_item(path, Some(&call.args))?
            }
            _ => self.expr(&call.func)?,
        };
        let (Out { tree, copy, .. }, (args, copies)) = (callee, self.exprs(&call.args)?);
        Ok(self.node(at, Kind::Call(tree.into(), args), quote_spanned!(parens=> #copy(#(#copies),*)), hint))
    }

    /// A path that names a function. It has `args` where it is called.
    pub(super) fn function_item(&mut self, path: &syn::ExprPath, args: Option<&Arguments>) -> Result<Out> {
        let (arity, takes_closure) = (args.map(Arguments::len), args.is_some_and(|args| args.iter().any(is_closure)));
        let last = &path.path.segments[path.path.segments.len() - 1];
        let (at, name) = (last.ident.span(), text(&last.ident));
        if path.path.segments.len() == 1 && self.own_name.as_ref() == Some(&name) {
            return Err(Error::new(
                at,
                format!("`{name}` calls itself, and kernels cannot recurse. Write it as a loop"),
            ));
        }
        let (private, function, rest) = (private(at), hidden("function", at), hidden("rest", at));
        let (item, first, result, callee) =
            (self.probes.slot(at), self.probes.slot(at), self.probes.typed(at), self.probes.slot(at));
        let signature = match arity {
            Some(arity) => {
                let others: Vec<_> = (1..arity).map(|position| hidden(&format!("argument{position}"), at)).collect();
                let values: Vec<_> = others.iter().map(|other| quote!(#private::never(#other))).collect();
                let (tuple, own) = (rest_tuple(arity, &values), quote!(#private::never(#first),));
                let (own, none) =
                    if arity == 0 { (None, Some(quote!(#private::hold(#first, ());))) } else { (Some(own), None) };
                quote_spanned! {beside(at)=>
                    #(let #others = #private::slot();)*
                    #none
                    #private::hold(#result, #function(#own #(#values),*));
                    let #rest = #tuple;
                }
            }
            None => quote_spanned! {beside(at)=>
                let #rest = #private::slot();
                #private::signature(#function, #first, #rest, #result);
                let #rest = #private::never(#rest);
            },
        };
        let args = match arity {
            Some(_) => quote!(#result, #first, #rest),
            None => quote_spanned!(beside(at)=> #function.biplane_then(#result), #first, #rest),
        };
        // In a fused closure a lone name may be the host's variable, and importing that would hide the error about it.
        let lone = arity.is_none() && path.path.get_ident().is_some() && !listed(STD_FUNCTIONS, &name);
        let lone = lone && self.sees_host && self.scopes.in_closure();
        let twin =
            if lone { quote_spanned!(beside(at)=> #path::twin(#args)) } else { self.twin_call(path, &result, &args) };
        match name.as_str() {
            "from" | "into" => self.probes.overload("from", &result, Some(&first)),
            "default" => self.probes.overload("default", &result, None),
            _ => {}
        }
        let (probe, result) = (callee.probe, result.probe);
        self.probes.report(quote!(function(#probe, #callee, #item)));
        let probes = quote_spanned!(beside(at)=> #signature #private::hold(#callee, #twin););
        let copy = if takes_closure {
            // A closure's parameters are inferred from the bounds on the function's own generics.
            quote_spanned! {beside(at)=>
                *match #private::exactly(#item, &mut #path) { #function => {
                    { let #function = *#function; #probes }
                    #function
                } }
            }
        } else {
            quote_spanned!(beside(at)=> match #path { #function => { #private::hold(#item, #function); #probes #function } })
        };
        let copy = standing_for(path.path.segments[0].ident.span(), copy);
        Ok(self.node(at, Kind::Function(Site { name, callee: probe, result }), copy, Hint::Unknown))
    }

    /// Calls the twin of the function at a path, or what stands for a twin that is missing.
    fn twin_call(&mut self, path: &syn::ExprPath, result: &Slot, args: &TokenStream) -> TokenStream {
        let mut owner = path.clone();
        let Some(last) = owner.path.segments.pop().map(|pair| pair.into_value()) else { return TokenStream::new() };
        let (at, name, twin) = (beside(last.ident.span()), text(&last.ident), twin_of(&last.ident));
        let arguments =
            turbofish(if let PathArguments::AngleBracketed(list) = &last.arguments { Some(list) } else { None });
        // The standard library's arguments can be of any kind, and say nothing that the function's own type does not.
        let arguments = if path.path.segments.iter().any(|own| listed("std core array mem iter cmp", &text(&own.ident)))
            && listed(STD_FUNCTIONS, &name)
        {
            Vec::new()
        } else {
            arguments
        };
        let (private, generics) = (private(at), quote!(::<#(#arguments),*>));
        let owner_name = owner.path.segments.last().map(|segment| &segment.ident);
        let with = |name: Ident| {
            let mut path = owner.clone();
            path.path.segments.push(name.into());
            path
        };
        if owner_name.is_some_and(|owner| listed(STD_OWNERS, &text(owner))) || name == "try_from" {
            return quote!(#private::MaybeBuiltin::twin(#args));
        }
        if path.qself.as_ref().is_some_and(|own| own.position > 0) {
            let twin = with(twin);
            return quote_spanned!(at=> #twin #generics(#private::receiver(#private::slot()), #args));
        }
        if path.qself.is_some()
            || owner_name.is_some_and(|owner| is_capitalised(owner) || is_primitive_name(&text(owner)))
        {
            let fallback = self.own_fallback(&twin, &arguments, path.qself.is_none() && !listed(STD_METHODS, &name));
            let may_be_trait = |owner: &&Ident| {
                is_capitalised(owner) && *owner != "Self" && !self.parameters.types.contains(&text(owner))
            };
            if let Some(owner) = owner_name.filter(may_be_trait).filter(|_| path.qself.is_none())
                && !listed("from default", &name)
                && arguments.is_empty()
            {
                let (finder, ty) = (finder_of(owner, &last.ident), hidden("owner", at));
                self.probes.finders.insert(finder.to_string());
                self.probes.found.insert(twin.to_string());
                let find = with(finder);
                return quote_spanned! {at=> {
                    #fallback
                    let #ty = #find(#private::receiver(#private::slot()), #args);
                    #ty.twin_or(#private::receiver(#ty.type_or(#private::slot::<__Found>())).#twin(#args))
                }};
            }
            let find = with(Ident::new("biplane_type", at));
            let ty = if listed("from default", &name) { result.to_token_stream() } else { quote!(#find()) };
            return quote_spanned!(at=> { #fallback #private::receiver(#ty).#twin #generics(#args) });
        }
        if owner_name.is_some_and(|owner| listed(OWN_MODULES, &text(owner))) {
            let own = with(last.ident.clone());
            return quote_spanned!(at=> #own::twin #generics(#args));
        }
        // The inner `use` shadows the outer only if the function has a type of the same name.
        let (own, alias, standard) = (with(last.ident.clone()), Ident::new("__Twin", at), listed(STD_FUNCTIONS, &name));
        let fallback = if arguments.is_empty() {
            let fallback = if standard { quote!(MaybeBuiltin) } else { quote!(NotDevice) };
            quote!(use #private::#fallback as #alias;)
        } else {
            let (params, bound) = (
                self.fallback_generics(&arguments),
                if standard { quote!(Sized) } else { quote!(#private::DeviceFunction) },
            );
            quote! {
                enum #alias {}
                impl #alias {
                    fn twin #params(_: impl #bound, _: impl Sized, _: impl Sized) -> #private::NoTwin { loop {} }
                }
            }
        };
        // With a macro of that name to import, a misspelt function gets only rustc's error at the call.
        let stand_in = own.path.get_ident().map(|name| quote_spanned!(at=> use ::core::line as #name;));
        quote_spanned!(at=> { #fallback #stand_in { use #own as #alias; #alias::twin #generics(#args) } })
    }
}
