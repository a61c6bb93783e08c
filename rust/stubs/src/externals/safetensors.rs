use super::scope::Scope;
use super::writer::{Handle, begin, commit, saving};
use crate::ffi::records::Arrays;
use crate::ffi::value::Text;
use crate::wait::loading;
use nx_array_core::{Array, Descriptor, Dtype, Result};
use nx_array_io::load::MODES;
use nx_array_io::safetensors::{self, Metadata};
use std::path::PathBuf;
use std::sync::Arc;

fn utf8_pairs(pairs: Vec<(Text, Text)>) -> Result<Vec<(String, String)>> {
    pairs.into_iter().map(|(key, value)| Ok((key.utf8()?, value.utf8()?))).collect()
}

externals! {
    fn nx_ml_safetensors_load(rt, mode: i64, path: PathBuf) as "Safetensors.load" -> Vec<(String, Array)> {
        loading(rt, |wait| safetensors::load(&path, MODES[mode as usize], wait))?
    }

    fn nx_ml_safetensors_metadata(rt, path: PathBuf) as "Safetensors.metadata" -> Vec<(String, String)> {
        loading(rt, |wait| safetensors::metadata(&path, wait))?.0
    }

    fn nx_ml_safetensors_save(rt, metadata: Vec<(Text, Text)>, path: PathBuf, names: Vec<Text>, arrays: Arrays)
        as "Safetensors.save" -> () {
        let metadata = utf8_pairs(metadata)?;
        let names: Vec<String> = names.into_iter().map(Text::utf8).collect::<Result<_>>()?;
        saving(rt, &arrays, |operands| {
            let entry = |(name, operand): (&String, &Descriptor)| {
                (name.clone(), operand.element_type(), operand.shape().to_vec())
            };
            let tensors: Vec<_> = names.iter().zip(operands).map(entry).collect();
            safetensors::writer(&path, Metadata(metadata.clone()), &tensors)?
                .save(operands.iter().map(Descriptor::view))
        })?;
    }

    fn nx_ml_safetensors_begin(
        rt, scope: Arc<Scope>, metadata: Vec<(Text, Text)>, path: PathBuf, tensors: Vec<(Text, Dtype, Vec<i64>)>
    ) as "Safetensors.write" -> (Handle, Vec<(String, Array)>) {
        let metadata = utf8_pairs(metadata)?;
        let tensors = tensors.into_iter().map(|(name, dtype, shape)| Ok((name.utf8()?, dtype, shape)));
        let tensors: Vec<_> = tensors.collect::<Result<_>>()?;
        let (handle, arrays) =
            begin(rt, &scope, || safetensors::writer(&path, Metadata(metadata.clone()), &tensors))?;
        (handle, tensors.into_iter().map(|(name, ..)| name).zip(arrays).collect())
    }

    fn nx_ml_safetensors_commit(rt, handle: Handle) as "Safetensors.write" -> () {
        commit(rt, &handle)?;
    }
}
