//! Passing the door.

use crate::operand::{Source, Unviewed};
use crate::{Answer, Error, Operands, Result, sys};
use nx_array_core::abi::OpaqueDescriptor;
use nx_array_core::error::ANSWERS;
use nx_array_core::{Dtype, MAX_OPERANDS};
use ocaml_interop::OCamlRuntime;
use std::ffi::{c_int, c_void};
use std::iter::repeat_n;

/// Claims on operands, which end when it drops.
#[doc(hidden)]
pub struct Admission<'rt> {
    _lock: &'rt mut OCamlRuntime,
    operands: Vec<OpaqueDescriptor>,
}

/// Hands the door one array after another.
struct Supplier<'a> {
    cr: &'a OCamlRuntime,
    sources: &'a [&'a Source],
    /// How many of the first source's arrays have been handed over.
    taken: usize,
}

unsafe extern "C" fn supply(context: *mut c_void, _: c_int, operand: *mut sys::Operand) -> c_int {
    // SAFETY: the door calls this with our supplier and the lock, once for each array that the
    // sources hold, and each is read through its root.
    unsafe {
        let supplier = &mut *context.cast::<Supplier>();
        while supplier.taken == supplier.sources[0].elements.unwrap_or(1) {
            (supplier.sources, supplier.taken) = (&supplier.sources[1..], 0);
        }
        let source = supplier.sources[0];
        let held = source.root.get(supplier.cr).raw();
        let array = source
            .elements
            .map_or(held, |_| ocaml_sys::field(held, supplier.taken).read_volatile());
        supplier.taken += 1;
        let dtype = source.dtype.map_or_else(|| sys::nx_array_dtype(array), |dtype| dtype as c_int);
        // A value that is not an array is passed on, for the door to report.
        if dtype != sys::NOT_AN_ARRAY && Dtype::from_code(dtype.into()).is_none() {
            // The installed library is newer than this crate.
            return Answer::Declined as c_int;
        }
        operand.write(sys::Operand { array, dtype, written: source.written.into() });
        0
    }
}

/// Runs `work` with the lock released, and retakes it even after a panic.
///
/// # Safety
/// The lock is held, and `work` touches no OCaml value.
unsafe fn released<R>(work: impl FnOnce() -> R) -> R {
    struct Released;
    impl Drop for Released {
        fn drop(&mut self) {
            // SAFETY: made only just after the lock was released.
            unsafe { sys::nx_acquire_lock() };
        }
    }
    // SAFETY: the caller's promise.
    unsafe { sys::nx_release_lock() };
    let _retaken = Released;
    work()
}

impl<'rt> Admission<'rt> {
    pub fn new(cr: &'rt mut OCamlRuntime, sources: &[&Source]) -> Result<Admission<'rt>> {
        let installed = sys::nx_abi_version();
        if installed < sys::ABI_VERSION {
            return Err(Error::Invalid(format!(
                "the crate nx-array needs version {} of the door, but the OCaml library nx_array \
                 has {installed}: upgrade it",
                sys::ABI_VERSION
            )));
        }
        let count: usize = sources.iter().map(|source| source.elements.unwrap_or(1)).sum();
        let n = c_int::try_from(count).map_err(|_| Answer::ShapeMismatch)?;
        let mut operands: Vec<OpaqueDescriptor> = Vec::new();
        operands.try_reserve_exact(count).map_err(|_| Error::OutOfMemory)?;
        let (mut supplier, mut exception) = (Supplier { cr, sources, taken: 0 }, 0);
        // SAFETY: the lock is held, and the vector has room. Its descriptors never move.
        unsafe {
            match sys::nx_try_read_each(
                n,
                supply,
                (&raw mut supplier).cast(),
                operands.as_mut_ptr(),
                &mut exception,
            ) {
                0 => operands.set_len(count),
                sys::RAISED => return Err(Error::raised(cr, exception)),
                code => {
                    return Err((*ANSWERS.get(code as usize).unwrap_or(&Answer::Declined)).into());
                }
            }
        }
        let each = |source: &&Source| repeat_n(source.is_apart, source.elements.unwrap_or(1));
        let mut wishes = sources.iter().flat_map(each).zip(&operands);
        let overlaps = wishes.any(|(is_apart, operand)| is_apart && operand.public.alias != 0);
        let admission = Admission { _lock: cr, operands };
        if overlaps { Err(Answer::Overlapping.into()) } else { Ok(admission) }
    }

    /// # Safety
    /// `work` touches no OCaml value.
    pub unsafe fn released<R>(&mut self, work: impl FnOnce(&mut Unviewed) -> R) -> R {
        // SAFETY: `self` has the lock; the rest is the caller's promise.
        unsafe { released(|| work(&mut Unviewed(self.operands.iter()))) }
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        // SAFETY: these were admitted, on this thread, which holds the lock.
        unsafe {
            sys::nx_done(self.operands.len() as c_int, self.operands.as_mut_ptr());
            if self.operands.len() > MAX_OPERANDS {
                released(|| drop(std::mem::take(&mut self.operands)));
            }
        }
    }
}

/// Claims on a kernel's operands. They end when it drops.
///
/// A view cannot outlive its claim:
///
/// ```compile_fail,E0505
/// # use nx_array::{OCamlArray, claim, read};
/// # use ocaml_interop::{OCamlRef, OCamlRuntime};
/// fn first(cr: &mut OCamlRuntime, x: OCamlRef<OCamlArray>) -> nx_array::Result<f32> {
///     let x = read::<f32>(cr, x);
///     let mut claim = claim(cr, x)?;
///     let x = claim.views();
///     drop(claim);
///     Ok(x.get([0]))
/// }
/// ```
///
/// nor leave the closure that it was lent to:
///
/// ```compile_fail,E0521
/// # use nx_array::{Claim, In, Operand};
/// fn keep(claim: &mut Claim<Operand<In<'static, f32>>>, kept: &mut Vec<In<'static, f32>>) {
///     claim.run(|x| kept.push(x));
/// }
/// ```
pub struct Claim<'rt, O> {
    admission: Admission<'rt>,
    operands: O,
}

/// Passes the door with all the operands or none, and waits for the work pending on them.
///
/// ```no_run
/// use nx_array::{Answer, OCamlArray, catch, claim, read, write};
/// use ocaml_interop::{OCaml, OCamlException, OCamlRuntime};
///
/// /// `external square : t -> t -> (Nx_array.answer, exn) result = "my_square"`
/// #[ocaml_interop::export]
/// pub fn my_square(
///     cr: &mut OCamlRuntime,
///     y: OCaml<OCamlArray>,
///     x: OCaml<OCamlArray>,
/// ) -> OCaml<Result<Answer, OCamlException>> {
///     let operands = (write::<f32>(cr, &y), read::<f32>(cr, &x));
///     catch(cr, |cr| claim(cr, operands)?.run(|(y, x)| y.map(&x, |x| x * x)))
/// }
/// # fn main() {}
/// ```
///
/// # Errors
/// The door's refusal, or the exception that ended the wait. Either way nothing is claimed.
pub fn claim<O: Operands>(cr: &mut OCamlRuntime, operands: O) -> Result<Claim<'_, O>> {
    let mut sources = Vec::new();
    operands.list(&mut sources);
    Ok(Claim { admission: Admission::new(cr, &sources)?, operands })
}

impl<O: Operands> Claim<'_, O> {
    /// Runs `kernel` on the views, with the domain lock released.
    pub fn run<R>(&mut self, kernel: impl for<'c> FnOnce(O::Views<'c>) -> R + Send) -> R {
        // SAFETY: the descriptors are these operands'. Roots and the runtime are not `Send`, so
        // `kernel` has none.
        unsafe { self.admission.released(|admitted| kernel(self.operands.views(admitted))) }
    }

    /// The views, with the domain lock still held: for work that takes microseconds.
    pub fn views(&mut self) -> O::Views<'_> {
        // SAFETY: the descriptors are these operands'.
        unsafe { self.operands.views(&mut Unviewed(self.admission.operands.iter())) }
    }
}
