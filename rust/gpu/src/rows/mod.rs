//! A GPU's schedule for all that works along axes: reductions, scans, row kernels, and users' maps
//! that are not plain.
//!
//! A group's threads are a *squad* for each of several outputs. Each member holds a batch of
//! elements in its registers, and makes a state of it. The squad's states are joined by a tree in
//! shared memory. If an output has too many elements for one squad, they are cut into *segments*,
//! and a later *pass* joins the segments' states. Timing cannot change the order of any join.

mod batch;
mod division;
mod frame;
mod fused;
mod passes;
mod programs;
mod side;
