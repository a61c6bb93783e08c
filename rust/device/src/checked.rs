//! What a kernel remembers of its last launch.

use nx_array_kernel::Geometry;
use nx_array_kernel::emit::Variant;
use std::sync::Arc;

/// All that the check of a launch depends on.
#[derive(PartialEq)]
pub(crate) struct LaunchKey {
    pub geometry: Geometry,
    /// Each parameter's value if it is an `i32`, its length, or its extents.
    pub numbers: Vec<i64>,
    pub unit_axes: Vec<Option<usize>>,
    /// The parameters of each input and output that are one array, if either is shaped.
    pub in_place: Vec<(usize, usize)>,
}

pub(crate) struct Checked {
    pub key: LaunchKey,
    pub variant: Arc<Variant>,
    pub nodes_per_thread: usize,
}
