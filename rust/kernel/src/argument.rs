//! The arguments of a launch.

use crate::ir::Var;
use nx_array_core::element::{Scalar, f16};
use nx_array_core::{Dtype, Error, Result, invalid, require};

/// An argument, as OCaml gives it. The arrays themselves come through the door.
#[derive(Clone, Copy)]
pub enum Argument {
    Array,
    Int(i64),
    Float(f64),
    Bool(bool),
}

impl Argument {
    /// The 64-bit word that a launch passes for this argument to a scalar parameter.
    pub fn word(self, parameter: &Var) -> Result<u64> {
        Ok(match (self, parameter.ty.dtype()) {
            (Argument::Int(n), Some(Dtype::Int32)) => {
                require!(
                    i32::try_from(n).is_ok(),
                    "{n} is out of range for the int32 parameter {:?}",
                    parameter.name
                );
                n as u64
            }
            (Argument::Int(n), Some(Dtype::Int64)) => n as u64,
            (Argument::Float(x), Some(Dtype::Float64)) => x.to_bits(),
            (Argument::Float(x), Some(Dtype::Float32)) => x.convert::<f32>().to_bits().into(),
            (Argument::Float(x), Some(Dtype::Float16)) => x.convert::<f16>().to_bits().into(),
            (Argument::Bool(truth), Some(Dtype::Bool)) => truth.into(),
            _ => return Err(self.misfit(parameter)),
        })
    }

    pub fn misfit(self, parameter: &Var) -> Error {
        let given = match self {
            Argument::Array => "an Array",
            Argument::Int(_) => "an Int",
            Argument::Float(_) => "a Float",
            Argument::Bool(_) => "a Bool",
        };
        invalid!("parameter {:?} is {}, but its argument is {given}", parameter.name, parameter.ty)
    }
}
