//! Compiling CUDA source to a cubin. NVRTC is loaded only when the cache misses.

use crate::driver::{Handle, api};
use nx_array_core::{Error, Result};
use nx_array_device::disk_cache;
use nx_array_kernel::emit::Dialect;
use nx_array_kernel::stack;
use std::ffi::{CString, c_char, c_int};
use std::ptr::null;
use std::sync::OnceLock;

api!(Nvrtc {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(
        *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    );
    nvrtcCompileProgram(Handle, c_int, *const *const c_char);
    nvrtcGetProgramLogSize(Handle, *mut usize);
    nvrtcGetProgramLog(Handle, *mut u8);
    nvrtcGetCUBINSize(Handle, *mut usize);
    nvrtcGetCUBIN(Handle, *mut u8);
    nvrtcDestroyProgram(*mut Handle);
});

/// The unversioned ones first: they are the toolkit that the system has chosen.
const PATHS: [&str; 5] = [
    "libnvrtc.so",
    "/usr/local/cuda/lib64/libnvrtc.so",
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so.11.2",
];

/// NVRTC recurses as deeply as any C++ compiler.
const STACK_BYTES: usize = 4 << 20;

/// An NVRTC that is installed.
struct Compiler {
    nvrtc: Nvrtc,
    version: (i32, i32),
    /// As in `sm_90`, in rising order.
    architectures: Vec<i32>,
}

impl Compiler {
    fn at(path: &str) -> Option<Compiler> {
        let nvrtc = Nvrtc::load(path).ok()?;
        let (mut version, mut count) = ((0, 0), 0);
        // SAFETY: each writes as many integers as it is given room for.
        unsafe {
            (nvrtc.nvrtcVersion)(&mut version.0, &mut version.1);
            (nvrtc.nvrtcGetNumSupportedArchs)(&mut count);
            let mut architectures = vec![0; count as usize];
            (nvrtc.nvrtcGetSupportedArchs)(architectures.as_mut_ptr());
            Some(Compiler { nvrtc, version, architectures })
        }
    }

    /// Each is loaded only if those before it were passed over.
    fn installed() -> impl Iterator<Item = &'static Compiler> {
        static LOADED: [OnceLock<Option<Compiler>>; PATHS.len()] = [const { OnceLock::new() }; _];
        LOADED
            .iter()
            .zip(PATHS)
            .filter_map(|(it, path)| it.get_or_init(|| Compiler::at(path)).as_ref())
    }
}

/// What a cubin has to run on.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// As in `sm_90`.
    pub architecture: i32,
    /// The CUDA release that the driver belongs to.
    pub driver_version: (i32, i32),
}

impl Target {
    /// The architecture that `compiler` should build for, if its cubins can run here. A driver
    /// takes those of its own major release or an older one, and a GPU those of its own major
    /// architecture up to its own minor one.
    fn architecture_for(&self, compiler: &Compiler) -> Option<i32> {
        let runs =
            |known: &i32| known / 10 == self.architecture / 10 && *known <= self.architecture;
        let best = compiler.architectures.iter().copied().filter(runs).max();
        best.filter(|_| compiler.version.0 <= self.driver_version.0)
    }

    fn no_compiler(&self) -> Error {
        let describe = |Compiler { version: (major, minor), architectures, .. }: &Compiler| {
            let (oldest, newest) = (architectures.first(), architectures.last());
            format!("{major}.{minor} (sm_{} to sm_{})", oldest.unwrap_or(&0), newest.unwrap_or(&0))
        };
        let mut found: Vec<String> = Compiler::installed().map(describe).collect();
        found.sort();
        found.dedup();
        let (architecture, (major, minor)) = (self.architecture, self.driver_version);
        Error::SetUp(format!(
            "compiling for this GPU needs an NVRTC that knows sm_{architecture}, of no later major \
             version than the driver's CUDA {major}.{minor}, but found {}. Install one, from the \
             CUDA toolkit or from PyPI, and add the folder of its libnvrtc.so to LD_LIBRARY_PATH.",
            if found.is_empty() { "none".into() } else { found.join(" and ") }
        ).into())
    }

    /// Compiles `text` unless the cache has it, and gives the cubin to `load`.
    pub(crate) fn load<T>(&self, text: &str, load: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
        let options = |architecture: i32| {
            let common = ["--std=c++17", "-w"].iter().chain(Dialect::Cuda.options());
            let own = format!("--gpu-architecture=sm_{architecture}");
            [own].into_iter().chain(common.map(|option| option.to_string())).collect::<Vec<_>>()
        };
        let compile = || {
            let suitable = |compiler| Some((compiler, self.architecture_for(compiler)?));
            let (compiler, architecture) =
                Compiler::installed().find_map(suitable).ok_or_else(|| self.no_compiler())?;
            stack::with_room(STACK_BYTES, || compile(&compiler.nvrtc, text, &options(architecture)))
        };
        disk_cache::load(
            &format!("{}\n{text}", options(self.architecture).join(" ")),
            "cubin",
            compile,
            load,
        )
    }
}

fn compile(nvrtc: &Nvrtc, text: &str, options: &[String]) -> Result<Vec<u8>> {
    let c_string = |text: &str| CString::new(text).expect("emitted text has no NUL");
    let (text, options): (_, Vec<CString>) =
        (c_string(text), options.iter().map(|option| c_string(option)).collect());
    let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
    let (mut program, mut len) = (0, 0);
    // SAFETY: the strings outlive the calls, and the output has the size that NVRTC asked for.
    let (status, output) = unsafe {
        if (nvrtc.nvrtcCreateProgram)(
            &mut program,
            text.as_ptr(),
            c"kernel.cu".as_ptr(),
            0,
            null(),
            null(),
        ) != 0
        {
            return Err(Error::OutOfMemory);
        }
        let status = (nvrtc.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
        let (size, get) = match status {
            0 => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            _ => (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog),
        };
        size(program, &mut len);
        let mut output = vec![0; len.max(1)];
        let fetched = get(program, output.as_mut_ptr());
        (nvrtc.nvrtcDestroyProgram)(&mut program);
        (status | fetched, output)
    };
    if status == 0 {
        return Ok(output);
    }
    let log = String::from_utf8_lossy(&output[..output.len().min(2000)]);
    Err(Error::SetUp(
        format!("NVRTC failed (error {status}): {}", log.trim_end_matches('\0')).into(),
    ))
}
