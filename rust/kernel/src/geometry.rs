//! The threads of a launch.

use nx_array_core::{Result, Shape, require};

const MAX_GROUP: i64 = 1024;
/// Leaves room to round up to whole groups in an `i32`.
pub const MAX_GRID: i64 = (1 << 31) - MAX_GROUP;

/// Threads along x, y and z: in all, and in a group.
#[derive(Clone, Copy, PartialEq)]
pub struct Geometry {
    pub grid: [i64; 3],
    pub group: [i64; 3],
}

impl Geometry {
    pub fn new(grid: &[i64], group: Option<&[i64]>) -> Result<Geometry> {
        let group = group.unwrap_or(if grid.len() == 1 { &[256] } else { &[32, 8] });
        let is_valid = |sizes: &[i64], least| {
            (1..=3).contains(&sizes.len()) && sizes.iter().all(|n| (least..=MAX_GRID).contains(n))
        };
        require!(
            is_valid(grid, 0),
            "grid {} is not one to three sizes from 0 to {MAX_GRID}",
            Shape(grid)
        );
        nx_array_core::layout::count(grid)?;
        require!(
            is_valid(group, 1)
                && group.iter().fold(1, |all: i64, &n| all.saturating_mul(n)) <= MAX_GROUP,
            "group {} is not one to three sizes of 1 to {MAX_GROUP} threads in all",
            Shape(group)
        );
        let padded = |sizes: &[i64]| [0, 1, 2].map(|axis| *sizes.get(axis).unwrap_or(&1));
        Ok(Geometry { grid: padded(grid), group: padded(group) })
    }

    pub fn groups(&self) -> [i64; 3] {
        [0, 1, 2].map(|axis| (self.grid[axis] + self.group[axis] - 1) / self.group[axis])
    }

    pub fn threads(&self) -> i64 {
        self.grid.iter().product()
    }
}
