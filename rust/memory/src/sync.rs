//! What the model-checked files synchronise with. Their tests supply loom's types in its place.

pub(crate) use crate::process::{Lock, Locked, forks};
pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64};
pub(crate) use std::sync::{Condvar, Mutex};
