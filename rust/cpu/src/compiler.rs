//! Compiling C with the system's compiler, and loading the result.

use libloading::Library;
use nx_array_core::{Error, Result};
use nx_array_device::{Code, Loaded, disk_cache};
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_loops::Level;
use nx_array_memory::quota::{MAPPINGS, Share};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An entry point, and what its source says of it.
pub(crate) struct Compiled {
    pub entry: usize,
    pub is_cooperative: bool,
    pub stack_bytes: usize,
    pub cost: usize,
    _library: Library,
    _mappings: Share,
}

/// By command and source.
static LOADED: Loaded = Loaded::new();
/// The loader maps each of a library's segments apart.
const MAPPINGS_OF_A_LIBRARY: usize = 5;

/// Compilers keep to half of the registers' width unless they are told otherwise.
const AVX512_OPTIONS: [&str; 5] =
    ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"];

/// `$CC`, which may have arguments, or else `cc`; and then our options.
fn command(given: &[&str]) -> Vec<String> {
    let compiler =
        std::env::var("CC").ok().filter(|text| !text.trim().is_empty()).unwrap_or("cc".into());
    let is_avx2 = cfg!(target_arch = "x86_64") && Level::best().is_vector();
    let options = ["-shared", "-fPIC", "-w", "-fno-math-errno", "-fno-trapping-math"];
    (compiler
        .split_whitespace()
        .chain(given.iter().copied())
        .chain(options)
        .chain(Dialect::C.options().iter().copied()))
    .chain(["-fvisibility=default"])
    .chain(["-mavx2", "-mfma", "-mf16c"].into_iter().filter(|_| is_avx2))
    .chain(AVX512_OPTIONS.into_iter().filter(|_| Level::best().is_wide()))
    .map(String::from)
    .collect()
}

/// The processor's features, as Linux lists them. The compiler may build for the one that it runs
/// on, by `-march=native` or inside a wrapper, and a cache may be shared between machines.
fn processor() -> String {
    let lines = std::fs::File::open("/proc/cpuinfo").map(|file| BufReader::new(file).lines());
    let mut lines = lines.into_iter().flatten().map_while(|line| line.ok());
    lines.find(|line| line.starts_with("flags") || line.starts_with("Features")).unwrap_or_default()
}

/// Runs `work` in a fresh private folder: among the temporary files, or failing that in the cache.
/// Either may be read-only or mounted without the right to execute.
fn in_scratch<T>(work: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let inside = |parent: &Path| {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().permissions(private).tempdir_in(parent);
        work(scratch.map_err(|cause| Error::system(parent, &cause))?.path())
    };
    inside(&std::env::temp_dir())
        .or_else(|first| disk_cache::folder().and_then(|folder| inside(&folder).ok()).ok_or(first))
}

fn compile(command: &[String], text: &str, folder: &Path) -> Result<Vec<u8>> {
    let (source, object) = (folder.join("kernel.c"), folder.join("compiled.so"));
    std::fs::write(&source, text).map_err(|cause| Error::system(&source, &cause))?;
    // A program that ignores SIGCHLD, or reaps every child, keeps the exit status from us. So a
    // shell waits for the compiler and prints it. The command is passed as the shell's arguments,
    // so the shell never parses it.
    let mut shell = Command::new("/bin/sh")
        .args(["-c", r#"(exec "$@") 2>&1; printf '\n%s' "$?""#, "sh"])
        .args(command)
        .arg(&source)
        .arg("-o")
        .arg(&object)
        .arg("-lm")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|cause| Error::system(Path::new("/bin/sh"), &cause))?;
    let mut printed = Vec::new();
    let _ = shell.stdout.take().expect("piped").read_to_end(&mut printed);
    let _ = shell.wait();
    let printed = String::from_utf8_lossy(&printed);
    let (complaint, status) = printed.rsplit_once('\n').unwrap_or((&printed, "unknown"));
    let (name, complaint): (_, String) =
        (&command[0], complaint.trim().chars().take(2000).collect());
    match status {
        "0" => std::fs::read(&object).map_err(|cause| Error::system(&object, &cause)),
        // The shell's codes for a program that cannot be run, and for one that is not there.
        "126" | "127" => Err(Error::System(format!(
            "cannot run the C compiler {name:?} ({complaint}). Install one, or name it in CC."
        ))),
        _ => Err(Error::System(format!(
            "the C compiler {name:?} failed (status {status}): {complaint}"
        ))),
    }
}

/// Loads a private copy of a library, so that damage to the cache cannot reach running code.
fn entry_point(binary: &[u8], name: &str, folder: &Path) -> Result<(usize, Library)> {
    // The loader answers a path that it has seen with the old library, so none may repeat.
    static COPIES: AtomicU64 = AtomicU64::new(0);
    let path = folder.join(format!("kernel{}.so", COPIES.fetch_add(1, Relaxed)));
    std::fs::write(&path, binary).map_err(|cause| Error::system(&path, &cause))?;
    let failed = |error: libloading::Error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), |it| it.to_string());
        Error::System(format!(
            "cannot load a compiled kernel: {cause}. \
             TMPDIR must name a folder that programs may run from."
        ))
    };
    // SAFETY: the library is emitted source compiled, which has no initialiser.
    let library = unsafe { Library::new(&path) }.map_err(failed)?;
    // SAFETY: only the address is taken.
    let entry = *unsafe { library.get::<unsafe extern "C" fn()>(name) }.map_err(failed)? as usize;
    Ok((entry, library))
}

/// The code holds a [`Compiled`].
pub(crate) fn load(source: &Source, options: &[&str]) -> Result<Code> {
    let command = command(options);
    let key = format!("{}\n{}", command.join(" "), source.text);
    LOADED.get(&key, || {
        if MAPPINGS.is_spent() {
            return Err(Error::TooManyFiles(
                "cannot load a compiled kernel: reachable kernels and mapped files have nearly all \
                 the mappings that vm.max_map_count allows"
                    .into(),
            ));
        }
        let (entry, _library) = disk_cache::load(
            &format!("{} {}\n{key}", std::env::consts::ARCH, processor()),
            "host",
            || in_scratch(|folder| compile(&command, &source.text, folder)),
            |binary| in_scratch(|folder| entry_point(binary, &source.entry, folder)),
        )?;
        let Source { is_cooperative, stack_bytes, cost, .. } = *source;
        let _mappings = MAPPINGS.take(MAPPINGS_OF_A_LIBRARY);
        Ok(Compiled { entry, is_cooperative, stack_bytes, cost, _library, _mappings })
    })
}
