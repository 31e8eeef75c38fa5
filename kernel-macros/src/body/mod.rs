//! Translates a body twice over: to its syntax as data, and to a copy in which probes catch rustc's inferences.
//!
//! The copy is unreachable, so the borrow checker ignores it, and every error that it has the original has first.

mod call;
mod control;
mod expr;
mod hint;
mod macros;
mod message;
mod method;
mod operator;
mod pattern;
mod probes;
mod rival;
mod scope;

use crate::{
    names::{self, hidden, private, text},
    options,
    twin::{is_opaque, receiver, result_type},
    unmarked,
};
use biplane_syntax::{self as syntax, At, Kind, Param, Passing, listed};
use hint::{Hint, Parameters};
use probes::Probes;
use proc_macro2::{Literal, Span, TokenStream};
use quote::quote;
use scope::Scopes;
use syn::{
    Attribute, Block, Error, Expr, FnArg, Pat, Result, Signature, Type, parse_quote, spanned::Spanned, visit::Visit,
};

/// A function to describe.
pub struct Source<'a> {
    signature: &'a Signature,
    block: &'a Block,
    lower: Option<&'a Expr>,
    /// A free function's name, to refuse recursion with.
    pub own_name: Option<String>,
    /// Whether it is written among the host's variables.
    pub sees_host: bool,
    /// Types that kernels may copy without knowing their fields.
    pub plain: Vec<Type>,
    /// For each of a kernel's parameters.
    pub passing: Vec<Passing>,
    parameters: Parameters,
    pub fast_math: bool,
    pub exact: bool,
    pub no_runtime_checks: bool,
    pub track_caller: bool,
}

impl<'a> Source<'a> {
    pub fn new(
        attributes: &[Attribute],
        signature: &'a Signature,
        block: &'a Block,
        options: &'a options::Device,
    ) -> Self {
        // A fault in the library is the fault of the line that called it.
        let track_caller =
            attributes.iter().any(|attribute| attribute.path().is_ident("track_caller")) || names::in_library();
        let (lower, plain) = (options.lower.as_ref(), options.plain.iter().cloned().collect());
        let mut parameters = Parameters::default();
        parameters.add(&signature.generics);
        signature.inputs.iter().for_each(|input| parameters.visit_fn_arg(input));
        Self {
            parameters,
            signature,
            block,
            lower,
            own_name: None,
            sees_host: false,
            plain,
            passing: Vec::new(),
            fast_math: false,
            exact: options.exact,
            no_runtime_checks: false,
            track_caller,
        }
    }

    /// The same, inside an `impl` or trait with these generics.
    pub fn within(mut self, outer: &syn::Generics) -> Self {
        self.parameters.add(outer);
        self
    }

    /// The same, where `Self` is only known to have this trait.
    pub fn in_trait(mut self, name: &syn::Ident) -> Self {
        self.parameters.bounds.push(text(name));
        self
    }
}

/// Where a token starts.
pub struct Position {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub fn of(span: Span) -> Self {
        let span = span.unwrap();
        Self { file: span.file(), line: span.line() as u32, column: span.column() as u32 }
    }
}

/// A translated expression.
struct Out {
    tree: syntax::Expr,
    copy: TokenStream,
    hint: Hint,
}

struct Translator {
    /// The function's own, then any others.
    files: Vec<String>,
    own_name: Option<String>,
    sees_host: bool,
    /// Whether a trait may be in scope whose methods are not known.
    is_exposed: bool,
    parameters: Parameters,
    scopes: Scopes,
    probes: Probes,
}

/// The body of the closure that describes a function to the variable `__description`.
pub fn describe(source: &Source<'_>) -> TokenStream {
    let mut translator = Translator {
        files: vec![Position::of(source.block.brace_token.span.open()).file],
        own_name: source.own_name.clone(),
        sees_host: source.sees_host,
        is_exposed: unmarked::is_exposed(source.block.brace_token.span.open()),
        parameters: source.parameters.clone(),
        scopes: Scopes::default(),
        probes: Probes::default(),
    };
    translator.function(source).unwrap_or_else(Error::into_compile_error)
}

/// Finds what cannot be on a device by its type's spelling alone.
struct Forbidden(Result<()>);

impl Forbidden {
    fn closure_as(&mut self, value: &Expr, ty: &Type) {
        if let (Expr::Closure(_), Type::BareFn(_)) = (expr::bare(value), names::bare(ty)) {
            self.0 = Err(Error::new_spanned(ty, "kernels have no function pointers. Use the closure as it is"));
        }
    }
}

impl Visit<'_> for Forbidden {
    fn visit_type_trait_object(&mut self, node: &syn::TypeTraitObject) {
        self.0 = Err(Error::new_spanned(node, "kernels have no `dyn`. Use a generic parameter, or an enum"));
    }

    fn visit_type_ptr(&mut self, node: &syn::TypePtr) {
        self.0 = Err(Error::new_spanned(node, "kernels have no raw pointers. Use a reference or a slice"));
    }

    fn visit_local(&mut self, node: &syn::Local) {
        if let (Pat::Type(typed), Some(init)) = (&node.pat, &node.init) {
            self.closure_as(&init.expr, &typed.ty);
        }
        syn::visit::visit_local(self, node);
    }

    fn visit_expr_cast(&mut self, node: &syn::ExprCast) {
        self.closure_as(&node.expr, &node.ty);
        syn::visit::visit_expr_cast(self, node);
    }

    fn visit_path(&mut self, node: &syn::Path) {
        let heap = |segment: &&syn::PathSegment| {
            listed("Vec Box String Rc Arc HashMap HashSet BTreeMap VecDeque", &text(&segment.ident))
        };
        let standard = node.segments.len() <= 2 || listed("std alloc", &text(&node.segments[0].ident));
        match node.segments.iter().take(if node.segments.len() <= 2 { 1 } else { 3 }).find(heap).filter(|_| standard) {
            Some(segment) if self.0.is_ok() => self.0 = Err(no_heap(segment.ident.span(), &text(&segment.ident))),
            _ => syn::visit::visit_path(self, node),
        }
    }

    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_expr_const(&mut self, _: &syn::ExprConst) {}
}

fn no_heap(at: Span, name: &str) -> Error {
    Error::new(
        at,
        format!("kernels have no heap, so they cannot use `{name}`. Use an array, shared memory or a buffer"),
    )
}

impl Translator {
    fn at(&mut self, span: Span) -> At {
        let Position { file, line, column } = Position::of(span);
        let position = self.files.iter().position(|own| *own == file).unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        });
        At(line, column, position as u32)
    }

    fn node(&mut self, span: Span, kind: Kind, copy: TokenStream, hint: Hint) -> Out {
        Out { tree: syntax::Expr(self.at(span), kind), copy, hint }
    }

    fn function(&mut self, source: &Source<'_>) -> Result<TokenStream> {
        let (signature, at) = (source.signature, source.signature.ident.span());
        if let Some(token) = signature.asyncness {
            return Err(Error::new_spanned(token, "kernel code cannot be `async`"));
        }
        let empty = parse_quote!({ loop {} });
        let block = if source.lower.is_some() { &empty } else { source.block };
        let mut forbidden = Forbidden(Ok(()));
        forbidden.visit_signature(signature);
        forbidden.visit_block(block);
        forbidden.0?;

        let (private, description, result_type) = (private(at), hidden("description", at), result_type(signature));
        let (params, bindings): (Vec<_>, Vec<_>) = signature
            .inputs
            .iter()
            .enumerate()
            .map(|(position, input)| self.param(position, input, source.passing.get(position)))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .unzip();
        let result = self.probes.typed(at);
        let (result_probe, captured) = (result.probe, hidden("result", at));
        let link = is_opaque(&result_type).then(|| quote!(#private::tie(#result, #captured);));
        let annotation = (!is_opaque(&result_type)).then(|| quote!(-> #result_type));
        let Out { tree, copy, .. } = self.block(block)?;
        let probes::Finished { before, slots, after } = self.probes.finish(at);

        let function = syntax::Function {
            name: text(&signature.ident),
            at: self.at(at),
            files: std::mem::take(&mut self.files),
            receiver: receiver(signature),
            params,
            result: result_probe,
            track_caller: source.track_caller,
            fast_math: source.fast_math,
            exact: source.exact,
            no_runtime_checks: source.no_runtime_checks,
            body: tree,
        };
        let encoded = Literal::byte_string(&function.encode().map_err(|error| Error::new(at, error))?);
        let (lower, plain, module) = (source.lower.iter(), &source.plain, names::module());
        let (names, variables): (Vec<_>, Vec<_>) = self.scopes.unresolved.drain(..).unzip();
        let exposed = self.is_exposed.then(|| quote!(#description.exposed();));
        Ok(quote! {
            use #private::probing::*;
            #exposed
            #description.syntax(#encoded, #module);
            #(#description.resolves(#names, #variables);)*
            #(#description.intrinsic(#lower);)*
            #(#description.plain::<#plain>();)*
            #before
            if false {
                loop {}
                #slots
                #link
                #private::returns(#result, || #annotation {
                    loop {}
                    #(#bindings)*
                    // It never runs, and a missing `unsafe` is an error in the original.
                    unsafe #copy
                });
            }
            #after
        })
    }

    /// A parameter, and the statement that binds it in the copy.
    fn param(&mut self, position: usize, input: &FnArg, passing: Option<&Passing>) -> Result<(Param, TokenStream)> {
        let (mut pattern, ty): (Pat, &Type) = match input {
            FnArg::Typed(param) => ((*param.pat).clone(), &param.ty),
            FnArg::Receiver(receiver) => {
                let (name, mutability) =
                    (receiver.self_token, receiver.mutability.filter(|_| receiver.reference.is_none()));
                let ident = syn::Ident::new("self", name.span);
                let binding = syn::PatIdent { attrs: Vec::new(), by_ref: None, mutability, ident, subpat: None };
                (Pat::Ident(binding), &receiver.ty)
            }
        };
        if let FnArg::Typed(param) = input {
            crate::data::unconditional(&param.attrs)?;
            if let (Some(attribute), None) = (param.attrs.iter().find(|own| own.path().is_ident("comptime")), passing) {
                let message = "`#[comptime]` goes on a kernel's parameters. Calls are inlined, so a constant stays one";
                return Err(Error::new_spanned(attribute, message));
            }
        }
        let name =
            if let Pat::Ident(binding) = &pattern { text(&binding.ident) } else { format!("argument {position}") };
        let (at, slot) = (ty.span(), self.probes.typed(ty.span()));
        let (tree, private, probe) = (self.irrefutable(&mut pattern, self.hint_of(ty))?, private(at), slot.probe);
        let binding = if is_opaque(ty) {
            let captured = hidden(&format!("param{position}"), at);
            quote!(#private::tie(#slot, #captured); let #pattern = #private::never(#slot);)
        } else {
            quote!(let #pattern: #ty = #private::never(#slot);)
        };
        let passing = passing.copied().unwrap_or(Passing::AtLaunch);
        Ok((Param { name, pattern: tree, ty: probe, passing }, binding))
    }
}

/// An optional expression's halves.
fn split(out: Option<Out>) -> (Option<Box<syntax::Expr>>, Option<TokenStream>) {
    out.map(|out| (out.tree.into(), out.copy)).unzip()
}
