//! Batches of small products.
//!
//! Many products are staged together, so that each lane of a register has one of its own. Then no
//! lane is idle, and no product pays for a call. Each sum takes its terms in order.

use super::interleaved_loop::{Products, Staged};
use super::microkernel::Microkernel;
use super::staging::{Part, Stager, room};
use crate::sharing::even_part;
use nx_array_core::Result;
use nx_array_loops::Context;
use nx_array_loops::simd::CACHE_LINE;
use nx_array_ops::product::{LEFT, Matrices, Matrix, OUT, Product, RIGHT};

/// Each element is transposed once, so a product whose matrices are this large is faster by itself.
const LARGE_BYTES: usize = 3 << 10;
const FEWEST_PRODUCTS: i64 = 8;
/// Far less than a slab of the [`Stager`].
const MOST_TOGETHER: usize = 1024;
/// The staged products stay in the first cache, if a cache line of each element fits there.
const STAGED_BYTES: usize = 24 << 10;

/// The rows and the columns of the matrix on each side.
fn sizes(&Product { rows, depth, columns, .. }: &Product) -> [[usize; 2]; 3] {
    [[rows, columns], [rows, depth], [depth, columns]]
}

fn elements(product: &Product) -> usize {
    sizes(product).iter().fold(0, |sum, [a, b]| a.saturating_mul(*b).saturating_add(sum))
}

pub(super) fn suits(product: &Product) -> bool {
    product.batch.iter().any(|axis| axis.extent >= FEWEST_PRODUCTS)
        && elements(product) < LARGE_BYTES / product.typing.computed.width()
        && !product.is_quantised()
}

/// How a matrix lies in memory: as so many *lines* of evenly spaced elements.
#[derive(Clone, Copy)]
struct Lines {
    count: usize,
    len: usize,
    /// Between lines, and within one.
    steps: [i64; 2],
    /// The elements between rows and between columns, once the lines are end to end.
    staged_steps: [usize; 2],
}

impl Lines {
    fn of(matrix: Matrix, [rows, columns]: [usize; 2]) -> Lines {
        let (steps, count, len, staged_steps) = match matrix.lies_in_rows() {
            true => (matrix.steps, rows, columns, [columns, 1]),
            false => (matrix.transposed().steps, columns, rows, [1, rows]),
        };
        let (count, len) =
            if steps[0] == steps[1] * len as i64 { (1, count * len) } else { (count, len) };
        Lines { count, len, steps, staged_steps }
    }
}

pub(super) fn multiply(context: &Context, mut product: Product) -> Result<()> {
    product.batch.sort_by_key(|axis| axis.extent);
    let (product, computed) = (&product, product.typing.computed);
    let (along, width) = (product.batch[product.batch.len() - 1], computed.width());
    let (extent, bytes) = (along.extent as usize, elements(product) * width);
    let pitch = (STAGED_BYTES / bytes)
        .clamp(1, extent.min(MOST_TOGETHER))
        .next_multiple_of(CACHE_LINE / width);
    let lines =
        [OUT, LEFT, RIGHT].map(|side| Lines::of(product.matrix(side), sizes(product)[side]));
    let (kernel, each) = (Microkernel::new(context.level, computed), extent.div_ceil(pitch));
    let groups = product.count() / extent * each;
    let tasks = context.tasks_for(product.count().saturating_mul(bytes)).min(groups);
    context.run_tasks(tasks, &|task| {
        let (stager, block) = (Stager::new(context.level, product)?, room(pitch * bytes)?);
        let mut next = block.as_ptr();
        let staged = lines.map(|Lines { count, len, staged_steps, .. }| {
            let end = next.wrapping_add(count * len * pitch * width);
            Staged {
                start: std::mem::replace(&mut next, end),
                steps: staged_steps.map(|n| n * pitch),
            }
        });
        // SAFETY: it is the block's size. The lanes past the last product then hold numbers.
        unsafe { block.as_ptr().write_bytes(0, pitch * bytes) };
        for group in even_part(groups as i64, task, tasks).map(|group| group as usize) {
            let first = group % each * pitch;
            let (count, own) =
                (pitch.min(extent - first), product.item(group / each * extent + first));
            // A line of every product is itself a matrix, with a column for each product.
            let each_line =
                |side: usize, transfer: unsafe fn(&Stager, &Matrices, usize, Part, _)| {
                    let (Lines { len, steps, .. }, mut matrices) = (lines[side], own);
                    for line in 0..lines[side].count {
                        matrices[side] = own[side].map(|matrix| Matrix {
                            first: matrix.first + line as i64 * steps[0],
                            steps: [steps[1], along.steps[side]],
                            ..matrix
                        });
                        let rows =
                            (staged[side].start.wrapping_add(line * len * pitch * width), pitch);
                        let part = Part { corner: [0; 2], size: [len, count] };
                        // SAFETY: those are elements of the group's products, and of their room.
                        unsafe { transfer(&stager, &matrices, side, part, rows) };
                    }
                };
            each_line(LEFT, Stager::read);
            each_line(RIGHT, Stager::read);
            let size = [product.rows, product.depth, product.columns];
            // SAFETY: the kernel is the level's, and a pitch is whole registers.
            unsafe { (kernel.each_lane)(&Products { staged, size, count }) };
            // SAFETY: as for `read`, and no two groups share an output.
            each_line(OUT, |stager, all, _, part, rows| unsafe { stager.write(all, part, rows) });
        }
        Ok(())
    })
}
