//! Filling a vector with evenly spaced numbers.

use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::launch::{BuiltIn, Generated, Submission};
use crate::parameters::{Parameters, first_index};
use crate::rounding::parts;
use nx_array_core::{Dtype, Result, View};
use nx_array_device::Queue;
use nx_array_kernel::Program;
use nx_array_kernel::body::{Body, add, lt, number};
use nx_array_kernel::ir::{I64, Type};
use nx_array_kernel::traced::{Symbolic, Traced, trace};
use nx_array_memory::ledger::Touch;
use nx_array_ops::progression::{Progression, float_at, integer_at};

/// Elements for each thread.
const TURNS: i64 = 8;

/// The words are the output, its first position, its length, and the progression's own.
fn program(dtype: Dtype, is_of_floats: bool) -> Result<Program> {
    let (mut parameters, mut body) = (Parameters::default(), Body::default());
    let output = parameters.array(Type::Scalar(dtype), true);
    let (first, len) = (parameters.value("first", &I64), parameters.value("len", &I64));
    let given = match is_of_floats {
        true => parameters.values("given", &Type::Scalar(Dtype::Float64), 4),
        false => parameters.values("given", &I64, 2),
    };
    let start = body.bind("start", first_index(&I64, TURNS));
    for turn in 0..TURNS {
        let index = body.bind("index", add(&start, &number(&len, turn * GROUP)));
        body.when(&lt(&index, &len), |body| {
            let value = trace(body, || match is_of_floats {
                true => {
                    let given = std::array::from_fn(|k| Traced::<f64>::of_expr(&given[k]));
                    float_at(given, Traced::of_expr(&index)).to_expr()
                }
                false => {
                    let given = std::array::from_fn(|k| Traced::<i64>::of_expr(&given[k]));
                    integer_at(given, Traced::of_expr(&index)).to_expr()
                }
            });
            body.set(&output.at(&add(&first, &index))?, &value);
            Ok(())
        })?;
    }
    parameters.program("progression", body)
}

impl Gpu {
    /// As the host's `progression`, on a view of this GPU.
    pub fn progression(&'static self, dst: View, progression: Progression) -> Result<()> {
        assert!(dst.is_writable() && dst.is_contiguous() && dst.numel() > 0);
        let mut words = vec![dst.base() as u64, 0, dst.offset() as u64, dst.numel() as u64];
        match progression {
            Progression::Integers(given) => words.extend(given.map(|n| n as u64)),
            Progression::Floats(given) => words.extend(given.map(f64::to_bits)),
        }
        let is_of_floats = matches!(progression, Progression::Floats(_));
        let key = vec![BuiltIn::Progression as i64, dst.dtype() as i64, is_of_floats.into()];
        let generate = || program(dst.dtype(), is_of_floats);
        let kernel = Generated { variants: &self.built_ins, key, generate: &generate };
        let (groups, touches) = (parts(dst.numel(), TURNS * GROUP), [Touch::of(&dst)]);
        let submission = Submission::In(Queue::MAIN);
        // SAFETY: it writes only the view's elements.
        unsafe { self.launch_generated(kernel, groups, &words, &touches, submission) }
    }
}
