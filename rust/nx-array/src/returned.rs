//! The results of a `kernel!`.

use crate::error::raw_answer;
use crate::{Answer, Element, Error, Result, sys};
use ocaml_interop::{BoxRoot, OCaml, OCamlFloat, OCamlRuntime, RawOCaml, ToOCaml};
use sealed::Sealed;
use std::ffi::c_int;

mod sealed {
    pub trait Sealed {}
}

type Outcome<T> = std::result::Result<T, Answer>;

/// The `T` of a [`kernel!`](crate::kernel!) that is declared `-> Result<T>`. Unless that is `()`,
/// OCaml gets a `(t, Nx_array.answer) result`. Only this crate implements it.
///
/// | `T` | `t` |
/// | --- | --- |
/// | `i64`; `f64` or `f32`; `bool` | `int`; `float`; `bool` |
/// | `Vec<E>`, of any [`Element`] | a fresh `Nx_array.t` of one axis |
/// | `(Vec<usize>, Vec<E>)` | one of that shape, with those elements in C order |
///
/// ```no_run
/// use nx_array::In;
///
/// nx_array::kernel! {
///     /// `external unique : ints -> (ints, Nx_array.answer) result = "my_unique"`
///     fn my_unique(x: In<i32>) -> Result<Vec<i32>> {
///         let mut values = vec![0; x.numel()];
///         x.copy_to_slice(&mut values)?;
///         values.sort_unstable();
///         values.dedup();
///         Ok(values)
///     }
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(
    message = "a kernel cannot return `{Self}`",
    note = "write `-> Result<T>`, where `T` is `()`, `i64`, `f64`, `f32`, `bool`, a `Vec` of \
            elements, or a shape and such a `Vec`"
)]
pub trait Returned: Sealed + Sized {
    /// The external's result, which is current.
    #[doc(hidden)]
    fn to_raw(outcome: Outcome<Self>, cr: &mut OCamlRuntime) -> Result<RawOCaml>;
}

impl Sealed for () {}

impl Returned for () {
    fn to_raw(outcome: Outcome<()>, _: &mut OCamlRuntime) -> Result<RawOCaml> {
        Ok(raw_answer(outcome))
    }
}

/// # Safety
/// `value` is current.
unsafe fn as_result(cr: &mut OCamlRuntime, value: Outcome<RawOCaml>) -> RawOCaml {
    // SAFETY: the caller's promise, and each value is rooted before the allocation.
    unsafe {
        let root = |raw| -> BoxRoot<()> { OCaml::new(cr, raw).root() };
        let rooted = value.map(root).map_err(|answer| root(raw_answer(Err(answer))));
        let result: OCaml<std::result::Result<(), ()>> = rooted.to_ocaml(cr);
        result.raw()
    }
}

fn int(n: i64) -> Result<RawOCaml> {
    let raw = n.checked_mul(2).map(|even| even as RawOCaml | 1);
    raw.ok_or_else(|| Error::Invalid(format!("a kernel's result, {n}, does not fit an OCaml int")))
}

fn float(cr: &mut OCamlRuntime, x: f64) -> Result<RawOCaml> {
    let boxed: OCaml<OCamlFloat> = x.to_ocaml(cr);
    // SAFETY: it goes straight to `as_result`.
    Ok(unsafe { boxed.raw() })
}

#[inline]
fn array<E: Element>(cr: &mut OCamlRuntime, shape: &[usize], elements: &[E]) -> Result<RawOCaml> {
    let count = shape.iter().try_fold(1usize, |count, &extent| count.checked_mul(extent));
    let (Ok(rank), true) = (c_int::try_from(shape.len()), count == Some(elements.len())) else {
        let len = elements.len();
        return Err(Error::Invalid(format!(
            "a kernel returned {len} elements for shape {shape:?}"
        )));
    };
    let (dtype, mut exception) = (E::DTYPE as c_int, 0);
    // SAFETY: the lock is held, and there is an element for each index. An extent that is negative
    // as an `i64` is refused. The call leaves a current exception if it returns unit.
    unsafe {
        let (shape, elements) = (shape.as_ptr().cast(), elements.as_ptr().cast());
        match sys::nx_array_of_elements(dtype, rank, shape, elements, &mut exception) {
            ocaml_sys::UNIT => Err(Error::raised(cr, exception)),
            array => Ok(array),
        }
    }
}

macro_rules! returned {
    ($([$($generics:tt)*] $T:ty = |$cr:ident, $value:pat_param| $raw:expr;)*) => {$(
        impl<$($generics)*> Sealed for $T {}

        impl<$($generics)*> Returned for $T {
            fn to_raw(outcome: Outcome<Self>, $cr: &mut OCamlRuntime) -> Result<RawOCaml> {
                let raw = match outcome {
                    Ok($value) => Ok($raw?),
                    Err(answer) => Err(answer),
                };
                // SAFETY: it has just been made.
                Ok(unsafe { as_result($cr, raw) })
            }
        }
    )*};
}

returned! {
    [] i64 = |cr, n| int(n);
    [] bool = |cr, truth| int(truth.into());
    [] f64 = |cr, x| float(cr, x);
    [] f32 = |cr, x| float(cr, x.into());
    [E: Element] Vec<E> = |cr, elements| array(cr, &[elements.len()], &elements);
    [E: Element] (Vec<usize>, Vec<E>) = |cr, (shape, elements)| array(cr, &shape, &elements);
}
