//! The standard macros that kernels have. A macro cannot expand others, so each is spelled out here.

use super::{Hint, Out, Translator, message::Message, no_heap};
use crate::names::{beside, hidden, text};
use biplane_syntax::{Kind, listed};
use proc_macro2::Span;
use quote::{quote, quote_spanned};
use syn::{
    Error, Expr, Ident, Macro, Pat, Result, Token, parse::ParseStream, parse_quote_spanned, punctuated::Punctuated,
};

/// The macros whose meaning is taken from their names. `biplane::__private::macros` has them.
const SPELLED_OUT: &str = "assert assert_eq assert_ne debug_assert debug_assert_eq debug_assert_ne matches panic todo \
                           unimplemented unreachable";

impl Translator {
    pub(super) fn macro_call(&mut self, call: &Macro) -> Result<Out> {
        let (first, last) = (&call.path.segments[0].ident, &call.path.segments[call.path.segments.len() - 1].ident);
        let out = self.spelled_out(call)?;
        if !listed(SPELLED_OUT, &text(last)) || listed("std core", &text(first)) {
            return Ok(out);
        }
        if call.path.get_ident().is_none() {
            return Err(Error::new_spanned(&call.path, format!("kernels have only the standard library's `{last}!`")));
        }
        // rustc finds the name ambiguous if another macro has it.
        let (private, copy) = (crate::names::private(last.span()), &out.copy);
        let copy = quote_spanned!(beside(last.span())=> ({ { use #private::macros::*; use #last as _; } #copy }));
        Ok(Out { copy, ..out })
    }

    fn spelled_out(&mut self, call: &Macro) -> Result<Out> {
        let last = &call.path.segments[call.path.segments.len() - 1].ident;
        let (at, name) = (last.span(), text(last));
        let args = || {
            Ok::<_, Error>(
                call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?.into_iter().collect::<Vec<_>>(),
            )
        };
        match name.as_str() {
            "matches" => self.matches(call, at),
            "panic" | "unreachable" | "unimplemented" | "todo" => {
                let (alone, lead) = match name.as_str() {
                    "panic" => ("explicit panic", ""),
                    "unreachable" => {
                        ("internal error: entered unreachable code", "internal error: entered unreachable code: ")
                    }
                    "todo" => ("not yet implemented", "not yet implemented: "),
                    _ => ("not implemented", "not implemented: "),
                };
                let args = args()?;
                let message = Message::default().text(if args.is_empty() { alone } else { lead }).format(&args)?;
                let (tree, copies) = self.message(message)?;
                Ok(self.node(at, Kind::Panic(tree), quote_spanned!(beside(at)=> ({ #copies loop {} })), Hint::Unknown))
            }
            "assert" if let Some((condition, own)) = args()?.split_first() => {
                let spelt = format!("assertion failed: {}", call.tokens.to_string().trim_end_matches([',', ' ']));
                self.assert(
                    at,
                    condition,
                    Message::default().text(if own.is_empty() { &spelt } else { "" }).format(own)?,
                )
            }
            "print" | "println" | "eprint" | "eprintln" => {
                let message = Message::default().format(&args()?)?.text(if name.ends_with("ln") { "\n" } else { "" });
                self.print(at, name.starts_with('e'), message)
            }
            "dbg" => self.dbg(call, at, &args()?),
            "assert_eq" | "assert_ne" if let [left, right, own @ ..] = &args()?[..] => {
                self.assert_compare(at, name == "assert_eq", [left, right], own)
            }
            // Kernels are release builds. The arguments still take part in inference.
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                let (name, tokens) = (Ident::new(&name["debug_".len()..], at), &call.tokens);
                self.expr(&parse_quote_spanned!(at=> (if false { #name!(#tokens); })))
            }
            _ if listed("cfg line column", &name) => Ok(self.constant(at, call)),
            _ if listed("vec format", &name) => Err(no_heap(at, &format!("{name}!"))),
            _ => {
                let message = format!(
                    "kernels cannot use `{name}!`, because an attribute cannot see what a macro expands to. They have \
                     `assert!`, `panic!`, `println!`, `matches!` and their kin; for your own, write a `#[device]` function"
                );
                Err(Error::new(at, message))
            }
        }
    }

    fn assert(&mut self, at: Span, condition: &Expr, message: Message) -> Result<Out> {
        let (Out { tree, copy, .. }, (message, copies)) = (self.expr(condition)?, self.message(message)?);
        let copy = quote_spanned!(beside(at)=> (if (#copy) { #copies }));
        Ok(self.node(at, Kind::Assert(tree.into(), message), copy, Hint::Unknown))
    }

    /// Binds both sides, then comes back here with their names.
    fn assert_compare(&mut self, at: Span, equal: bool, [a, b]: [&Expr; 2], own: &[Expr]) -> Result<Out> {
        let (left, right, op) = (hidden("left", at), hidden("right", at), if equal { quote!(==) } else { quote!(!=) });
        if !matches!(a, Expr::Path(path) if path.path.is_ident(&left)) {
            let name = Ident::new(if equal { "assert_eq" } else { "assert_ne" }, at);
            return self.expr(&parse_quote_spanned! {at=> ({
                let (#left, #right) = (&(#a), &(#b));
                #name!(#left, #right, #(#own),*);
            })});
        }
        let start = format!("assertion `left {op} right` failed{}", if own.is_empty() { "" } else { ": " });
        let message = Message::default().text(&start).format(own)?;
        let message = message.text("\n  left: ").operand(a.clone()).text("\n right: ").operand(b.clone());
        self.assert(at, &parse_quote_spanned!(at=> *#a #op *#b), message)
    }

    fn print(&mut self, at: Span, is_error: bool, message: Message) -> Result<Out> {
        let (message, copies) = self.message(message)?;
        let copy = quote_spanned!(beside(at)=> ({ #copies }));
        Ok(self.node(at, Kind::Print { is_error, message }, copy, Hint::Unknown))
    }

    fn dbg(&mut self, call: &Macro, at: Span, args: &[Expr]) -> Result<Out> {
        let super::Position { file, line, column } = super::Position::of(call.path.segments[0].ident.span());
        let (place, value) = (format!("[{file}:{line}:{column}]"), hidden("value", at));
        match args {
            [] => self.print(at, true, Message::default().text(&place).text("\n")),
            [only] => {
                let source = call.delimiter.span().join().source_text().unwrap_or(format!("({})", call.tokens));
                let spelt = source.get(1..source.len() - 1).unwrap_or_default().trim().trim_end_matches(',');
                let format = format!("{place} {spelt} = ").replace('{', "{{").replace('}', "}}") + "{:#?}";
                self.expr(
                    &parse_quote_spanned!(at=> (match (#only) { #value => { eprintln!(#format, #value); #value } })),
                )
            }
            [_, second, ..] => Err(Error::new_spanned(second, "in kernels, `dbg!` takes one value. Make them a tuple")),
        }
    }

    fn matches(&mut self, call: &Macro, at: Span) -> Result<Out> {
        let (value, pattern, guard) = call.parse_body_with(|input: ParseStream<'_>| {
            let (value, _) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?;
            input.parse::<Option<Token![,]>>().map(|_| (value, pattern, guard.map(|guard| quote!(if #guard))))
        })?;
        let out = self.expr(&parse_quote_spanned!(at=> (match (#value) { #pattern #guard => true, _ => false })))?;
        Ok(Out { hint: Hint::Primitive, ..out })
    }
}
