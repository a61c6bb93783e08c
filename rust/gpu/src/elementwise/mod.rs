//! Elementwise kernels: copies, casts, operations and users' maps.

mod plan;
mod program;
mod run;
