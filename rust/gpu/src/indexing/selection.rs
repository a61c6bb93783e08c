//! The elements of an array that are not zero.

use super::gather::TURNS;
use crate::built_in::{Arguments, Array, At, Given, c_order};
use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::rounding::parts;
use crate::scratch::Scratch;
use nx_array_core::axes::Dim;
use nx_array_core::{Dtype, Result, View};
use nx_array_kernel::body::{
    Body, add, and, cast, div, lt, min, mul, ne, only_when, or, rem, shl, shr, sub,
};
use nx_array_kernel::ir::{Expr, I32};
use nx_array_ops::Scan;
use nx_array_ops::indexing::{Lookup, Style};

const WORD: i64 = 32;

/// A private copy of which they are, in C order.
pub struct Selection {
    gpu: &'static Gpu,
    words: Scratch,
    /// How many there are up to the end of each word.
    totals: Scratch,
    shape: Vec<i64>,
    count: i64,
}

fn ones_in(body: &mut Body, word: &Expr) -> Expr {
    let masks = [0x5555_5555, 0x3333_3333, 0x0f0f_0f0f].map(Expr::i32);
    let in_bytes = masks.iter().zip([1, 2, 4]).fold(word.clone(), |ones, (mask, width)| {
        body.bind("ones", add(&and(&ones, mask), &and(&shr(&ones, &Expr::i32(width)), mask)))
    });
    shr(&mul(&in_bytes, &Expr::i32(0x0101_0101)), &Expr::i32(24))
}

/// Each thread makes one word, and counts its bits.
fn pack(given: &Given, body: &mut Body) -> Result<()> {
    let own = given.start(body, 1);
    body.when(&lt(&own, &given.numbers[0]), |body| {
        let (first, word) = (mul(&own, &given.n(WORD)), body.mutable("word", Expr::i32(0)));
        body.each(&given.n(0), &min(&given.n(WORD), &sub(&given.count, &first)), |body, i| {
            let element = given.arrays[0].at(&given.positions(body, &add(&first, i))[0])?;
            let bit = cast(&element, Dtype::Bool).cast(&I32)?;
            body.set(&word, &or(&word, &shl(&bit, &i.cast(&I32)?)));
            Ok(())
        })?;
        let ones = ones_in(body, &word);
        body.set(&given.arrays[1].at(&own)?, &word);
        body.set(&given.arrays[2].at(&own)?, &ones);
        Ok(())
    })
}

/// Stores the element's index, if its bit is set. The numbers are the first position and the shape.
fn unpack(given: &Given, body: &mut Body, At { before, .. }: At) -> Result<Expr> {
    let ([words, totals, dst], [first, shape @ ..]) = (&given.arrays[..], &given.numbers[..])
    else {
        unreachable!("those are its arguments")
    };
    let (own, place) = (div(&before, &given.n(WORD)), rem(&before, &given.n(WORD)).cast(&I32)?);
    let onwards = body.bind("onwards", shr(&words.at(&own)?, &place));
    let total = body.bind("total", totals.at(&own)?.cast(&before.ty)?);
    let store = Body::nested(|body| {
        let row = sub(&total, &ones_in(body, &onwards).cast(&before.ty)?);
        let start = body.bind("start", add(first, &mul(&row, &given.n(shape.len() as i64))));
        let mut rest = before.clone();
        for (axis, extent) in shape.iter().enumerate().rev() {
            let coordinate = if axis == 0 { rest.clone() } else { rem(&rest, extent) };
            body.set(&dst.at(&add(&start, &given.n(axis as i64)))?, &coordinate);
            rest = body.bind("rest", div(&rest, extent));
        }
        Ok(())
    })?;
    only_when(&ne(&and(&onwards, &Expr::i32(1)), &Expr::i32(0)), &store)
}

impl Selection {
    /// The array is not empty. It waits for the count.
    pub fn of(gpu: &'static Gpu, array: View) -> Result<Selection> {
        let len = parts(array.numel(), WORD);
        let words = Scratch::new(gpu, Dtype::Int32, &[len])?;
        let totals = Scratch::new(gpu, Dtype::Int64, &[len])?;
        let arguments = Arguments {
            name: "select",
            arrays: &[
                Array::read(array),
                Array::written(words.view()),
                Array::written(totals.view()),
            ],
            dims: &c_order(&array),
            firsts: &[array.offset()],
            numbers: &[len],
            ..Default::default()
        };
        // SAFETY: it walks the array's own axes, and there are `len` words.
        unsafe { gpu.launch_groups(arguments, parts(len, GROUP), &pack) }?;
        gpu.scan(&Scan::cumsum.request(Dtype::Int64, 1, 0)?, totals.view(), totals.view())?;
        let count = totals.last(gpu)?;
        Ok(Selection { gpu, words, totals, shape: array.shape().to_vec(), count })
    }

    pub fn count(&self) -> i64 {
        self.count
    }

    pub fn nonzero(&self, dst: View) -> Result<()> {
        assert!(dst.numel() == self.count * self.shape.len() as i64 && dst.is_contiguous());
        let arguments = Arguments {
            name: "nonzero",
            arrays: &[
                Array::read(self.words.view()),
                Array::read(self.totals.view()),
                Array::written(dst),
            ],
            dims: &[Dim::new(self.shape.iter().product(), [])],
            numbers: &[&[dst.offset()], &self.shape[..]].concat(),
            ..Default::default()
        };
        // SAFETY: the words are private, and `dst` has a row for each bit that is set.
        unsafe { self.gpu.each_index(arguments, TURNS, &unpack) }
    }

    pub fn compress(&self, axis: usize, dst: View, src: View) -> Result<()> {
        let dtype = crate::order::dtype_for_positions(src.shape()[axis]);
        let indices = Scratch::new(self.gpu, dtype, &[self.count])?;
        self.nonzero(indices.view())?;
        self.gpu.gather(Lookup::new(Style::Slices, axis, dst.shape(), [dst, indices.view(), src]))
    }
}
