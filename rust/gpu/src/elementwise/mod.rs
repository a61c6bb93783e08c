//! Elementwise kernels: copies, casts, operations and users' maps.

mod bundle;
mod generator;
mod plan;
mod program;
mod run;
mod tiles;
