//! Kernels that were compiled when the program was built, and linked into it.
//!
//! Each registers its own source text as the program starts. So code is only ever used for the very
//! text that it was compiled from.

use crate::compiler::{Compiled, best_instruction_set};
use nx_array_device::{Code, Launch, Loaded};
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_memory::process::Lock;
use std::collections::BTreeMap;

/// Entry points, by their source and their instruction set.
static LINKED: Lock<BTreeMap<&[u8], BTreeMap<usize, usize>>> = Lock::new(BTreeMap::new());
static LOADED: Loaded = Loaded::new();

/// # Safety
/// `entry` is that of `text`, compiled for the instruction set, and is never unloaded.
pub unsafe fn register(text: &'static [u8], instruction_set: usize, entry: usize) {
    LINKED.lock().entry(text).or_default().insert(instruction_set, entry);
}

pub(crate) fn find(source: &Source) -> Option<Code> {
    let best = best_instruction_set();
    let entry = *LINKED.lock().get(source.text.as_bytes())?.range(..=best).next_back()?.1;
    LOADED.get(&source.text, || Ok(Compiled::new(source, entry, None))).ok()
}

pub(crate) fn find_for(launch: &Launch) -> Option<Code> {
    (!LINKED.lock().is_empty()).then_some(())?;
    let variants = launch.kernel.general_variants();
    let mut fitting = variants.iter().filter(|variant| variant.covers(launch.variant()));
    fitting.find_map(|variant| find(&launch.kernel.source(Dialect::C, variant).ok()?))
}
