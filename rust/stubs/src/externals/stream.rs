//! Background copies, and the steps that each member of a stream's team takes.

use super::buffer::allocate;
use super::scope::Scope;
use super::scoped::Scoped;
use crate::ffi::{Outcome, Runtime};
use crate::wait::{PATIENCE, wait_for};
use nx_array_core::arena::BLOCK_ALIGNMENT;
use nx_array_core::host::Contents;
use nx_array_core::{Array, Device};
use nx_array_io::stream::{Kind, Pass, Request, Share};
use std::sync::Arc;
use std::time::Duration;

/// A pass, and the function that its errors name.
type Handle = Arc<Scoped<(Pass, &'static str)>>;

/// Unlike a wait for pending work, this never collects: it only waits for OCaml code to return.
fn meet(rt: &mut Runtime, wait: impl Fn(Duration) -> Option<bool>) -> Outcome<bool> {
    loop {
        match rt.released(|| wait(PATIENCE)) {
            Some(is_whole) => return Ok(is_whole),
            None => rt.run_signal_handlers()?,
        }
    }
}

fn drive(rt: &mut Runtime, pass: &Pass, chunk: i64) -> Outcome<bool> {
    if !meet(rt, |patience| pass.barrier.wait_for_members(patience))? {
        return Ok(false);
    }
    let spans = rt.released(|| pass.rotate(chunk))?;
    wait_for(rt, &spans)?;
    pass.barrier.open(chunk);
    Ok(true)
}

externals! {
    fn nx_ml_transfer_async(rt, src: Array, dst: Array) as "Nx_array.transfer_async" -> () {
        rt.released(|| nx_array_io::transfer_async(dst, src))?;
    }

    /// The pass, and how many members it has work for.
    fn nx_ml_stream_begin(rt, scope: Arc<Scope>, options: (i64, i64, Device), src: Array, dst: Option<Array>, updates: bool)
        as "Stream" -> (Handle, i64) {
        let (kind, name) = match dst {
            Some(dst) => (Kind::MapInto(dst), "Stream.map"),
            None if updates => (Kind::Update, "Stream.update"),
            None => (Kind::Iter, "Stream.iter"),
        };
        rt.name = name;
        let (chunk_bytes, team, device) = options;
        let request = Request::new(src, kind, chunk_bytes, team)?;
        let block = allocate(rt, device, request.arena_bytes(), BLOCK_ALIGNMENT, Contents::Unspecified)?;
        wait_for(rt, request.spans())?;
        let pass = request.start(block)?;
        let members = pass.members();
        (Scoped::new(&scope, (pass, name), |(pass, _)| pass.end()), members)
    }

    /// Meets the others, and says whether `chunk` is there to work on. Member 0 drives.
    fn nx_ml_stream_advance(rt, handle: Handle, chunk: i64, member: i64) as "Stream" -> bool {
        let Ok(running) = handle.get() else { return Ok(crate::ffi::value::of_int(0)) };
        let pass = &running.0;
        rt.name = running.1;
        let is_whole = if member == 0 {
            drive(rt, pass, chunk)?
        } else {
            pass.barrier.arrive();
            meet(rt, |patience| pass.barrier.wait_for_chunk(chunk, patience))?
        };
        is_whole && chunk < pass.chunks()
    }

    fn nx_ml_stream_share(rt, scope: &Arc<Scope>, handle: &Handle, chunk: i64, member: i64)
        as "Stream" -> Option<(i64, Array, Array)> {
        handle.get()?.0.share(chunk, member)?.map(|Share { first, src, dst, lease }| {
            scope.hold(lease, false);
            (first, src, dst)
        })
    }

    fn nx_ml_stream_stop(rt, handle: &Handle) as "Stream" -> () {
        handle.get().iter().for_each(|running| running.0.barrier.break_up());
    }
}
