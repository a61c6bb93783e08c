//! A GPU's schedule for every reduction.
//!
//! In a *pass*, a group's threads are a *team* for each of several outputs. Each member folds a few
//! elements, and the team's states are joined by a tree in shared memory. So a pass leaves one
//! state for each *chunk* of the reduced elements, in an order that timing cannot change. Passes
//! follow each other until one chunk is left.

mod passes;
mod program;
