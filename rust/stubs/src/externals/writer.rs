//! What the writers of every format share.

use super::scope::Scope;
use super::scoped::Scoped;
use crate::door::{Door, Reach, Table};
use crate::ffi::records::Arrays;
use crate::ffi::{Outcome, Runtime};
use crate::wait::wait_for;
use nx_array_core::{Array, Descriptor, Result};
use nx_array_io::writer::Writer;
use std::sync::Arc;

pub(super) type Handle = Arc<Scoped<Writer>>;

/// Passes the door with arrays to be saved, and releases the lock for `save`.
pub(super) fn saving(
    rt: &mut Runtime,
    arrays: &Arrays,
    save: impl Fn(&[Descriptor]) -> Result<()>,
) -> Outcome<()> {
    let count = arrays.block(rt).len();
    let mut table = Table::new(rt, count)?;
    let mut door = Door::new(table.slots());
    door.push_all(rt, arrays, 0);
    door.enter(rt, Reach::AnyDevice)?;
    let operands = door.operands();
    rt.acquire(|| save(operands))
}

/// Starts a file for OCaml code to fill. Unless it is committed, it goes when `scope` ends.
pub(super) fn begin(
    rt: &mut Runtime,
    scope: &Scope,
    start: impl Fn() -> Result<Writer>,
) -> Outcome<(Handle, Vec<Array>)> {
    let writer = rt.acquire(start)?;
    let arrays = writer.arrays().to_vec();
    Ok((Scoped::new(scope, writer, Writer::close), arrays))
}

/// Commits once the writes that are pending have ended, unless one was lost.
pub(super) fn commit(rt: &mut Runtime, handle: &Handle) -> Outcome<()> {
    let writer = handle.get()?;
    rt.released(|| writer.close());
    wait_for(rt, &[writer.span()])?;
    Ok(rt.released(|| writer.commit())?)
}
