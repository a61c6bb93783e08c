//! Elementwise operations. Each is one line of the table below.

use crate::convert::{BLOCK, Block, Conversion};
use nx_array_core::element::{Bool, Complex, Scalar, bf16};
use nx_array_core::in_family;
use nx_array_core::number::{Arithmetic, Ordered, computed_as};
use nx_array_core::{Dtype, Error, Kind, Result, View, invalid};
use nx_array_loops::{Context, Level, blocks};

/// An [`nx_array_loops::Body`] for one computed dtype.
type Kernel = unsafe fn(Level, &[*mut u8], usize);

macro_rules! kernel {
    (|$inputs:tt: $types:ty| $value:expr) => {
        // SAFETY: a `Kernel` is called on runs of the dtypes that it was chosen for.
        (|level, runs, len| unsafe {
            blocks::map(
                level,
                runs,
                len,
                #[inline(always)]
                |$inputs: $types| $value,
            )
        }) as Kernel
    };
}

/// Inputs that are stored as `bfloat16`, and read as `f32`. That takes one shift, so doing it in
/// the kernel's own loop is much faster than converting blocks.
#[derive(Clone, Copy)]
struct Widened<const N: usize>([f32; N]);

impl<const N: usize> blocks::Inputs for Widened<N> {
    type Runs = [*const u16; N];
    const NARROWEST: usize = 2;

    #[inline(always)]
    fn runs(addresses: &[*mut u8]) -> Self::Runs {
        std::array::from_fn(|k| addresses[k].cast_const().cast())
    }

    #[inline(always)]
    unsafe fn read(runs: Self::Runs, i: usize) -> Self {
        let mut values = [0.0; N];
        for (value, run) in values.iter_mut().zip(runs) {
            // SAFETY: the caller's promise.
            *value = f32::from_bits(u32::from(unsafe { run.add(i).read() }) << 16);
        }
        Widened(values)
    }
}

/// The commonest operations on `bfloat16`, with no pass to convert.
fn fused_bfloat16(op: Op) -> Option<Kernel> {
    macro_rules! fused {
        ($method:ident) => {
            Some(kernel!(|x: Widened<2>| x.0[0].$method(x.0[1]).convert::<bf16>()))
        };
    }
    match op {
        Op::Add => fused!(add),
        Op::Sub => fused!(sub),
        Op::Mul => fused!(mul),
        Op::Div => fused!(div),
        _ => None,
    }
}

macro_rules! operations {
    ($T:ident; $($op:ident $name:literal, $family:tt, |$inputs:tt: $types:ty| $value:expr;)*) => {
        /// In the order of the OCaml side's type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($op),* }

        pub const OPS: &[Op] = &[$(Op::$op),*];

        impl Op {
            pub fn name(self) -> &'static str {
                match self { $(Op::$op => concat!("Ops.", $name)),* }
            }

            #[inline]
            fn kernel(self, computed: Dtype) -> Option<Kernel> {
                match self.meaning(computed) {
                    Op::Abs if computed == Dtype::Bool => Some(kernel!(|(a,): (Bool,)| Bool::new(a.get()))),
                    $(Op::$op => operations!(@choose $family computed, $T => kernel!(|$inputs: $types| $value))),*
                }
            }
        }
    };
    (@choose [$($listed:tt)*] $($rest:tt)*) => { in_family!([$($listed)*] $($rest)*) };
    (@choose $family:ident $($rest:tt)*) => { in_family!($family, $($rest)*) };
}

operations! { T;
    Add "add", arithmetic, |(a, b): (T, T)| a.add(b);
    Sub "sub", arithmetic, |(a, b): (T, T)| a.sub(b);
    Mul "mul", arithmetic, |(a, b): (T, T)| a.mul(b);
    Div "div", arithmetic, |(a, b): (T, T)| a.div(b);
    Minimum "minimum", ordered, |(a, b): (T, T)| Ordered::minimum(a, b);
    Maximum "maximum", ordered, |(a, b): (T, T)| Ordered::maximum(a, b);
    Neg "neg", arithmetic, |(a,): (T,)| a.neg();
    Abs "abs", arithmetic, |(a,): (T,)| Arithmetic::abs(a);
    Sqrt "sqrt", floats, |(a,): (T,)| a.sqrt();
    Round "round", floats, |(a,): (T,)| a.round_ties_even();
    Equal "equal", all, |(a, b): (T, T)| Bool::new(a == b);
    Less "less", ordered, |(a, b): (T, T)| Bool::new(a.less(b));
    Where "where", [Uint8 u8, Uint16 u16, Uint32 u32, Uint64 u64, Complex64 Complex<f32>, Complex128 Complex<f64>],
        |(mask, a, b): (Bool, T, T)| if mask.get() { a } else { b };
}

/// The error for an operation that means nothing for a dtype.
#[cold]
pub(crate) fn meaningless(name: &str, dtype: Dtype) -> Error {
    let why = match dtype.kind() {
        Kind::Boolean => "cast it to an integer first",
        Kind::Complex => "complex numbers have no order",
        _ => "cast it to a float first",
    };
    invalid!("{} is not defined for {dtype}: {why}", name.trim_start_matches("Ops."))
}

impl Op {
    /// On truth values, as in NumPy, a sum is "or" and a product is "and".
    #[inline]
    pub fn meaning(self, dtype: Dtype) -> Op {
        match (self, dtype.kind()) {
            (Op::Add, Kind::Boolean) => Op::Maximum,
            (Op::Mul, Kind::Boolean) => Op::Minimum,
            _ => self,
        }
    }

    /// `where` only moves bits, so one dtype of each width and alignment serves.
    #[inline]
    fn computed(self, dtype: Dtype) -> Dtype {
        match (self, dtype.width()) {
            (Op::Where, 1) => Dtype::Uint8,
            (Op::Where, 2) => Dtype::Uint16,
            (Op::Where, 4) => Dtype::Uint32,
            (Op::Where, 8) if dtype != Dtype::Complex64 => Dtype::Uint64,
            _ => computed_as(dtype),
        }
    }

    /// The dtype of the result, when that of the last input is `dtype`.
    #[inline]
    pub fn result(self, dtype: Dtype) -> Result<Dtype> {
        self.kernel(self.computed(dtype)).ok_or_else(|| meaningless(self.name(), dtype))?;
        Ok(self.result_if_defined(dtype))
    }

    #[inline]
    fn result_if_defined(self, dtype: Dtype) -> Dtype {
        if matches!(self, Op::Equal | Op::Less) { Dtype::Bool } else { dtype }
    }
}

/// Stores `op` of `operands[1..]`, which broadcast, in `operands[0]`.
#[inline]
pub fn elementwise(context: &Context, op: Op, operands: &[View]) -> Result<()> {
    let (dtype, level) = (operands[operands.len() - 1].dtype(), context.level);
    let computed = op.computed(dtype);
    let kernel = op.kernel(computed).ok_or_else(|| meaningless(op.name(), dtype))?;
    let values = &operands[if op == Op::Where { 2 } else { 1 }..];
    assert!(
        values.iter().all(|value| value.dtype() == dtype)
            && operands[0].dtype() == op.result_if_defined(dtype)
    );
    let direct = match dtype {
        _ if computed.width() == dtype.width() => Some(kernel),
        Dtype::Bfloat16 => fused_bfloat16(op),
        _ => None,
    };
    if let Some(kernel) = direct {
        // SAFETY: the runs' elements are those that the kernel was chosen for, as checked above.
        return context.each_run(operands, 1, &|runs, len| unsafe { kernel(level, runs, len) });
    }
    through_blocks(context, kernel, computed, operands)
}

/// Runs the kernel of a wider dtype, converting a block at a time.
fn through_blocks(
    context: &Context,
    kernel: Kernel,
    computed: Dtype,
    operands: &[View],
) -> Result<()> {
    let (dtype, level) = (operands[operands.len() - 1].dtype(), context.level);
    let (widen, narrow) = (Conversion::new(dtype, computed), Conversion::new(computed, dtype));
    let is_test = operands[0].dtype() != dtype;
    // SAFETY: each block holds `count` computed elements, and the runs `len` of their own dtypes.
    context.each_run(operands, 1, &|runs, len| unsafe {
        let mut blocks = [Block::new(), Block::new()];
        let [a, b] = blocks.each_mut().map(Block::as_ptr);
        for first in (0..len).step_by(BLOCK) {
            let count = BLOCK.min(len - first);
            for (block, run) in [a, b].into_iter().zip(&runs[1..]) {
                widen.run(level, block, run.add(first * dtype.width()), count);
            }
            kernel(level, &[if is_test { runs[0].add(first) } else { a }, a, b], count);
            if !is_test {
                narrow.run(level, runs[0].add(first * dtype.width()), a, count);
            }
        }
    })
}
