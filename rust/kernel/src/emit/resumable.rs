//! Barriers in C.
//!
//! One host thread runs all the threads of a group in turn, each as far as its next barrier. So a
//! function that reaches a barrier returns there, and jumps back when it is called again. Its
//! variables are fields of an `nx_frame`, of which each thread has one. Helpers never recurse, so
//! one field for each variable is enough.

use super::dialect::Dialect;
use super::emitter::{Emitter, Resumable};
use super::text::bare;
use crate::ir::Expr;
use nx_array_core::Result;

impl Emitter<'_> {
    pub(super) fn has_frames(&self) -> bool {
        self.dialect == Dialect::C && self.program.is_cooperative()
    }

    /// Whether a function with this body stops at barriers.
    pub(super) fn is_resumable(&self, body: &Expr) -> bool {
        self.dialect == Dialect::C && body.has_barrier
    }

    pub(super) fn frame_type(&self) -> String {
        if !self.has_frames() {
            return String::new();
        }
        let fields: String =
            self.frame.fields.iter().map(|field| format!("  {field};\n")).collect();
        format!("typedef struct {{\n  nx_thread thread;\n{fields}}} nx_frame;\n\n")
    }

    /// In a resumable function, adds a field to the frame, and returns the path to it.
    pub(super) fn in_frame(&mut self, declaration: &str, name: &str) -> Option<String> {
        self.frame.current.as_ref()?;
        self.frame.fields.push(declaration.into());
        Some(format!("my->{name}"))
    }

    /// Declares a variable wherever this function keeps them, and returns the text that names it.
    pub(super) fn local(
        &mut self,
        ty: &str,
        name: String,
        is_mutable: bool,
        value: &str,
    ) -> String {
        let Some(field) = self.in_frame(&format!("{ty} {name}"), &name) else {
            let constness = if is_mutable { "" } else { "const " };
            self.line(format!("{constness}{ty} {name} = {};", bare(value)));
            return name;
        };
        // Outside a declaration, an initialiser in braces needs its type.
        let literal_type = if value.starts_with('{') { format!("({ty})") } else { String::new() };
        self.line(format!("{field} = {literal_type}{};", bare(value)));
        field
    }

    /// Emits the statements of a function that gives `result`, after a jump to where it stopped.
    pub(super) fn resumable(
        &mut self,
        result: &str,
        emit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let name = self.fresh("stop");
        self.frame.fields.push(format!("i32 {name}"));
        let leave =
            if result == "void" { "return;".into() } else { format!("return ({result}){{0}};") };
        self.frame.current = Some(Resumable { field: format!("my->{name}"), stops: 0, leave });
        let (statements, ()) = self.apart(emit)?;
        let Resumable { field, stops, .. } = self.frame.current.take().expect("set above");
        self.line("nx_frame *const my = (nx_frame *)nx;");
        let jumps = (1..=stops).map(|stop| format!("case {stop}: {field} = 0; goto stop{stop};"));
        self.open(&format!("switch ({field})"), jumps.collect());
        self.line("}");
        self.lines.extend(statements);
        Ok(())
    }

    /// A new place to stop: its label, and the statements that leave for it.
    fn stop(&mut self) -> (String, String) {
        let Resumable { field, stops, leave } = self.frame.current.as_mut().expect("resumable");
        *stops += 1;
        (format!("stop{stops}:;"), format!("{field} = {stops}; {leave}"))
    }

    pub(super) fn barrier(&mut self) {
        if let Some(barrier) = self.dialect.barrier() {
            return self.line(barrier);
        }
        let (label, leave) = self.stop();
        self.line(format!("nx->is_waiting = 1; {leave}"));
        self.line(label);
    }

    /// Emits a call of a resumable helper, which is made again until the helper has ended.
    pub(super) fn until_it_ends<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let (label, leave) = self.stop();
        self.line(label);
        let result = call(self);
        self.line(format!("if (nx->is_waiting) {{ {leave} }}"));
        result
    }

    /// The rest of a cooperative kernel's entry. A fault of -1 says that there was no memory.
    pub(super) fn each_group(&mut self, call: &str) -> Result<()> {
        self.line("const i32 threads = group[0] * group[1] * group[2];");
        self.line("nx_frame *const frames = __builtin_calloc(threads, sizeof(nx_frame));");
        self.line("if (!frames) { __atomic_store_n(fault, -1, __ATOMIC_RELAXED); return; }");
        self.declare_threadgroup_arrays("")?;
        for (k, corner) in ["x0", "y0", "z0"].iter().enumerate().rev() {
            let (start, step) = (format!("first[{k}]"), format!("group[{k}]"));
            self.line(format!(
                "for (i32 {corner} = {start}; {corner} < end[{k}]; {corner} += {step})"
            ));
        }
        self.block("", |this| this.one_group(call))?;
        self.line("__builtin_free(frames);");
        Ok(())
    }

    fn one_group(&mut self, call: &str) -> Result<()> {
        // On a GPU these start with any contents. Filling them with NaNs exposes a kernel that
        // relies on zeros.
        for array in &self.program.features.threadgroup_arrays {
            let name = self.name(array);
            self.line(format!("__builtin_memset({name}, 0xFF, sizeof {name});"));
        }
        self.block("for (i32 t = 0; t < threads; t++)", |this| {
            this.line("const i32 x = x0 + t % group[0], y = y0 + t / group[0] % group[1];");
            this.line("const i32 z = z0 + t / group[0] / group[1];");
            this.start_c_thread("x");
            this.line("nx->is_waiting = 1;");
            this.line("frames[t].thread = self;");
            Ok(())
        })?;
        // The threads run in reverse after each barrier, to expose a kernel that relies on their
        // order.
        self.block("for (bool goes_on = 1, is_back = 0; goes_on; is_back = !is_back)", |this| {
            this.line("goes_on = 0;");
            this.block("for (i32 t = 0; t < threads; t++)", |this| {
                this.line("nx_thread *const nx = &frames[is_back ? threads - 1 - t : t].thread;");
                this.line("if (!nx->is_waiting) continue;");
                this.line("nx->is_waiting = 0;");
                this.line(format!("{call};"));
                this.line("goes_on |= nx->is_waiting;");
                Ok(())
            })
        })
    }
}
