//! Running a loop that is compiled for other dtypes than its operands have.

use crate::convert::{Conversion, ConversionBlock};
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::{Body, Context, Work};

/// Runs `body` over the operands, of which the first is the output. It is given operand k as
/// `wanted(k)`, through a block if that takes a conversion. Each of the `MOST` operands that
/// there may be costs a block of stack.
pub(crate) fn each_run_as<const MOST: usize>(
    (context, work): (&Context, Work),
    operands: &[View],
    wanted: impl Fn(usize) -> Dtype,
    body: &Body,
) -> Result<()> {
    let mut conversions = [None; MOST];
    for (k, (slot, operand)) in conversions.iter_mut().zip(operands).enumerate() {
        let (own, wanted) = (operand.dtype(), wanted(k));
        let (from, to) = if k == 0 { (wanted, own) } else { (own, wanted) };
        *slot = (from != to).then(|| Conversion::new(from, to));
    }
    let (conversions, level) = (&conversions[..operands.len()], context.level);
    if conversions.iter().all(Option::is_none) {
        return context.each_run_of(work, operands, 1, body);
    }
    // If a converted input has the results' dtype, they overwrite its block, which is faster than
    // using one more.
    let reused = (1..operands.len()).find(|&k| conversions[k].is_some() && wanted(k) == wanted(0));
    let widest = (0..operands.len()).map(|k| wanted(k).width()).max().unwrap_or(1);
    let block = size_of::<ConversionBlock>() / widest;
    context.each_run_of(work, operands, 1, &|runs, len| {
        let mut blocks = [const { ConversionBlock::new() }; MOST];
        let mut staged = blocks.each_mut().map(ConversionBlock::as_ptr);
        staged[0] = staged[reused.unwrap_or(0)];
        for first in (0..len).step_by(block) {
            let count = block.min(len - first);
            let run = |k: usize| runs[k].wrapping_add(first * operands[k].dtype().width());
            for (k, conversion) in conversions.iter().enumerate() {
                match conversion {
                    None => staged[k] = run(k),
                    // SAFETY: the run has `count` elements left, and a block holds them.
                    Some(conversion) if k > 0 => unsafe {
                        conversion.run(level, staged[k], run(k), count)
                    },
                    Some(_) => {}
                }
            }
            body(&staged[..runs.len()], count);
            if let Some(conversion) = &conversions[0] {
                // SAFETY: as above.
                unsafe { conversion.run(level, run(0), staged[0], count) };
            }
        }
    })
}
