//! A GPU for tests, which runs the real schedules on the host.
//!
//! It is as unhelpful as the trait `Device` allows. A command runs only once somebody waits for it,
//! so a missing wait shows as a wrong result. Fresh memory holds junk, and there is little of it.
//! After one failure, every request fails.

mod main_queue;
mod simulator;
mod task;

pub use simulator::Simulator;
