//! The entry point of C. It takes its arguments as 64-bit words, one for each of its parameters.

use super::emitter::Emitter;
use nx_array_core::Result;

impl Emitter<'_> {
    /// Runs the threads of the box from `first` up to `end`, which for a cooperative kernel is
    /// whole groups. `sizes` is the grid's, then a group's.
    pub(super) fn c_entry(&mut self, name: &str) -> Result<()> {
        let program = self.program;
        let call = program.is_cooperative().then(|| self.define_body()).transpose()?;
        let parameters = self.all_parameters(&program.parameters)?;
        let head = format!(
            "void {name}(const u64 *words, const i32 *sizes, const i32 *first, const i32 *end, \
             i64 *fault)"
        );
        self.block(&head, |this| {
            for (k, (ty, name)) in parameters.iter().enumerate() {
                this.line(format!("{ty}const {name} = *({ty}const *)&words[{k}];"));
            }
            this.line("const i32 grid[3] = {sizes[0], sizes[1], sizes[2]};");
            this.line("const i32 group[3] = {sizes[3], sizes[4], sizes[5]};");
            if let Some(call) = call {
                return this.each_group(&call);
            }
            this.line("const i32 first_x = first[0], end_x = end[0], first_y = first[1];");
            this.line("const i32 end_y = end[1], end_z = end[2];");
            this.block("for (i32 z = first[2]; z < end_z; z++)", |this| {
                this.block("for (i32 y = first_y; y < end_y; y++)", |this| {
                    this.start_c_thread("first_x");
                    this.c_loop(None, ["first_x", "end_x"], &program.body)
                })
            })
        })
    }

    /// Declares `nx` for the thread at `x`, and at the variables `y` and `z`.
    pub(super) fn start_c_thread(&mut self, x: &str) {
        let texts = [
            "ID",
            "ID % group[N]",
            "ID / group[N]",
            "group[N]",
            "grid[N]",
            "(grid[N] - 1) / group[N] + 1",
        ];
        self.start_thread(|k| {
            [(x, "0"), ("y", "1"), ("z", "2")]
                .map(|(id, n)| texts[k].replace("ID", id).replace('N', n))
        });
    }
}
