//! A lowered body: a tree of blocks whose leaves are waits and code without waits.

use proc_macro2::{Ident, Span, TokenStream};
use syn::{Lifetime, Pat};

/// An index into [`Body::variables`].
pub type VariableId = usize;
/// An index into [`Body::probes`].
pub type ProbeId = usize;
/// Identifies a statement, and the point just before it.
pub type PointId = usize;

pub struct Body {
    pub root: Block,
    pub variables: Vec<Variable>,
    pub probes: Vec<Probe>,
    /// Pairs of names that are spelled alike and were taken for different locals.
    pub lookalikes: Vec<(Ident, Ident)>,
}

/// A local that is in scope at some wait: the user's, or one that names an unnamed value.
pub struct Variable {
    pub name: Ident,
    /// What a frame's layout and error messages call it.
    pub description: String,
    pub mutable: bool,
    /// Whether a later local hides its name while it is in scope.
    pub shadowed: bool,
    /// Whether some code names a part of it, and so may move that part.
    pub used_in_part: bool,
}

#[derive(Default)]
pub struct Block {
    /// Items that mean the same when each segment has its own copy.
    pub items: TokenStream,
    /// The variables that a pattern binds on entry.
    pub bound: Vec<VariableId>,
    pub stmts: Vec<Stmt>,
}

pub struct Stmt {
    pub point: PointId,
    pub kind: Kind,
    /// What runs first: all of plain code, the head of a branch, the operand of a wait.
    pub effect: Effect,
    pub declares: Vec<VariableId>,
    /// Whether several segments may each have a copy, instead of joining before it.
    pub repeatable: bool,
}

pub enum Kind {
    Plain(TokenStream),
    Scope(Label, Block),
    Loop {
        exit: Label,
        next: Label,
        body: Block,
    },
    Branch(Head, Vec<Arm>),
    /// The next statement takes the answer from [`answer`].
    Wait(Wait),
    /// Runs nothing, and checks a type.
    Deferred(Deferred),
}

/// An operand that Rust may dereference before a wait, and the frame only after it.
pub struct Deferred {
    pub place: TokenStream,
    pub span: Span,
    /// Whether it is passed by value, and so is dereferenced only if it is a reference.
    pub is_value: bool,
    /// Whether a later operand could write through it, were it a `&mut`.
    pub may_be_written: bool,
}

pub enum Head {
    /// A condition, with two arms.
    If(TokenStream),
    /// A scrutinee, which is a place.
    Match(TokenStream),
    /// `let pattern = value`, with an empty arm for success and then the `else`.
    LetElse(TokenStream),
}

pub struct Arm {
    /// A match arm's pattern and guard.
    pub pattern: TokenStream,
    pub effect: Effect,
    pub body: Block,
}

pub struct Wait {
    pub operand: TokenStream,
    pub is_await: bool,
    pub span: Span,
}

/// Something that `break` can leave.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(pub usize);

impl Label {
    pub fn lifetime(self) -> Lifetime {
        Lifetime::new(&format!("'__exit{}", self.0), Span::mixed_site())
    }
}

/// What code does to variables and to control flow.
#[derive(Clone)]
pub enum Effect {
    Use(VariableId, Use),
    Assign(VariableId),
    /// An assignment begins, whose right side may never end.
    Mention(VariableId),
    /// `let variable;`
    Declare(VariableId),
    Sequence(Vec<Effect>),
    OneOf(Vec<Effect>),
    Scope(Label, Box<Effect>),
    Repeat(Box<Effect>),
    Break(Label),
    /// A return or a panic.
    Stop,
    Point(PointId),
}

impl Effect {
    pub const NONE: Self = Self::Sequence(Vec::new());

    pub fn optional(self) -> Self {
        Self::OneOf(vec![self, Self::NONE])
    }

    pub fn looped(self, exit: Label, next: Label) -> Self {
        let turn = Self::Scope(next, Box::new(self));
        Self::Scope(exit, Box::new(Self::Repeat(Box::new(turn))))
    }

    /// Declares variables and gives them their values.
    pub fn bind(variables: &[VariableId]) -> Self {
        let bind = |&variable| [Self::Declare(variable), Self::Assign(variable)];
        Self::Sequence(variables.iter().flat_map(bind).collect())
    }
}

/// What a use leaves of a variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// Nothing to drop: it was moved, or it is `Copy` or a `&mut`.
    Moved,
    /// All of it, as far as is known.
    Borrowed,
    /// Only rustc can tell.
    Probed(ProbeId),
}

/// A use that leaves nothing to drop if the types are right.
pub enum Probe {
    /// A method call, which consumes its receiver if it takes `self`.
    Method { name: Ident, arguments: Vec<Argument> },
    /// A match that binds every part. That leaves nothing, unless a struct or an
    /// enum that it takes apart implements `Drop`. Each pattern here binds one of those.
    Pattern(Vec<(Pat, Ident)>),
}

/// What a probe can pass again, so that a generic method's types are inferred.
#[derive(Clone)]
pub enum Argument {
    Literal(TokenStream),
    /// A variable, after nothing, `&` or `&mut`.
    Variable(TokenStream, VariableId),
    Other,
}

/// The variable that holds a wait's result when the segment after it begins.
pub fn answer() -> Ident {
    Ident::new("answer", Span::mixed_site())
}
