//! Matrix products.

mod operands;
mod plain;
