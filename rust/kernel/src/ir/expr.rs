//! The nodes of a tree.

use super::limits::{SPARE_DEPTH, SPARE_NODES, require_depth, require_size};
use super::types::{I32, Type};
use super::unique::Unique;
use nx_array_core::Result;
use nx_array_ops::Reduction;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub is_mutable: bool,
    /// Whether it stands for the extent that has its name, in whatever kernel uses it.
    pub is_extent: bool,
}

pub type Var = Unique<Variable>;

impl Var {
    pub fn named(name: &str, ty: Type) -> Var {
        Unique::new(Variable { name: name.into(), ty, is_mutable: false, is_extent: false })
    }

    pub fn mutable(name: &str, ty: Type) -> Var {
        Unique::new(Variable { name: name.into(), ty, is_mutable: true, is_extent: false })
    }

    pub fn extent(name: &str) -> Var {
        Unique::new(Variable { name: name.into(), ty: I32, is_mutable: false, is_extent: true })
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
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),* }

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
        GroupSize "group_size", GridSize "grid_size", GroupCount "group_count"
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
    /// Between a float and the signed integer that has its bits, or between two dtypes of 4 bits.
    Bitcast,
    /// array, then its index or each of its coordinates. A program numbers its accesses.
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
    /// array, index. A hint to the host, which touches nothing.
    Prefetch,
    /// term. Only in a map, which is cut into stages that have none.
    Reduce(Reduction),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Vec<Expr>,
    pub size: usize,
    pub(crate) depth: usize,
    /// Whether running it may change what another expression gives.
    pub has_effects: bool,
    /// Whether it reaches a barrier, maybe inside a helper.
    pub has_barrier: bool,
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

    /// The variable of a `Let`.
    pub fn bound(&self) -> Option<&Var> {
        if let Op::Let(var) = &self.op { Some(var) } else { None }
    }

    pub fn as_literal(&self) -> Option<i64> {
        if let Op::Literal(value) = self.op { Some(value) } else { None }
    }

    pub fn as_var(&self) -> Option<&Var> {
        if let Op::Var(var) = &self.op { Some(var) } else { None }
    }
}

/// A chain of statements may be too long to drop by recursion.
impl Drop for Node {
    fn drop(&mut self) {
        let mut rest = self.is_link().then(|| self.args.pop()).flatten();
        while let Some(mut node) = rest.and_then(|Expr(shared)| Arc::into_inner(shared)) {
            rest = node.is_link().then(|| node.args.pop()).flatten();
            // `node` has lost its tail. Any op that is not a link keeps its own drop from popping
            // again.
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
        require_size(size, SPARE_NODES)?;
        require_depth(depth, SPARE_DEPTH)?;
        let has_effects = matches!(
            op,
            Op::Call(_) | Op::Assign | Op::While | Op::Return | Op::Barrier | Op::Atomic(_)
        ) || args.iter().any(|arg| arg.has_effects);
        let has_barrier = op == Op::Barrier
            || matches!(&op, Op::Call(function) if function.body.has_barrier)
            || args.iter().any(|arg| arg.has_barrier);
        Ok(Expr(Arc::new(Node { op, ty, args, size, depth, has_effects, has_barrier })))
    }

    pub(super) fn leaf(op: Op, ty: Type) -> Expr {
        Expr::node(op, ty, Vec::new()).expect("a leaf is within the limits")
    }

    /// Tells it from an equal expression elsewhere in a program.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The variable or the element that a place is in: `a[i]` for `a[i].x.y`.
    pub(crate) fn root_of_place(&self) -> &Expr {
        let mut root = self;
        while let Op::Field(_) = root.op {
            root = &root.args[0];
        }
        root
    }

    /// The chain of statements that it starts with, and the expression that those lead to.
    pub fn chain(&self) -> (Vec<&Expr>, &Expr) {
        let (mut links, mut last) = (Vec::new(), self);
        while last.is_link() {
            links.push(last);
            last = &last.args[1];
        }
        (links, last)
    }

    /// The variables that an expression uses and does not bind, through its helpers too.
    pub fn free_variables(&self) -> BTreeSet<Var> {
        let (mut used, mut bound, mut helpers) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut unvisited = vec![self];
        while let Some(expr) = unvisited.pop() {
            match &expr.op {
                Op::Var(var) => _ = used.insert(var),
                Op::Let(var) | Op::For(var) => _ = bound.insert(var),
                Op::Match(binders) => bound.extend(binders.iter().flatten()),
                Op::Call(function) if helpers.insert(function) => {
                    bound.extend(&function.parameters);
                    unvisited.push(&function.body);
                }
                _ => {}
            }
            unvisited.extend(&expr.args);
        }
        used.difference(&bound).map(|&var| var.clone()).collect()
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
