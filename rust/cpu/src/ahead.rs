//! Compiling kernels into an object for a program to link. See `linked.rs`.

use crate::compiler::{self, INSTRUCTION_SETS, in_scratch};
use crate::stage_loop::Which;
use nx_array_core::{Error, Result, require};
use nx_array_device::{Kernel, Map};
use nx_array_kernel::emit::{Dialect, Source};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

/// The source, with its entry made private, and a constructor that any processor can run.
fn registering(Source { text, entry, .. }: &Source, instruction_set: usize) -> String {
    let plain = if cfg!(target_arch = "x86_64") { r#", target("no-avx")"# } else { "" };
    let bytes: Vec<String> = text.bytes().map(|byte| byte.to_string()).collect();
    format!(
        "static void {entry}(const unsigned long long *, const int *, const int *, const int *, \
         long long *);\n{text}\n\
         static const u8 nx_text[] = {{{}}};\n\
         void nx_private_register(const u8 *, u64, u64, void *);\n\
         __attribute__((constructor{plain})) static void nx_start(void) {{\n  \
           nx_private_register(nx_text, sizeof nx_text, {instruction_set}, (void *){entry});\n}}\n",
        bytes.join(",")
    )
}

fn sources(kernels: &[Arc<Kernel>], maps: &[Arc<Map>]) -> Result<Vec<Source>> {
    let mut all = Vec::new();
    for kernel in kernels {
        all.extend(kernel.general_variants().iter().map(|it| kernel.source(Dialect::C, it)));
    }
    for map in maps {
        for (stage, is_along) in (0..map.stages.stages.len()).flat_map(|k| [(k, true), (k, false)])
        {
            all.extend(Which::both(map, stage, is_along).into_iter().flatten().map(Which::source));
        }
    }
    let mut all = all.into_iter().collect::<Result<Vec<_>>>()?;
    all.sort_by(|a, b| a.text.cmp(&b.text));
    all.dedup_by(|a, b| a.text == b.text);
    Ok(all)
}

/// Writes an object file with all the code that these may need on the host.
pub fn compile(kernels: &[Arc<Kernel>], maps: &[Arc<Map>], path: &Path) -> Result<()> {
    let sources = sources(kernels, maps)?;
    require!(!sources.is_empty(), "there is no kernel and no map to compile");
    let object = in_scratch(|folder| {
        let mut objects = Vec::new();
        for source in &sources {
            for set in 0..INSTRUCTION_SETS.len() {
                let text = compiler::written(&registering(source, set), folder)?;
                let object = folder.join(format!("{}.o", objects.len()));
                compiler::run(&compiler::command(&["-O3", "-c"], set), &[text.as_ref()], &object)?;
                objects.push(object);
            }
        }
        let options = ["-r", "-nostdlib"].map(OsStr::new);
        let inputs: Vec<&OsStr> =
            options.into_iter().chain(objects.iter().map(|it| it.as_ref())).collect();
        let whole = folder.join("all.o");
        compiler::run(&compiler::compiler(), &inputs, &whole)?;
        std::fs::read(&whole).map_err(|cause| Error::system(&whole, &cause))
    })?;
    std::fs::write(path, object).map_err(|cause| Error::system(path, &cause))
}
