//! A kernel inside a function that `ocaml-interop` exports.

use nx_array::{Answer, OCamlArray, catch, claim, read_each, write};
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
