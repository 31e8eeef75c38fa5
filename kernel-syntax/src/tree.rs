//! The nodes of the tree.
#![allow(missing_docs)]

use serde::{Deserialize, Serialize};

/// Indexes what rustc found out about one place in a function: a type, a constant or a callee.
pub type Probe = u32;
/// Numbers a binding within its function, or a name that only rustc can resolve to one.
pub type Variable = u32;
/// Numbers a loop or labelled block within its function.
pub type Target = u32;

/// A line, a column, and the position of a file among the function's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct At(pub u32, pub u32, pub u32);

#[derive(Debug, Deserialize, Serialize)]
pub struct Function {
    pub name: String,
    /// Its own, then those of the macros that wrote parts of it.
    pub files: Vec<String>,
    pub at: At,
    pub receiver: Option<Receiver>,
    pub params: Vec<Param>,
    pub result: Probe,
    /// Whether faults name the caller's line.
    pub track_caller: bool,
    pub fast_math: bool,
    /// Whether `fast_math` leaves it alone.
    pub exact: bool,
    pub no_runtime_checks: bool,
    pub body: Expr,
}

/// How a method takes `self`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Receiver {
    Value,
    Shared,
    Mutable,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Param {
    pub name: String,
    pub pattern: Pattern,
    pub ty: Probe,
    pub passing: Passing,
}

/// How the host gives a kernel an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Passing {
    AtLaunch,
    Comptime,
    /// A function that makes a closure, then that function's arguments.
    Function,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Expr(pub At, pub Kind);

type Child = Box<Expr>;
type Children = Vec<Expr>;

#[derive(Debug, Deserialize, Serialize)]
pub enum Kind {
    Literal(Literal, LiteralType),
    Text(String),
    Variable(Variable),
    Constant(Probe),
    Function(Site),
    Negate(Child),
    Not(Child),
    Deref(Child),
    Borrow {
        mutable: bool,
        place: Child,
    },
    Binary(Operator, Child, Child),
    And(Child, Child),
    Or(Child, Child),
    /// The place, then the value.
    Assign(Child, Child),
    /// The probe says whether both types are written as primitives, which decides the order of evaluation. Without
    /// one, they are.
    Update(Operator, Child, Child, Option<Probe>),
    Cast(Child, Probe),
    Field(Child, String),
    /// With the place of its bracket.
    Index(Child, Child, At),
    Tuple(Children),
    /// The probe is the array's type, where the elements do not give it.
    Array(Children, Option<Probe>),
    Repeat(Child, Probe),
    Range {
        start: Option<Child>,
        end: Option<Child>,
        inclusive: bool,
    },
    /// A struct or an enum's variant.
    Construct {
        ty: Probe,
        name: String,
        fields: Vec<(String, Expr)>,
        rest: Option<Child>,
    },
    Call(Child, Children),
    Method(Site, Child, Children),
    /// A method of what is sure to be one of the standard library's iterators. An adapter's result has no probe.
    Iterate {
        name: String,
        result: Option<Probe>,
        iterator: Child,
        args: Children,
    },
    Closure(Box<Closure>),
    Block(Vec<Statement>, Option<Child>),
    Labelled(Target, Child),
    If(Child, Child, Option<Child>),
    /// Only in conditions.
    Let(Box<Pattern>, Child),
    Match(Child, Vec<Arm>),
    Loop {
        target: Target,
        unroll: bool,
        condition: Option<Child>,
        body: Child,
    },
    For {
        target: Target,
        unroll: bool,
        pattern: Box<Pattern>,
        source: Child,
        body: Child,
    },
    Break(Target, Option<Child>),
    Continue(Target),
    Return(Option<Child>),
    Try(Child),
    /// Fails the launch unless the condition holds.
    Assert(Child, Message),
    Panic(Message),
    Print {
        is_error: bool,
        message: Message,
    },
}

/// A format string and its arguments.
#[derive(Debug, Deserialize, Serialize)]
pub struct Message(pub Vec<Segment>, pub Children);

#[derive(Debug, Deserialize, Serialize)]
pub enum Segment {
    Text(String),
    /// An argument's position, and what follows the colon.
    Hole(usize, String),
    /// A side of `assert_eq!`, which the user did not ask to see, so that no type is refused for it.
    Operand(usize),
}

/// A place that names a function or method.
#[derive(Debug, Deserialize, Serialize)]
pub struct Site {
    pub name: String,
    pub callee: Probe,
    pub result: Probe,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Literal {
    Bool(bool),
    Int(u128),
    /// The bits as an `f32` and as an `f64`: rounding one to get the other could differ.
    Float(u32, u64),
}

#[derive(Debug, Deserialize, Serialize)]
pub enum LiteralType {
    Named(String),
    Inferred(Probe),
    /// The literal is the operand of a cast to this type, which it takes if it can.
    CastTo(Probe),
    /// The literal is an operand, and has the type of the other.
    OfOther,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Closure {
    pub moves: bool,
    pub captures: Vec<Variable>,
    pub params: Vec<(Pattern, Probe)>,
    pub result: Probe,
    pub body: Expr,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Statement {
    Let {
        pattern: Pattern,
        ty: Option<Probe>,
        value: Expr,
        otherwise: Option<Child>,
    },
    /// Variables without a value yet, and their types.
    Declare(At, Vec<(Variable, Probe)>),
    Expr(Expr),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Expr,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Pattern {
    Any,
    Bind {
        variable: Variable,
        mode: Mode,
        inner: Option<Box<Pattern>>,
    },
    Deref(Box<Pattern>),
    Or(Vec<Pattern>),
    Equal(Bound),
    Range {
        start: Option<Bound>,
        end: Option<Bound>,
        inclusive: bool,
    },
    /// A variant without fields, a unit struct, or else the constant.
    Path(String, Option<Probe>),
    /// A tuple, or with a name a tuple struct or variant. `after` follows a `..`.
    Tuple {
        name: String,
        before: Vec<Pattern>,
        after: Vec<Pattern>,
    },
    Struct(String, Vec<(String, Pattern)>),
    Slice {
        before: Vec<Pattern>,
        rest: Option<Box<Pattern>>,
        after: Vec<Pattern>,
    },
}

/// How a pattern binds a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Mode {
    Plain,
    Mut,
    Ref,
    RefMut,
}

/// A value in a pattern.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Bound {
    Literal { negative: bool, literal: Literal },
    Constant(Probe),
}

impl Operator {
    pub const ARITHMETIC: [Self; 10] = {
        use Operator::*;
        [Add, Sub, Mul, Div, Rem, BitAnd, BitOr, BitXor, Shl, Shr]
    };
    pub const COMPARISONS: [Self; 6] = [Self::Eq, Self::Ne, Self::Lt, Self::Le, Self::Gt, Self::Ge];

    pub fn method_and_trait(self) -> (String, String) {
        let name = format!("{self:?}");
        (name.to_lowercase(), name)
    }
}

impl Pattern {
    pub fn children(&self) -> Vec<&Pattern> {
        match self {
            Self::Bind { inner, .. } => inner.as_deref().into_iter().collect(),
            Self::Deref(inner) => vec![inner],
            Self::Or(alternatives) => alternatives.iter().collect(),
            Self::Tuple { before, after, .. } => before.iter().chain(after).collect(),
            Self::Struct(_, fields) => fields.iter().map(|(_, field)| field).collect(),
            Self::Slice { before, rest, after } => before.iter().chain(rest.as_deref()).chain(after).collect(),
            Self::Any | Self::Equal(_) | Self::Range { .. } | Self::Path(..) => Vec::new(),
        }
    }

    fn any(&self, test: &impl Fn(&Pattern) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    pub fn borrows_mutably(&self) -> bool {
        self.any(&|pattern| matches!(pattern, Self::Bind { mode: Mode::RefMut, .. }))
    }

    pub fn binds(&self) -> bool {
        self.any(&|pattern| matches!(pattern, Self::Bind { .. }))
    }
}
