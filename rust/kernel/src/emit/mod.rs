//! From a program to source text. Emitting is a pure function of its arguments.

mod dialect;
mod entry;
mod expressions;
mod interior;
mod memory;
mod prelude;
mod scalars;
mod statements;

pub use dialect::{DIALECTS, Dialect};
pub use entry::Binding;

use crate::access::Analysis;
use crate::ir::{Composite, Function, Type, Unique, Var};
use crate::program::Program;
use crate::stack;
use nx_array_core::{Dtype, Result, invalid};
use std::collections::{BTreeMap, BTreeSet};

pub struct Source {
    pub text: String,
    /// The function to call or to launch.
    pub entry: String,
    /// Metal's buffers, by index.
    pub bindings: Vec<Binding>,
}

/// Which accesses are checked as they run.
#[derive(Clone, Copy)]
pub enum Checks<'a> {
    All,
    /// Those that a launch's check did not prove, by number.
    Unproved(&'a [bool], &'a Analysis),
    /// Those to private arrays: for programs that this library generates around a user's map.
    Private,
}

struct Emitter<'a> {
    dialect: Dialect,
    program: &'a Program,
    checks: Checks<'a>,
    /// Every name ends in a number of its own, so no two collide, and none is a keyword.
    names_issued: usize,
    variables: BTreeMap<Var, String>,
    functions: BTreeMap<Unique<Function>, String>,
    composites: BTreeMap<Unique<Composite>, String>,
    /// Each comes after those that it contains.
    type_definitions: String,
    /// The types whose size and alignment Rust relies on, with those. The source asserts each.
    assumed_layouts: BTreeSet<(String, (usize, usize))>,
    /// The statements of the block being emitted.
    lines: Vec<String>,
    /// The helper being emitted, if it is not the kernel's body.
    helper: Option<&'a str>,
    /// Only for the C entry of a general kernel.
    interior: Option<interior::Interior>,
}

/// What can be kept of a user's name: no text of theirs reaches the source but ASCII letters,
/// digits and single underscores. Lower case keeps clear of the headers' macros.
fn identifier(name: &str, number: usize) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.take(8).collect::<Vec<_>>().join("_").to_ascii_lowercase();
    stem.truncate(32);
    let prefix = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "v" };
    format!("{prefix}{}_{number}", stem.trim_end_matches('_'))
}

/// An operand without its outer brackets, for where none are needed.
fn bare(text: &str) -> &str {
    let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        return text;
    };
    let depth = |open: usize, c: char| {
        if c == ')' { open.checked_sub(1) } else { Some(open + usize::from(c == '(')) }
    };
    if inner.chars().try_fold(0, depth).is_some() { inner } else { text }
}

/// The source of a kernel, whose body is a statement.
pub fn kernel(program: &Program, dialect: Dialect, checks: Checks) -> Result<Source> {
    stack::for_trees(|| Emitter::new(program, dialect, checks).finish(Emitter::kernel_entry))
}

/// C for a loop over contiguous runs, whose body is the value of one element: see `map`.
pub fn run_of_elements(program: &Program, inputs: usize) -> Result<Source> {
    let emitter = Emitter::new(program, Dialect::C, Checks::All);
    stack::for_trees(|| emitter.finish(|emitter| emitter.elements_entry(inputs)))
}

impl<'a> Emitter<'a> {
    fn new(program: &'a Program, dialect: Dialect, checks: Checks<'a>) -> Emitter<'a> {
        Emitter {
            dialect,
            program,
            checks,
            names_issued: 0,
            variables: BTreeMap::new(),
            functions: BTreeMap::new(),
            composites: BTreeMap::new(),
            type_definitions: String::new(),
            assumed_layouts: BTreeSet::new(),
            lines: Vec::new(),
            helper: None,
            interior: None,
        }
    }

    fn finish(
        mut self,
        entry: impl FnOnce(&mut Self) -> Result<(String, Vec<Binding>)>,
    ) -> Result<Source> {
        if self.dialect == Dialect::C && self.program.is_cooperative() {
            return Err(self.unsupported("a barrier or a threadgroup array", &"the kernel"));
        }
        for helper in &self.program.helpers {
            self.define_helper(helper)?;
        }
        let (entry, bindings) = entry(&mut self)?;
        // A launch passes 64-bit words and 32-bit sizes, and reads a fault as 64-bit integers.
        self.assume_layout("i32", (4, 4));
        self.assume_layout("i64", (8, 8));
        let assertion = |(ty, layout): &(String, _)| self.dialect.layout_assertion(ty, *layout);
        let assertions: String = self.assumed_layouts.iter().map(assertion).collect();
        let code = format!("{}{assertions}\n{}", self.type_definitions, self.lines.join("\n"));
        let prelude = prelude::needed_by(&code, self.dialect);
        let text = format!(
            "{}{}{prelude}{}\n",
            self.dialect.header(),
            self.thread_type(),
            code.trim_end()
        );
        Ok(Source { text, entry, bindings })
    }

    fn unsupported(&self, what: &str, place: &dyn std::fmt::Display) -> nx_array_core::Error {
        let dialect = ["C", "CUDA", "Metal"][self.dialect as usize];
        let helper = self.helper.map_or(String::new(), |name| format!("helper {name:?} of "));
        invalid!(
            "{dialect} cannot have {what}, as in {place}, in {helper}kernel {:?}",
            self.program.name
        )
    }

    fn assume_layout(&mut self, ty: &str, size_and_alignment: (usize, usize)) {
        self.assumed_layouts.insert((ty.into(), size_and_alignment));
    }

    fn fresh(&mut self, name: &str) -> String {
        self.names_issued += 1;
        identifier(name, self.names_issued)
    }

    fn name(&mut self, var: &Var) -> String {
        if !self.variables.contains_key(var) {
            let name = self.fresh(&var.name);
            self.variables.insert(var.clone(), name);
        }
        self.variables[var].clone()
    }

    /// The type of a value, which is defined on first use. `place` is for the error.
    fn type_name(&mut self, ty: &Type, place: &dyn std::fmt::Display) -> Result<String> {
        match ty {
            Type::Unit => Ok("void".into()),
            Type::Scalar(Dtype::Float64 | Dtype::Complex128) if self.dialect == Dialect::Metal => {
                Err(self.unsupported("f64", place))
            }
            Type::Scalar(dtype) => Ok(scalars::type_name(*dtype).into()),
            Type::Array(array) => self.type_name(&array.element, place),
            Type::Composite(composite) => {
                if !self.composites.contains_key(composite) {
                    self.define_composite(composite)?;
                }
                Ok(self.composites[composite].clone())
            }
        }
    }

    fn define_composite(&mut self, composite: &Unique<Composite>) -> Result<()> {
        let mut cases = Vec::new();
        for case in &composite.cases {
            let mut members = Vec::new();
            for (k, (name, ty)) in case.members.iter().enumerate() {
                let own = self
                    .type_name(ty, &format_args!("member {name:?} of type {:?}", composite.name))?;
                members.push(format!(
                    "{} {};",
                    if own == "bool" { "i32" } else { &own },
                    identifier(name, k)
                ));
            }
            cases.push(members);
        }
        let mut body = String::new();
        if composite.is_variant {
            let case = |(k, members): (usize, &Vec<String>)| {
                format!(
                    "    struct {{ {} }} {};\n",
                    members.join(" "),
                    identifier(&composite.cases[k].name, k)
                )
            };
            let union: String = cases
                .iter()
                .enumerate()
                .filter(|(_, members)| !members.is_empty())
                .map(case)
                .collect();
            body += "  i32 tag;\n";
            if !union.is_empty() {
                body += &format!("  union {{\n{union}  }} as;\n");
            }
        } else {
            body.extend(cases[0].iter().map(|member| format!("  {member}\n")));
        }
        let aligned = match composite.is_vector {
            true => format!("__align__({}) ", composite.alignment),
            false => String::new(),
        };
        // In C++ a member would hide a type of its name, and members are in lower case.
        let mut name = self.fresh(&composite.name);
        name[..1].make_ascii_uppercase();
        self.type_definitions += &format!("typedef struct {aligned}{{\n{body}}} {name};\n\n");
        self.assume_layout(&name, (composite.bytes, composite.alignment));
        self.composites.insert(composite.clone(), name);
        Ok(())
    }

    fn line(&mut self, text: impl Into<String>) {
        self.lines.push(text.into());
    }

    /// Runs `emit`, and returns its statements instead of appending them.
    fn apart<T>(&mut self, emit: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<String>, T)> {
        let outer = std::mem::take(&mut self.lines);
        let result = emit(self)?;
        Ok((std::mem::replace(&mut self.lines, outer), result))
    }

    /// Appends `head {`, and the statements indented. The caller closes it.
    fn open(&mut self, head: &str, inner: Vec<String>) {
        self.line(format!("{head} {{"));
        self.lines.extend(
            inner
                .into_iter()
                .map(|line| if line.starts_with('#') { line } else { format!("  {line}") }),
        );
    }

    fn block(&mut self, head: &str, emit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (inner, ()) = self.apart(emit)?;
        self.open(head, inner);
        self.line("}");
        Ok(())
    }
}
