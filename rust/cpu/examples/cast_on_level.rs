//! Casts standard input to standard output on one instruction set, for the conversion oracle.
//! With no argument, it lists the instruction sets. A sub-byte dtype is packed.

use nx_array_core::dtype::DTYPES;
use nx_array_core::{LayoutBuf, View};
use nx_array_loops::{Context, Level};
use std::error::Error;
use std::io::{Read, Write};

fn aligned(len: usize) -> Vec<u128> {
    vec![0; len.div_ceil(16)]
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let levels = Level::available();
    if arguments.is_empty() {
        levels.iter().for_each(|level| println!("{}", level.name()));
        Level::missing().iter().for_each(|name| eprintln!("{name}: skipped on this processor"));
        return Ok(());
    }
    let [level, from, to, count] = &arguments[..] else {
        return Err("usage: cast_on_level [LEVEL FROM TO COUNT]".into());
    };
    let level = *levels.iter().find(|known| known.name() == level).ok_or("no such level")?;
    let dtype = |name| DTYPES.into_iter().find(|dtype| dtype.name() == name).ok_or("no such dtype");
    let (from, to, count) = (dtype(from)?, dtype(to)?, count.parse()?);
    let layout = LayoutBuf::contiguous(&[count]).map_err(|error| error.to_string())?;

    let (mut input, mut output) = (aligned(from.bytes(count)), aligned(to.bytes(count)));
    let input = &mut bytemuck::cast_slice_mut(&mut input)[..from.bytes(count)];
    let output = &mut bytemuck::cast_slice_mut(&mut output)[..to.bytes(count)];
    std::io::stdin().read_exact(input)?;
    let (dst, src) =
        (View::of_bytes_mut(output, to, &layout), View::of_bytes(input, from, &layout));
    nx_array_cpu::cast(&Context { level, ..nx_array_cpu::context() }, dst, src)
        .map_err(|error| error.to_string())?;
    Ok(std::io::stdout().write_all(output)?)
}
