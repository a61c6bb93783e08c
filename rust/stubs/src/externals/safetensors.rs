use crate::door::{Door, Reach, Table};
use crate::ffi::records::Arrays;
use crate::ffi::value::Text;
use crate::ffi::{Outcome, Runtime};
use nx_array_core::{Array, Descriptor, Dtype, Result};
use nx_array_io::load::MODES;
use nx_array_io::safetensors::{self, Metadata};
use std::path::PathBuf;

/// The name, dtype and shape of each array of a file.
pub(super) type Contents = [(String, Dtype, Vec<i64>)];

/// Passes the door with arrays to be saved under these names, and releases the lock for `save`.
pub(super) fn saving(
    rt: &mut Runtime,
    names: Vec<Text>,
    arrays: &Arrays,
    save: impl Fn(&Contents, &[Descriptor]) -> Result<()>,
) -> Outcome<()> {
    let mut table = Table::new(rt, names.len())?;
    let mut door = Door::new(table.slots());
    door.push_all(rt, arrays, 0);
    door.enter(rt, Reach::AnyDevice)?;
    let operands = door.operands();
    let entry = |(name, operand): (Text, &Descriptor)| {
        Ok((name.utf8()?, operand.element_type(), operand.shape().to_vec()))
    };
    let contents: Vec<_> =
        rt.released(|| names.into_iter().zip(operands).map(entry).collect::<Result<_>>())?;
    rt.acquire(|| save(&contents, operands))
}

fn utf8_pairs(pairs: Vec<(Text, Text)>) -> Result<Vec<(String, String)>> {
    pairs.into_iter().map(|(key, value)| Ok((key.utf8()?, value.utf8()?))).collect()
}

externals! {
    fn nx_ml_safetensors_load(rt, mode: i64, path: PathBuf) as "Safetensors.load" -> Vec<(String, Array)> {
        rt.acquire(|| safetensors::load(&path, MODES[mode as usize]))?
    }

    fn nx_ml_safetensors_metadata(rt, path: PathBuf) as "Safetensors.metadata" -> Vec<(String, String)> {
        rt.acquire(|| safetensors::metadata(&path))?.0
    }

    fn nx_ml_safetensors_save(rt, metadata: Vec<(Text, Text)>, path: PathBuf, names: Vec<Text>, arrays: Arrays)
        as "Safetensors.save" -> () {
        let metadata = utf8_pairs(metadata)?;
        saving(rt, names, &arrays, |contents, operands| {
            safetensors::writer(&path, Metadata(metadata.clone()), contents)?
                .save(operands.iter().map(Descriptor::view))
        })?;
    }
}
