//! Users' maps.
//!
//! Only the innermost loop is compiled. The loop engine makes every layout a run, and the built-in
//! conversions make every dtype the expression's own, so one compilation serves them all.

use crate::compiler::Compiled;
use crate::host::{HOST, with_stack_for};
use crate::staged::each_run_as;
use nx_array_core::{MAX_OPERANDS, Result, View};
use nx_array_device::{Device, Fault, Map};
use nx_array_kernel::emit;
use nx_array_loops::{Context, Work};

/// (runs, count, words, fault), as the emitter's `elements_entry` takes them.
type Entry = unsafe extern "C" fn(*const *mut u8, i64, *const u64, &Fault);

/// `operands` are the output, and then the inputs, which broadcast to it. `words` are the scalars.
pub fn map(context: &Context, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
    assert!(operands.len() == 1 + map.inputs && words.len() == map.scalars().len());
    let compile = || HOST.compile(&emit::run_of_elements(&map.program, map.inputs)?);
    let code = map.variants.get(Vec::new(), compile)?;
    let code: &Compiled = code.get();
    // SAFETY: the empty key is that of the host's code, which has this signature.
    let entry = unsafe { std::mem::transmute::<usize, Entry>(code.entry) };
    let own_dtype = |k: usize| {
        let ty = if k == 0 { &map.function.body.ty } else { &map.function.parameters[k - 1].ty };
        ty.dtype().expect("a map's types are scalars")
    };
    let fault = Fault::default();
    // SAFETY: each run has `len` elements of the map's type for it, and its accesses are checked.
    let compute = |runs: &[*mut u8], len: usize| unsafe {
        entry(runs.as_ptr(), len as i64, words.as_ptr(), &fault)
    };
    with_stack_for(code, || {
        each_run_as::<MAX_OPERANDS>((context, Work::Light), operands, own_dtype, &compute)
    })?;
    fault.report(&map.program, &map.analysis)
}
