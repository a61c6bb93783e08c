//! Compiling C with the system's compiler, and loading the result.

use crate::cache;
use crate::emit::{Dialect, Source};
use nx_array_core::process::{PerProcess, lock};
use nx_array_core::{Error, Result};
use nx_array_loops::Level;
use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The address of each entry point, by its cache key. Code is never unloaded.
static LOADED: PerProcess<Mutex<HashMap<String, usize>>> = PerProcess::new();

/// `$CC`, which may have arguments, or else `cc`; and then our options.
fn command() -> Vec<String> {
    let compiler =
        std::env::var("CC").ok().filter(|text| !text.trim().is_empty()).unwrap_or("cc".into());
    let is_avx2 = cfg!(target_arch = "x86_64") && Level::best().is_vector();
    let options = ["-O3", "-shared", "-fPIC", "-w", "-fno-math-errno", "-fno-trapping-math"];
    (compiler.split_whitespace().chain(options).chain(Dialect::C.options().iter().copied()))
        .chain(["-mavx2", "-mfma", "-mf16c"].into_iter().filter(|_| is_avx2))
        .map(String::from)
        .collect()
}

fn compile(command: &[String], text: &str, folder: &Path) -> Result<Vec<u8>> {
    let (source, object) = (folder.join("kernel.c"), folder.join("compiled.so"));
    std::fs::write(&source, text).map_err(|cause| Error::system(&source, &cause))?;
    let mut compiler = Command::new(&command[0]);
    compiler
        .args(&command[1..])
        .arg(&source)
        .arg("-o")
        .arg(&object)
        .arg("-lm")
        .stdin(Stdio::null());
    let outcome = compiler.output().map_err(|cause| {
        Error::System(format!(
            "cannot run the C compiler {:?}: {cause}. Install one, or name it in CC.",
            command[0]
        ))
    })?;
    if !outcome.status.success() {
        let complaint: String =
            String::from_utf8_lossy(&outcome.stderr).chars().take(2000).collect();
        return Err(Error::System(format!(
            "the C compiler {:?} failed ({}): {complaint}",
            command[0], outcome.status
        )));
    }
    std::fs::read(&object).map_err(|cause| Error::system(&object, &cause))
}

/// The address of the source's entry point.
pub(crate) fn load(source: &Source) -> Result<usize> {
    let command = command();
    let key = format!("{} {}\n{}", std::env::consts::ARCH, command.join(" "), source.text);
    if let Some(&entry) = lock(LOADED.get()).get(&key) {
        return Ok(entry);
    }
    // The temporary folder is often mounted without the right to execute, so it comes second.
    let scratch = cache::folder()
        .and_then(|folder| tempfile::tempdir_in(folder).ok())
        .map_or_else(tempfile::tempdir, Ok);
    let scratch = scratch.map_err(|cause| Error::system(&std::env::temp_dir(), &cause))?;
    let binary = cache::compiled(&key, "host", || compile(&command, &source.text, scratch.path()))?;
    // A private copy, so that damage to the entry cannot reach code that is running.
    // The loader answers a path that it has seen with the old library, so none may repeat.
    static COPIES: AtomicU64 = AtomicU64::new(0);
    let path = scratch.path().join(format!("kernel{}.so", COPIES.fetch_add(1, Relaxed)));
    std::fs::write(&path, binary).map_err(|cause| Error::system(&path, &cause))?;
    let failed = |cause: libloading::Error| {
        Error::System(format!("cannot load a compiled kernel: {cause:?}"))
    };
    // SAFETY: the library is this source compiled, which has no initialiser.
    let library = unsafe { libloading::Library::new(&path) }.map_err(failed)?;
    // SAFETY: only the address is taken.
    let entry = *unsafe { library.get::<unsafe extern "C" fn()>(source.entry.as_str()) }
        .map_err(failed)? as usize;
    std::mem::forget(library);
    lock(LOADED.get()).insert(key, entry);
    Ok(entry)
}
