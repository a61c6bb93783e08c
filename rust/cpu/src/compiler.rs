//! Compiling C with the system's compiler, and loading the result.

use libloading::Library;
use nx_array_core::{Error, Result};
use nx_array_device::{Code, Loaded, disk_cache};
use nx_array_kernel::emit::{Dialect, Source};
use nx_array_loops::Level;
use nx_array_memory::quota::{MAPPINGS, Share};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An entry point, and what its source says of it.
pub(crate) struct Compiled {
    pub entry: usize,
    pub is_cooperative: bool,
    pub stack_bytes: usize,
    /// `None` for code that is linked into the program.
    _loaded: Option<(Library, Share)>,
}

impl Compiled {
    pub(crate) fn new(source: &Source, entry: usize, loaded: Option<(Library, Share)>) -> Compiled {
        let Source { is_cooperative, stack_bytes, .. } = *source;
        Compiled { entry, is_cooperative, stack_bytes, _loaded: loaded }
    }
}

/// By command and source.
static LOADED: Loaded = Loaded::new();
/// The loader maps each of a library's segments apart.
const MAPPINGS_OF_A_LIBRARY: usize = 5;

/// What each instruction set adds to those before it. Compilers keep to half of AVX-512's width
/// unless they are told otherwise.
pub(crate) const INSTRUCTION_SETS: &[&[&str]] = match cfg!(target_arch = "x86_64") {
    true => &[
        &[],
        &["-mavx2", "-mfma", "-mf16c"],
        &["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"],
    ],
    false => &[&[]],
};

/// The last of those that this processor has.
pub(crate) fn best_instruction_set() -> usize {
    (Level::available().len() - 1).min(INSTRUCTION_SETS.len() - 1)
}

/// `$CC`, which may have arguments, or else `cc`.
pub(crate) fn compiler() -> Vec<String> {
    let given = std::env::var("CC").ok().filter(|text| !text.trim().is_empty());
    given.as_deref().unwrap_or("cc").split_whitespace().map(String::from).collect()
}

/// The compiler, and then our options.
pub(crate) fn command(given: &[&str], instruction_set: usize) -> Vec<String> {
    let options = ["-fPIC", "-w", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=default"];
    let all =
        [given, &options, Dialect::C.options(), &INSTRUCTION_SETS[..=instruction_set].concat()]
            .concat();
    compiler().into_iter().chain(all.into_iter().map(String::from)).collect()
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
pub(crate) fn in_scratch<T>(work: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let inside = |parent: &Path| {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().permissions(private).tempdir_in(parent);
        work(scratch.map_err(|cause| Error::system(parent, &cause))?.path())
    };
    inside(&std::env::temp_dir())
        .or_else(|first| disk_cache::folder().and_then(|folder| inside(&folder).ok()).ok_or(first))
}

/// Runs a command that makes `output` from `inputs`.
pub(crate) fn run(command: &[String], inputs: &[&OsStr], output: &Path) -> Result<()> {
    // A program that ignores SIGCHLD, or reaps every child, keeps the exit status from us. So a
    // shell waits for the compiler and prints it. The command is passed as the shell's arguments,
    // so the shell never parses it.
    let mut shell = Command::new("/bin/sh")
        .args(["-c", r#"(exec "$@") 2>&1; printf '\n%s' "$?""#, "sh"])
        .args(command)
        .args(inputs)
        .arg("-o")
        .arg(output)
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
        "0" => Ok(()),
        // The shell's codes for a program that cannot be run, and for one that is not there.
        "126" | "127" => Err(Error::System(
            format!(
                "cannot run the C compiler {name:?} ({complaint}). Install one, or name it in CC, \
             or compile the kernels beforehand with Ahead."
            )
            .into(),
        )),
        _ => Err(Error::System(
            format!("the C compiler {name:?} failed (status {status}): {complaint}").into(),
        )),
    }
}

/// Writes `text` in the folder, and returns its path.
pub(crate) fn written(text: &str, folder: &Path) -> Result<PathBuf> {
    let path = folder.join("kernel.c");
    std::fs::write(&path, text).map_err(|cause| Error::system(&path, &cause))?;
    Ok(path)
}

fn compile(command: &[String], text: &str, folder: &Path) -> Result<Vec<u8>> {
    let (source, library) = (written(text, folder)?, folder.join("compiled.so"));
    run(command, &["-shared".as_ref(), source.as_ref(), "-lm".as_ref()], &library)?;
    std::fs::read(&library).map_err(|cause| Error::system(&library, &cause))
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
        Error::System(
            format!(
                "cannot load a compiled kernel: {cause}. \
             TMPDIR must name a folder that programs may run from."
            )
            .into(),
        )
    };
    // SAFETY: the library is emitted source compiled, which has no initialiser.
    let library = unsafe { Library::new(&path) }.map_err(failed)?;
    // SAFETY: only the address is taken.
    let entry = *unsafe { library.get::<unsafe extern "C" fn()>(name) }.map_err(failed)? as usize;
    Ok((entry, library))
}

/// The code holds a [`Compiled`].
pub(crate) fn load(source: &Source, options: &[&str]) -> Result<Code> {
    let command = command(options, best_instruction_set());
    let key = format!("{}\n{}", command.join(" "), source.text);
    LOADED.get(&key, || {
        if MAPPINGS.is_spent() {
            return Err(Error::TooManyFiles(
                "cannot load a compiled kernel: reachable kernels and mapped files have nearly all \
                 the mappings that vm.max_map_count allows"
                    .into(),
            ));
        }
        let (entry, library) = disk_cache::load(
            &format!("{} {}\n{key}", std::env::consts::ARCH, processor()),
            "host",
            || in_scratch(|folder| compile(&command, &source.text, folder)),
            |binary| in_scratch(|folder| entry_point(binary, &source.entry, folder)),
        )?;
        Ok(Compiled::new(source, entry, Some((library, MAPPINGS.take(MAPPINGS_OF_A_LIBRARY)))))
    })
}
