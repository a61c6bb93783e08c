//! Loading and saving files, in order with the work that is pending on them.

use crate::caller::{Caller, Released};
use crate::scope::{Scope, Scoped};
use crate::transfer::transfer;
use crate::wait::{outlast, wait_for};
use crate::{entry, quotas};
use nx_array_core::fallible::try_collect;
use nx_array_core::{Error, Result};
use nx_array_formats::{Loader, OpenFile, Writer, npy, safetensors};
use nx_array_memory::door::Reach;
use nx_array_memory::headroom::gather;
use nx_array_memory::ledger::{GpuWait, LEDGER, Span};
use nx_array_memory::{Array, Buffer, Descriptor, Door, reaper};
use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;

/// The whole file, off the host.
pub fn open(caller: &mut impl Caller, path: &Path, writable: bool) -> Result<Buffer> {
    quotas::before_opening(caller);
    caller.retrying_released(|| OpenFile::open(path, writable).map(OpenFile::into_buffer))
}

/// The whole file, on the host.
pub fn map(caller: &mut impl Caller, path: &Path, writable: bool) -> Result<Buffer> {
    quotas::before_opening(caller);
    caller.retrying_released(|| OpenFile::open(path, writable)?.map())
}

/// Runs `load` with the lock released. Each time that it has to wait, the lock is taken again so
/// that signal handlers can run.
pub fn loading<T>(caller: &mut impl Caller, load: impl Fn(Loader) -> Result<T>) -> Result<T> {
    quotas::before_opening(caller);
    let began = OnceCell::new();
    caller.retrying(|caller| {
        let (caller, failure) = (RefCell::new(Released::new(caller)), OnceCell::<Error>::new());
        let wait = |span: Span| {
            if failure.get().is_none() && LEDGER.may_be_busy(span.account) {
                // An older loss does not count: the file may have been written by other means
                // since.
                let (spans, start) = ([span], *began.get_or_init(|| LEDGER.now()));
                let mut wait = LEDGER.wait(&spans, GpuWait::Skip).starting_at(start);
                let advance = |patience| wait.advance(patience);
                if let Err(error) = caller.borrow_mut().retaken(|it| outlast(it, None, advance)) {
                    failure.get_or_init(|| error);
                }
            }
            failure.get().cloned().map_or(Ok(()), Err)
        };
        reaper::drain();
        let loaded = load(Loader { context: nx_array_cpu::context(), wait: &wait });
        // A parser may have turned the wait's error into one of its own.
        failure.get().cloned().map_or(loaded, Err)
    })
}

fn saving(
    caller: &mut impl Caller,
    door: &mut Door,
    save: impl Fn(&[Descriptor]) -> Result<()>,
) -> Result<()> {
    entry::admit(caller, door, Reach::AnyDevice)?;
    entry::wait(caller, door, GpuWait::Await)?;
    caller.retrying_released(|| save(door.operands()))
}

/// Saves the door's one operand.
pub fn save_npy(caller: &mut impl Caller, door: &mut Door, path: &Path) -> Result<()> {
    saving(caller, door, |operands| {
        let array = operands[0].view();
        npy::writer(path, array.dtype(), array.shape())?.save(transfer, [array])
    })
}

/// There is a name for each operand.
pub fn save_npz(
    caller: &mut impl Caller,
    door: &mut Door,
    path: &Path,
    names: &[String],
    compress: bool,
) -> Result<()> {
    saving(caller, door, |operands| {
        let named = try_collect(names.iter().zip(operands.iter().map(Descriptor::view)))?;
        npy::archive::save(transfer, path, compress, &named)
    })
}

/// There is a name for each operand.
pub fn save_safetensors(
    caller: &mut impl Caller,
    door: &mut Door,
    path: &Path,
    names: &[String],
    metadata: &[(String, String)],
) -> Result<()> {
    saving(caller, door, |operands| {
        let tensors =
            names.iter().zip(operands).map(|(name, it)| (name, it.element_type(), it.shape()));
        safetensors::writer(path, metadata, tensors)?
            .save(transfer, operands.iter().map(Descriptor::view))
    })
}

/// Starts a file for the caller to fill. Unless it is committed, it goes when `scope` ends.
pub fn begin(
    caller: &mut impl Caller,
    scope: &Scope,
    start: impl Fn() -> Result<Writer>,
) -> Result<(Arc<Scoped<Writer>>, Vec<Array>)> {
    let writer = caller.retrying_released(start)?;
    let arrays = gather(writer.arrays().iter().cloned().map(Ok))?;
    Ok((Scoped::new(scope, writer, Writer::close), arrays))
}

impl Scoped<Writer> {
    /// Commits once the writes that are pending have ended, unless one was lost.
    pub fn commit(&self, caller: &mut impl Caller) -> Result<()> {
        let writer = self.get()?;
        caller.released(|| writer.close());
        wait_for(caller, &[writer.span()], GpuWait::Skip)?;
        caller.released(|| writer.commit())
    }
}
