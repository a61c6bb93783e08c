//! A GPU's schedule for every reduction.
//!
//! In a *pass*, a group's threads are a *squad* for each of several outputs. Each member folds a
//! few elements, and the squad's states are joined by a tree in shared memory. So a pass leaves one
//! state for each *segment* of the reduced elements, in an order that timing cannot change. Passes
//! follow each other until one segment is left.

mod passes;
mod program;
