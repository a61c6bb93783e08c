//! Identity for variables, functions and types.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A value that is equal only to its own clones, and ordered by when it was made.
pub struct Unique<T>(u64, Arc<T>);

impl<T> Unique<T> {
    pub fn new(value: T) -> Unique<T> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Unique(NEXT.fetch_add(1, Relaxed), Arc::new(value))
    }
}

impl<T> Clone for Unique<T> {
    fn clone(&self) -> Self {
        Unique(self.0, self.1.clone())
    }
}

impl<T> std::ops::Deref for Unique<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.1
    }
}

impl<T> PartialEq for Unique<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Unique<T> {}

impl<T> PartialOrd for Unique<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Unique<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}
