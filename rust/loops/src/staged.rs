//! Running a loop that is compiled for other dtypes than its operands have.

use crate::convert::{Conversion, ConversionBlock};
use crate::simd::{READ_AHEAD, prefetch_bytes};
use crate::{Body, Context, Work};
use nx_array_core::{Dtype, Result, View};

/// Runs `body` over the operands, of which so many come first and are outputs. It is given operand
/// k as `wanted(k)`, through a block if that takes a conversion. Each of the `MOST` operands that
/// there may be costs a block of stack.
pub fn each_run_as<const MOST: usize>(
    (context, work): (&Context, Work),
    (operands, outputs): (&[View], usize),
    wanted: impl Fn(usize) -> Dtype,
    body: &Body,
) -> Result<()> {
    let mut conversions = [None; MOST];
    for (k, (slot, operand)) in conversions.iter_mut().zip(operands).enumerate() {
        let (own, wanted) = (operand.dtype(), wanted(k));
        let (from, to) = if k < outputs { (wanted, own) } else { (own, wanted) };
        *slot = (from != to).then(|| Conversion::new(from, to));
    }
    let (conversions, level) = (&conversions[..operands.len()], context.level);
    if conversions.iter().all(Option::is_none) {
        return context.each_run_of(work, operands, outputs, body);
    }
    // If a converted input has the results' dtype, they overwrite its block, which is faster than
    // using one more.
    let reused =
        (outputs..operands.len()).find(|&k| conversions[k].is_some() && wanted(k) == wanted(0));
    let widest = (0..operands.len()).map(|k| wanted(k).width()).max().unwrap_or(1);
    let block = size_of::<ConversionBlock>() / widest;
    context.each_run_of(work, operands, outputs, &|runs, len| {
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
                    Some(conversion) if k >= outputs => unsafe {
                        // Memory would idle between the conversions.
                        let bytes = count * operands[k].dtype().width();
                        prefetch_bytes(run(k).wrapping_add(READ_AHEAD), bytes);
                        conversion.run(level, staged[k], run(k), count)
                    },
                    Some(_) => {}
                }
            }
            body(&staged[..runs.len()], count);
            for (k, conversion) in conversions[..outputs].iter().enumerate() {
                // SAFETY: as above.
                conversion.inspect(|it| unsafe { it.run(level, run(k), staged[k], count) });
            }
        }
    })
}
