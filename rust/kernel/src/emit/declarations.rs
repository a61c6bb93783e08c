//! Declaring types, arrays and parameters.

use super::dialect::Dialect;
use super::emitter::Emitter;
use super::scalars;
use super::text::identifier;
use crate::ir::{ArrayType, Composite, Expr, I32, Space, Type, Unique, Var};
use nx_array_core::{Dtype, Result};
use std::fmt::Display;

pub(super) fn array_type(var: &Var) -> &ArrayType {
    var.ty.as_array().expect("an array")
}

impl Emitter<'_> {
    /// The type of a value, which is defined on first use. `place` is for the error.
    pub(super) fn type_name(&mut self, ty: &Type, place: &dyn Display) -> Result<String> {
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
            true => self.dialect.aligned_to(composite.alignment),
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

    pub(super) fn is_atomic(&self, array: &Var) -> bool {
        self.dialect == Dialect::Metal && self.program.features.atomic_arrays.contains(array)
    }

    fn stored_type(&mut self, array: &Var) -> Result<String> {
        let place = format!("array {:?}", array.name);
        let stored = self.element_type(&array_type(array).element, &place)?;
        match stored.as_str() {
            "i32" if self.is_atomic(array) => {
                self.assume_layout("atomic_int", I32.element_footprint());
                Ok("atomic_int".into())
            }
            _ if self.is_atomic(array) => {
                Err(self.unsupported("an atomic on a float or on 64 bits", &place))
            }
            _ => Ok(stored),
        }
    }

    /// The type that holds a value of `ty` in an array.
    fn element_type(&mut self, ty: &Type, place: &dyn Display) -> Result<String> {
        let own = self.type_name(ty, place)?;
        let stored = if own == "bool" { "u8".into() } else { own };
        self.assume_layout(&stored, ty.element_footprint());
        Ok(stored)
    }

    /// The declaration of a private or threadgroup array.
    pub(super) fn sized_array(&mut self, array: &Var) -> Result<String> {
        Ok(format!(
            "{} {}[{}]",
            self.stored_type(array)?,
            self.name(array),
            self.length(&array.into())
        ))
    }

    pub(super) fn length(&mut self, array: &Expr) -> String {
        let array = array.as_var().expect("an array is a variable");
        match array_type(array).space {
            Space::Device { .. } => format!("length_of_{}", self.name(array)),
            Space::Threadgroup { len } | Space::Private { len } => len.to_string(),
        }
    }

    /// The names of a shaped array's offset, of its extents and of its strides.
    pub(super) fn layout_names(&mut self, var: &Var) -> Vec<String> {
        let Some(rank) = var.ty.rank() else { return Vec::new() };
        let name = self.name(var);
        let each = |what| (0..rank).map(move |axis| format!("{what}{axis}"));
        let parts = ["offset".to_string()].into_iter().chain(each("extent")).chain(each("stride"));
        parts.map(|part| format!("{part}_of_{name}")).collect()
    }

    /// The names that stand for a variable in a call. A device array has its pointer, its length,
    /// and then any layout.
    pub(super) fn passed(&mut self, var: &Var) -> Vec<String> {
        let length = var.ty.is_device_array().then(|| self.length(&var.into()));
        [self.name(var)].into_iter().chain(length).chain(self.layout_names(var)).collect()
    }

    /// The type, ready for a name to follow, and the name of each of [`Emitter::passed`].
    pub(super) fn parameters(&mut self, var: &Var) -> Result<Vec<(String, String)>> {
        let own = match var.ty.as_array() {
            None => {
                format!("{} ", self.type_name(&var.ty, &format_args!("parameter {:?}", var.name))?)
            }
            Some(array) => {
                let constness = if array.space == (Space::Device { is_written: false }) {
                    "const "
                } else {
                    ""
                };
                format!(
                    "{}{constness}{} *",
                    self.dialect.address_space(array.space),
                    self.stored_type(var)?
                )
            }
        };
        Ok([own]
            .into_iter()
            .chain(std::iter::repeat("i64 ".into()))
            .zip(self.passed(var))
            .collect())
    }
}
