//! Typed expression trees. A statement is an expression of type unit.
//!
//! Every node is made by a constructor that checks its type, and that refuses a tree past the
//! limits. So whatever walks a tree may recurse, except along a chain of statements.

mod build;
mod expr;
pub(crate) mod limits;
mod print;
mod types;
mod unique;

pub use expr::{
    ATOMICS, Atomic, BINARIES, Binary, Expr, Function, Node, Op, POSITIONS, Position, Var, Variable,
};
pub use limits::MAX_DEPTH;
pub use types::{ArrayType, BOOL, Case, Composite, I32, I64, Member, Space, Type};
pub use unique::Unique;
