//! Kernels inside functions that `ocaml-interop` exports.

use nx_array::{Answer, OCamlArray, catch, claim, dlpack, read_each, write};
use ocaml_interop::{OCaml, OCamlException, OCamlRuntime, OCamlUniformArray};

#[ocaml_interop::export]
pub fn example_total(
    cr: &mut OCamlRuntime,
    total: OCaml<OCamlArray>,
    parts: OCaml<OCamlUniformArray<OCamlArray>>,
) -> OCaml<Result<Answer, OCamlException>> {
    let operands = (write::<f32>(cr, &total), read_each::<f32>(cr, &parts));
    catch(cr, |cr| {
        claim(cr, operands)?.run(|(total, parts)| {
            total.set([], parts.iter().map(|part| part.get([0])).sum());
            Ok(())
        })
    })
}

/// Negates an array by way of a DLPack tensor, as if another library had handed that back.
#[ocaml_interop::export]
pub fn example_negate_through_dlpack(
    cr: &mut OCamlRuntime,
    array: OCaml<OCamlArray>,
) -> OCaml<Result<Answer, OCamlException>> {
    let array = array.root();
    catch(cr, |cr| {
        let tensor = dlpack::export(cr, &array)?;
        // SAFETY: the tensor has just been exported, and nobody else has it.
        let imported = unsafe { dlpack::import(cr, tensor) }?.root();
        let operands = (write::<f32>(cr, &imported), nx_array::read::<f32>(cr, &array));
        claim(cr, operands)?.run(|(y, x)| y.map(&x, |x| -x))
    })
}
