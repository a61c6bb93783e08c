//! Typed expression trees. A statement is an expression of type unit.
//!
//! Every node is made by a constructor that checks its type, and that refuses a tree past the
//! limits. So whatever walks a tree may recurse, except along a chain of statements.

mod build;
mod print;
mod types;

pub use build::INTRINSICS;
pub use types::{ArrayType, BOOL, Case, Composite, F32, I32, I64, Member, Space, Type};

use nx_array_core::{Result, require};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Nodes in a kernel, counting a shared one each time that it is used.
pub const MAX_NODES: usize = 50_000;
/// Levels of nesting. Statements in sequence are one level. C compilers stop at 256 brackets.
pub const MAX_DEPTH: usize = 100;

/// A value that is equal only to its own clones, and ordered by when it was made.
pub struct Unique<T>(u64, Arc<T>);

impl<T> Unique<T> {
    pub fn new(value: T) -> Unique<T> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Unique(NEXT.fetch_add(1, Relaxed), Arc::new(value))
    }
}

impl<T> Clone for Unique<T> {
    fn clone(&self) -> Self {
        Unique(self.0, self.1.clone())
    }
}

impl<T> std::ops::Deref for Unique<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.1
    }
}

impl<T> PartialEq for Unique<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Unique<T> {}

impl<T> PartialOrd for Unique<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Unique<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub is_mutable: bool,
}

pub type Var = Unique<Variable>;

impl Var {
    pub fn named(name: &str, ty: Type) -> Var {
        Unique::new(Variable { name: name.into(), ty, is_mutable: false })
    }

    pub fn mutable(name: &str, ty: Type) -> Var {
        Unique::new(Variable { name: name.into(), ty, is_mutable: true })
    }
}

/// A helper. Its body may also use the arrays and immutable variables around its calls.
pub struct Function {
    pub name: String,
    pub parameters: Vec<Var>,
    pub body: Expr,
}

macro_rules! listed {
    ($($(#[$doc:meta])* $list:ident: $name:ident { $($variant:ident $text:literal),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),* }

        /// In the order of the OCaml side's type.
        pub const $list: &[$name] = &[$($name::$variant),*];

        impl $name {
            pub fn text(self) -> &'static str {
                match self { $($name::$variant => $text),* }
            }
        }
    )*};
}

listed! {
    /// Where a thread is, and how many there are.
    POSITIONS: Position {
        Global "global_id", Local "local_id", Group "group_id",
        GroupSize "group_size", GridSize "grid_size", Groups "group_count"
    }
    BINARIES: Binary {
        Add "+", Sub "-", Mul "*", Div "/", Rem "%", Min "min", Max "max",
        And "&", Or "|", Xor "^", Shl "<<", Shr ">>", UnsignedShr ">>>",
        Eq "==", Ne "!=", Lt "<", Le "<=", Gt ">", Ge ">="
    }
    ATOMICS: Atomic {
        Add "add", Sub "sub", Min "min", Max "max", And "and", Or "or", Xor "xor",
        Exchange "exchange", CompareAndSwap "compare_and_swap"
    }
}

/// What a node does. The comments give its arguments.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    /// An integer, a truth value, the bits of an `f64`, or unit.
    Literal(i64),
    Var(Var),
    Position(Position, usize),
    /// array
    Length,
    Neg,
    Not,
    Binary(Binary),
    Intrinsic(&'static str),
    Cast,
    /// array, index. A program numbers its accesses.
    Element(usize),
    Field(usize),
    /// The members of this case of a variant, or of a record.
    Make(usize),
    /// condition, then, else
    If,
    /// scrutinee, then an arm for each case, which binds these payloads
    Match(Vec<Vec<Var>>),
    Call(Unique<Function>),
    /// value, rest. An array's value is unit.
    Let(Var),
    /// statement, rest
    Then,
    /// place, value
    Assign,
    /// condition, body
    While,
    /// first, end, body
    For(Var),
    Return,
    Barrier,
    /// element, then the value, or the value seen and the new one
    Atomic(Atomic),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Vec<Expr>,
    pub size: usize,
    depth: usize,
    /// Whether running it may change what another expression gives.
    pub has_effects: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expr(Arc<Node>);

impl std::ops::Deref for Expr {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Node {
    /// Whether its last argument continues a chain of statements.
    pub fn is_link(&self) -> bool {
        matches!(self.op, Op::Let(_) | Op::Then)
    }

    pub fn as_literal(&self) -> Option<i64> {
        if let Op::Literal(value) = self.op { Some(value) } else { None }
    }

    pub fn as_var(&self) -> Option<&Var> {
        if let Op::Var(var) = &self.op { Some(var) } else { None }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let mut rest = self.is_link().then(|| self.args.pop()).flatten();
        while let Some(mut node) = rest.and_then(|Expr(shared)| Arc::into_inner(shared)) {
            rest = node.is_link().then(|| node.args.pop()).flatten();
            // What is left of it is no link, so its own drop does not go on.
            node.op = Op::Barrier;
        }
    }
}

impl Expr {
    /// A node whose types are known to fit.
    pub(crate) fn node(op: Op, ty: Type, args: Vec<Expr>) -> Result<Expr> {
        let size = 1 + args.iter().map(|arg| arg.size).sum::<usize>();
        let depth = match &op {
            Op::Let(_) | Op::Then => (1 + args[0].depth).max(args[1].depth),
            Op::Call(function) => {
                1 + args.iter().map(|arg| arg.depth).fold(function.body.depth, usize::max)
            }
            _ => 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0),
        };
        require!(
            size <= MAX_NODES,
            "the kernel has more than {MAX_NODES} nodes: name what it repeats, or use a loop"
        );
        require!(
            depth <= MAX_DEPTH,
            "the kernel nests more than {MAX_DEPTH} deep: name some of its parts"
        );
        let has_effects = matches!(
            op,
            Op::Call(_) | Op::Assign | Op::While | Op::Return | Op::Barrier | Op::Atomic(_)
        ) || args.iter().any(|arg| arg.has_effects);
        Ok(Expr(Arc::new(Node { op, ty, args, size, depth, has_effects })))
    }

    fn leaf(op: Op, ty: Type) -> Expr {
        Expr::node(op, ty, Vec::new()).expect("a leaf is within the limits")
    }

    /// The first node, parents before children, that `wanted` holds of. It skips helpers' bodies.
    pub fn find(&self, mut wanted: impl FnMut(&Expr) -> bool) -> Option<&Expr> {
        let mut unvisited = vec![self];
        while let Some(expr) = unvisited.pop() {
            if wanted(expr) {
                return Some(expr);
            }
            unvisited.extend(expr.args.iter().rev());
        }
        None
    }
}
