//! Compiling CUDA source to a cubin. NVRTC is loaded only when the cache misses.

use crate::driver::{Handle, api};
use nx_array_core::{Error, Result};
use nx_array_kernel::cache;
use nx_array_kernel::emit::Dialect;
use std::ffi::{CString, c_char, c_int};
use std::ptr::null;
use std::sync::OnceLock;

api!(Nvrtc {
    nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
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

fn compile(text: &str, options: &[String]) -> Result<Vec<u8>> {
    static NVRTC: OnceLock<Result<Nvrtc, String>> = OnceLock::new();
    let nvrtc = NVRTC.get_or_init(|| Nvrtc::load(&PATHS)).as_ref().map_err(|why| {
        Error::System(format!(
            "{why}. Install the CUDA toolkit's NVRTC, or add its folder to LD_LIBRARY_PATH."
        ))
    })?;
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
    Err(Error::System(format!("NVRTC failed (error {status}): {}", log.trim_end_matches('\0'))))
}

/// `architecture` is as in `sm_90`.
pub(crate) fn cubin(text: &str, architecture: i32) -> Result<Vec<u8>> {
    let mut options =
        vec![format!("--gpu-architecture=sm_{architecture}"), "--std=c++17".into(), "-w".into()];
    options.extend(Dialect::Cuda.options().iter().map(|option| option.to_string()));
    cache::compiled(&format!("{}\n{text}", options.join(" ")), "cubin", || compile(text, &options))
}
