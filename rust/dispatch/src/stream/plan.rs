//! How a pass cuts its rows into chunks, and a chunk into the shares of a team.

use nx_array_core::{Result, Shape, require};
use nx_array_memory::Array;
use std::ops::Range;

/// Rank 0 counts as one row.
fn rows_of(array: &Array) -> i64 {
    array.layout().shape().first().copied().unwrap_or(1)
}

pub(super) fn row_elements(array: &Array) -> i64 {
    array.layout().shape().iter().skip(1).product()
}

fn row_bits(array: &Array) -> i64 {
    row_elements(array) * array.dtype().bits() as i64
}

pub(super) struct Plan {
    rows: i64,
    pub chunk_rows: i64,
    /// The fewest rows that fill whole bytes in every array. Shares are made of these, so no two
    /// have a byte in common.
    granule: i64,
    pub members: i64,
}

impl Plan {
    pub(super) fn new(arrays: &[&Array], chunk_bytes: i64, team: i64) -> Result<Plan> {
        require!(chunk_bytes >= 1, "chunk_bytes is {chunk_bytes}, but must be at least 1");
        require!(team >= 1, "team is {team}, but must be at least 1");
        let (src, rows) = (arrays[0], rows_of(arrays[0]));
        for dst in &arrays[1..] {
            require!(
                rows_of(dst) == rows,
                "the source has {rows} rows and the destination {} (shapes {} and {})",
                rows_of(dst),
                Shape(src.layout().shape()),
                Shape(dst.layout().shape())
            );
        }
        let widest = arrays.iter().copied().max_by_key(|array| row_bits(array)).unwrap_or(src);
        if rows == 0 || row_bits(widest) == 0 {
            return Ok(Plan { rows: 0, chunk_rows: 1, granule: 1, members: 1 });
        }
        let fitting = (i128::from(chunk_bytes) * 8 / i128::from(row_bits(widest))).min(rows.into());
        require!(
            fitting > 0,
            "a row of {} {} takes {} bytes, more than a chunk of {chunk_bytes}: raise chunk_bytes, \
             or reshape to shorter rows",
            widest.dtype(),
            Shape(widest.layout().shape()),
            widest.dtype().bytes(row_elements(widest))
        );
        // Each factor of 2 in a row's bits halves the rows that it takes to fill whole bytes.
        let spare_twos = arrays.iter().map(|array| row_bits(array).trailing_zeros());
        let granule = 8 >> spare_twos.fold(3, u32::min);
        let chunk_rows = match fitting as i64 {
            fitting if fitting == rows || fitting < granule => fitting,
            fitting => fitting - fitting % granule,
        };
        Ok(Plan { rows, chunk_rows, granule, members: team.min(div_ceil(chunk_rows, granule)) })
    }

    pub(super) fn chunks(&self) -> i64 {
        div_ceil(self.rows, self.chunk_rows)
    }

    pub(super) fn chunk(&self, chunk: i64) -> Range<i64> {
        chunk * self.chunk_rows..((chunk + 1) * self.chunk_rows).min(self.rows)
    }

    /// A short chunk may leave the last members with no row.
    pub(super) fn share(&self, chunk: i64, member: i64) -> Range<i64> {
        let Range { start, end } = self.chunk(chunk);
        let granules = div_ceil(end - start, self.granule);
        let (each, extra) = (granules / self.members, granules % self.members);
        let edge =
            |member: i64| (start + (member * each + member.min(extra)) * self.granule).min(end);
        edge(member)..edge(member + 1)
    }
}

fn div_ceil(a: i64, b: i64) -> i64 {
    (a + b - 1) / b
}
