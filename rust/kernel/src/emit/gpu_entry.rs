//! The entry points of CUDA and Metal.

use super::emitter::Emitter;
use super::functions::{Parameter, declarations};
use super::source::{Binding, Checks};
use crate::ir::POSITIONS;
use nx_array_core::Result;

const METAL_SLOTS: usize = 31;

impl Emitter<'_> {
    /// Its parameters are a launch's words, then the grid's sizes, then where to record a fault.
    pub(super) fn cuda_entry(&mut self, name: &str, call: &str) -> Result<()> {
        let mut declared = declarations(&self.all_parameters(&self.program.parameters)?);
        declared.push("i32 grid_x, i32 grid_y, i32 grid_z, i64 *fault".into());
        let head = format!("extern \"C\" __global__ void {name}({})", declared.join(", "));
        let positions = [
            "(blockIdx.N * blockDim.N + threadIdx.N)",
            "threadIdx.N",
            "blockIdx.N",
            "blockDim.N",
            "grid_N",
            "gridDim.N",
        ];
        self.block(&head, |this| {
            this.declare_threadgroup_arrays("__shared__ ")?;
            this.start_thread(|k| {
                ["x", "y", "z"].map(|axis| format!("(i32){}", positions[k].replace('N', axis)))
            });
            // The library's own kernels and cooperative ones are launched in whole groups.
            if !matches!(this.checks, Checks::Private) && !this.program.is_cooperative() {
                this.line(
                    "if (nx->global_id[0] >= grid_x || nx->global_id[1] >= grid_y \
                     || nx->global_id[2] >= grid_z) return;",
                );
            }
            this.line(format!("{call};"));
            Ok(())
        })
    }

    pub(super) fn metal_entry(&mut self, name: &str, call: &str) -> Result<Vec<Binding>> {
        let parameters = self.all_parameters(&self.program.parameters)?;
        let mut bindings = Vec::new();
        for var in &self.program.parameters {
            let name = || var.name.clone();
            match var.ty.as_array() {
                Some(_) => bindings.extend([Binding::Elements(name()), Binding::Length(name())]),
                None => bindings.push(Binding::Scalar(name())),
            }
            let parts = self.layout_names(var);
            let parts = parts.iter().filter_map(|part| part.split('_').next());
            bindings.extend(parts.map(|part| Binding::Scalar(format!("{}.{part}", var.name))));
        }
        if let Some(Binding::Elements(extra) | Binding::Length(extra) | Binding::Scalar(extra)) =
            bindings.get(METAL_SLOTS)
        {
            let what = format!("{} buffer slots, only {METAL_SLOTS}", bindings.len());
            return Err(self.unsupported(&what, &format_args!("parameter {extra:?}")));
        }
        let buffer = |(slot, (ty, name)): (usize, &Parameter)| match ty.ends_with('*') {
            true => format!("{ty}{name} [[buffer({slot})]]"),
            false => format!("constant {ty}&{name} [[buffer({slot})]]"),
        };
        let attributes = [
            "thread_position_in_grid",
            "thread_position_in_threadgroup",
            "threadgroup_position_in_grid",
            "dispatch_threads_per_threadgroup",
            "threads_per_grid",
            "threadgroups_per_grid",
        ];
        let positions = POSITIONS
            .iter()
            .zip(attributes)
            .map(|(known, own)| format!("uint3 {} [[{own}]]", known.text()));
        let declared: Vec<String> =
            parameters.iter().enumerate().map(buffer).chain(positions).collect();
        self.block(&format!("kernel void {name}(\n    {})", declared.join(",\n    ")), |this| {
            this.declare_threadgroup_arrays("threadgroup ")?;
            this.start_thread(|k| {
                ["x", "y", "z"].map(|axis| format!("(i32){}.{axis}", POSITIONS[k].text()))
            });
            this.line(format!("{call};"));
            Ok(())
        })?;
        Ok(bindings)
    }
}
