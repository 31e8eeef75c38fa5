//! A function's twin. It has the function's generics and takes its argument types, so that a call which never runs
//! infers them. The type of its result is a closure that describes that instance of the function.

use crate::{
    body::{self, Source},
    names::{bare, beside, borrows, finder_of, generic_names, hidden, mentions_name, private, quiet, takes_of, text},
    options, plain,
};
use biplane_syntax::Receiver;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, FnArg, ItemFn, ReturnType, Signature, Type, TypeParamBound, Visibility, parse_quote, visit_mut::VisitMut,
};

/// Where a function is declared.
#[derive(Clone, Copy)]
pub enum Within<'a> {
    Module,
    Impl,
    /// With the trait's name and generic parameters.
    Trait(&'a Ident, &'a [&'a Ident]),
    TraitImpl,
}

pub fn conditions(attributes: &[Attribute]) -> Vec<&Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).collect()
}

pub fn result_type(signature: &Signature) -> Type {
    match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    }
}

pub fn receiver(signature: &Signature) -> Option<Receiver> {
    signature.receiver().map(|receiver| match &*receiver.ty {
        Type::Reference(reference) if reference.mutability.is_some() => Receiver::Mutable,
        Type::Reference(_) => Receiver::Shared,
        _ => Receiver::Value,
    })
}

pub fn is_opaque(ty: &Type) -> bool {
    mentions_name(ty, "impl")
}

/// Whether a type can be written as a generic argument.
pub fn is_nameable(ty: &Type) -> bool {
    !is_opaque(ty) && !matches!(bare(ty), Type::Never(_))
}

/// The arguments after the first, as one tuple. `biplane_front::probe::Callable` has the same forms.
pub fn rest_tuple(count: usize, rest: &[impl quote::ToTokens]) -> TokenStream {
    match (count, rest) {
        (0, _) => quote!(((),)),
        (_, []) => quote!(()),
        _ => quote!((#(#rest,)* ())),
    }
}

/// A twin has more parameters than its function, so it cannot keep a list of those that a result captures.
struct CaptureAll;

impl VisitMut for CaptureAll {
    fn visit_type_impl_trait_mut(&mut self, node: &mut syn::TypeImplTrait) {
        let bounds = std::mem::take(&mut node.bounds).into_iter();
        node.bounds = bounds.filter(|bound| !matches!(bound, TypeParamBound::PreciseCapture(_))).collect();
    }
}

/// The twin `name` of a function. `describe` is the code that describes it, and `owner` is `Self` as its trait.
pub fn function(
    name: &Ident,
    (attributes, signature): (&[Attribute], &Signature),
    (within, owner): (Within<'_>, &TokenStream),
    visibility: &Visibility,
    describe: &TokenStream,
) -> TokenStream {
    let (at, on_demand) = (signature.ident.span(), crate::names::on_demand());
    let (private, quiet, mut result) = (private(at), quiet(), result_type(signature));
    let typed = |input: &FnArg| if let FnArg::Typed(param) = input { Some((*param.ty).clone()) } else { None };
    let types: Vec<Type> = signature.inputs.iter().filter_map(typed).collect();

    let (first, rest, result_param) = match signature.receiver() {
        Some(receiver) => {
            let link = if matches!(*receiver.ty, Type::Reference(_)) { quote!(Refers) } else { quote!(Is) };
            // A method's result may have been coerced, so it is used only for generics that nothing else gives.
            let outer = if let Within::Trait(_, names) = within { names } else { &[] };
            let only_in_result = |name: &&Ident| {
                mentions_name(&result, &name.to_string()) && !mentions_name(quote!(#(#types)*), &name.to_string())
            };
            let needed = generic_names(&signature.generics).iter().chain(outer).any(only_in_result)
                && is_nameable(&result)
                && !borrows(&result)
                && !matches!(within, Within::TraitImpl);
            (quote!(impl #private::#link<Self>), &types[..], needed.then(|| quote!(impl #private::Is<#result>)))
        }
        None => {
            let first = types.first().map_or(quote!(()), |first| quote!(#first));
            let result = is_nameable(&result).then(|| quote!(#private::Slot<#result>));
            (quote!(#private::Slot<#first>), types.get(1..).unwrap_or_default(), result)
        }
    };
    let result_param = result_param.unwrap_or(quote!(impl ::core::marker::Sized));
    let rest_type = rest_tuple(signature.inputs.len(), rest);
    let receiver = (!matches!(within, Within::Module)).then(|| quote!(&self,));

    // The closure can name no `impl Trait` type, so it captures a slot for each.
    let (first_name, rest_name, result_name) = (hidden("param0", at), hidden("rest", at), hidden("result", at));
    let slots = rest.iter().zip(0..).filter(|(ty, _)| is_opaque(ty)).map(|(_, position)| {
        let (name, position) = (hidden(&format!("param{}", position + 1), at), syn::Index::from(position));
        quote!(let #name = #private::slot_of(&#rest_name.#position);)
    });
    CaptureAll.visit_type_mut(&mut result);
    let opaque = if is_opaque(&result) { quote!(#result) } else { quote!(()) };

    // The body needs an opaque result's bounds, to infer a closure's parameters from them.
    let bound = is_opaque(&result).then(|| quote!(if false { return #private::linked(#result_name); }));

    let mut generics = signature.generics.clone();
    if let Within::Trait(..) = within {
        // This keeps the trait usable with `dyn` on the host.
        generics.make_where_clause().predicates.push(parse_quote!(Self: ::core::marker::Sized));
    }
    let (params, bounds, description) = (&generics.params, &generics.where_clause, hidden("description", at));
    let mode = self::receiver(signature).map(|mode| mode as u8);
    let (takes, describer) = (mode.iter(), quote!(::core::ops::Fn(&mut #private::Description) + ::core::marker::Copy));
    let output = quote!(#private::Twin<#opaque, impl #describer #(, #takes)*>);

    // rustc checks functions with opaque results first, and the original's errors must come before the copy's. So the
    // copy is in a plain function, unless the original has an opaque result too.
    let (apart, names) = (format_ident!("{name}__body"), generic_names(&signature.generics));
    let offset = usize::from(signature.receiver().is_some());
    let inputs: Vec<_> = (0..types.len()).map(|position| hidden(&format!("param{}", position + offset), at)).collect();
    let passed = inputs
        .iter()
        .zip(&types)
        .map(|(name, ty)| if is_opaque(ty) { quote!(#name) } else { quote!(#private::slot()) });
    let (describe, moved) = if is_opaque(&result) {
        (describe.clone(), None)
    } else {
        (quote!(#owner::#apart::<#(#names),*>(#description, #(#passed),*)), Some(describe))
    };
    let apart = (moved.is_some() || matches!(within, Within::Trait(..))).then(|| {
        quote! {
            #quiet
            #on_demand
            fn #apart<#params>(#description: &mut #private::Description, #(#inputs: #private::Slot<#types>),*) #bounds {
                #moved
            }
        }
    });
    let conditions = conditions(attributes);
    let conditions = quote!(#(#conditions)*);
    let apart = apart.map(|apart| quote!(#conditions #apart));
    let of_trait = if let Within::Trait(own, _) = within {
        let (finder, takes) = (finder_of(own, &signature.ident), takes_of(&signature.ident));
        let this = hidden("self", at);
        let mode = mode.into_iter();
        Some(quote! {
            #conditions
            #quiet
            fn #finder<#params>(#this: &Self, #result_name: #result_param, #first_name: #first, #rest_name: #rest_type)
                -> #private::Slot<#private::OfTrait<impl #describer>>
            #bounds
            {
                #private::of_trait(#owner::#name::<#(#names),*>(#this, #result_name, #first_name, #rest_name))
            }
            #(#conditions #quiet fn #takes(&self) -> #private::Takes<#mode> where Self: ::core::marker::Sized { #private::Takes })*
        })
    } else {
        None
    };
    quote! {
        #of_trait
        #apart
        #conditions
        #quiet
        #on_demand
        #visibility fn #name<#params>(#receiver _: #result_param, #first_name: #first, #rest_name: #rest_type) -> #output
        #bounds
        {
            let #result_name = #private::slot();
            #bound
            #(#slots)*
            #private::twin(#result_name, move |#description: &mut #private::Description| { #describe })
        }
    }
}

/// `#[device] fn`. Its twin is a function of an empty enum with the same name, so that `use` brings both.
pub fn free_function(mut function: ItemFn, options: &options::Device) -> TokenStream {
    let (name, visibility, quiet) = (function.sig.ident.clone(), function.vis.clone(), quiet());
    let mut source = Source::new(&function.attrs, &function.sig, &function.block, options);
    source.own_name = Some(text(&name));
    let (description, describe) = (hidden("description", name.span()), body::describe(&source));
    let describe = quote!(#description.path::<Self>(); #describe);
    let twin = self::function(
        &Ident::new("twin", beside(name.span())),
        (&[], &function.sig),
        (Within::Module, &quote!(Self)),
        &visibility,
        &describe,
    );
    plain::function(&mut function.sig, &mut function.block);
    let twin_type = quote_spanned!(beside(name.span())=> enum #name {});
    quote! {
        #function
        #quiet #visibility #twin_type
        #quiet impl #name { #twin }
    }
}
