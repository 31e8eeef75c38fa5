//! Takes the needless brackets out of a program.

use syn::{Expr, visit_mut::VisitMut};

/// The comments that stand for the model's statements, and what carries each through the parser.
const COMMENTS: [(&str, &str); 2] = [("/*scope*/", "scope!();"), ("/*round*/", "round!();")];

struct Unbracket;

impl VisitMut for Unbracket {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        syn::visit_mut::visit_expr_mut(self, expr);
        if let Expr::Paren(bracketed) = expr {
            *expr = std::mem::replace(&mut bracketed.expr, Expr::PLACEHOLDER);
        }
    }
}

/// All brackets go, and the printer puts back those that precedence needs.
pub fn only_needed(program: &str) -> syn::Result<String> {
    let text = COMMENTS.iter().fold(program.to_owned(), |text, (comment, call)| text.replace(comment, call));
    let mut file = syn::parse_file(&text)?;
    Unbracket.visit_file_mut(&mut file);
    Ok(COMMENTS.iter().fold(prettyplease::unparse(&file), |text, (comment, call)| text.replace(call, comment)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_brackets_that_precedence_needs_stay() {
        let program = "fn f() { /*round*/ g(((if a { b } else { c }) as u8), ((a * b) + (a - b)), (-a).abs()); }";
        let expected = "fn f() {\n    /*round*/\n    g(if a { b } else { c } as u8, a * b + (a - b), (-a).abs());\n}\n";
        assert_eq!(only_needed(program).unwrap(), expected);
    }
}
