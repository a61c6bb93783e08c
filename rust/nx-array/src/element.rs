use crate::Dtype;
use nx_array_core::element::Scalar;

/// The Rust type of a dtype's elements. Each admits every bit pattern.
///
/// | dtypes | types |
/// | --- | --- |
/// | floats | `f64`, `f32`, [`f16`](struct@crate::f16), [`bf16`](crate::bf16) |
/// | minifloats | [`F8E4M3`](crate::F8E4M3), [`F8E5M2`](crate::F8E5M2), [`F4E2M1`](crate::F4E2M1) |
/// | a scale | [`F8E8M0`](crate::F8E8M0) |
/// | integers | `i64` to `i8`, `u64` to `u8`, [`I4`](crate::I4), [`U4`](crate::U4) |
/// | complex | [`Complex<f64>`](crate::Complex), `Complex<f32>` |
/// | complex, with the feature `num-complex` | that crate's too, and `From` between the two |
/// | truth values | [`Bool`](crate::Bool), [`Bit`](crate::Bit) |
///
/// The supertrait is not part of the stable interface, and no other type can implement it:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy)]
/// struct Page([u8; 4096]);
/// # unsafe impl bytemuck::Zeroable for Page {}
/// # unsafe impl bytemuck::Pod for Page {}
///
/// impl nx_array_core::element::Scalar for Page {
///     const DTYPE: nx_array::Dtype = nx_array::Dtype::Uint8;
/// #   type Hub = i32;
/// #   fn widen(self) -> i32 { 0 }
/// #   fn from_f32(_: f32) -> Page { Page([0; 4096]) }
/// #   fn from_f64(_: f64) -> Page { Page([0; 4096]) }
/// #   fn from_i64(_: i64) -> Page { Page([0; 4096]) }
/// #   fn from_u64(_: u64) -> Page { Page([0; 4096]) }
/// }
/// ```
pub trait Element: Scalar {
    /// The dtype that holds this type.
    fn dtype() -> Dtype {
        Self::DTYPE
    }

    /// Converts as OCaml's `Ops.cast` does. It is also the way into and out of the narrow types.
    ///
    /// ```standalone_crate
    /// use nx_array::{Element, F8E4M3, I4};
    ///
    /// assert_eq!(500.0f32.cast::<F8E4M3>().cast::<f32>(), 448.0);
    /// assert_eq!(13i32.cast::<I4>().cast::<i32>(), -3);
    /// ```
    #[inline(always)]
    fn cast<T: Element>(self) -> T {
        self.convert()
    }
}

impl<T: Scalar> Element for T {}

/// Stands for whichever dtype an operand has, so that one kernel can serve several.
///
/// ```no_run
/// use nx_array::{Any, In, Out, with_float};
///
/// nx_array::kernel! {
///     fn my_halve(y: Out<Any>, x: In<Any>) {
///         with_float!(x.dtype(), T => y.cast::<T>().map(&x.cast::<T>(), |x| x / 2.0))
///     }
/// }
/// # fn main() {}
/// ```
pub enum Any {}

/// Evaluates an expression with a name for the type that `Ops` computes a float dtype in: `f64` for
/// `Float64`, and `f32` for all the others. For any other dtype it is
/// [`Answer::WrongDtype`](crate::Answer::WrongDtype). Only that dtype is looked at. See [`Any`] and
/// [`along`](crate::along()) for examples.
#[macro_export]
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $crate::__private::computed_as($dtype) {
            $crate::Dtype::Float64 => {
                type $T = f64;
                $body
            }
            $crate::Dtype::Float32 => {
                type $T = f32;
                $body
            }
            _ => $crate::Result::Err($crate::Answer::WrongDtype.into()),
        }
    };
}

/// An [`Element`], or [`Any`].
pub trait ElementOrAny: crate::sealed::Sealed + 'static {
    #[doc(hidden)]
    const REQUIRED: Option<Dtype>;
}

impl<T: Element> crate::sealed::Sealed for T {}
impl<T: Element> ElementOrAny for T {
    const REQUIRED: Option<Dtype> = Some(T::DTYPE);
}

impl crate::sealed::Sealed for Any {}
impl ElementOrAny for Any {
    const REQUIRED: Option<Dtype> = None;
}
