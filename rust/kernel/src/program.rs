//! A whole kernel, with its scopes resolved.

use crate::formula::is_exact;
use crate::ir::limits::{require_depth, require_size};
use crate::ir::{Expr, Var};
use crate::resolver::{Features, Helper, Resolved, resolve};
use nx_array_core::{Result, require};

/// The threadgroup memory of the smallest GPU that we emit for.
pub const MAX_THREADGROUP_BYTES: usize = 32 << 10;
/// The limit on one thread's arrays, records and variants, which live on the host's stack or in a
/// GPU's local memory.
const MAX_PRIVATE_BYTES: usize = 256 << 10;

pub struct Program {
    pub name: String,
    pub parameters: Vec<Var>,
    /// Each comes after those that it calls.
    pub helpers: Vec<Helper>,
    pub body: Expr,
    pub features: Features,
    /// Whether converting a NaN must keep its sign and its payload, as a cast does. For 16-bit
    /// floats on a GPU, that takes several times the instructions of most arithmetic.
    pub keeps_nans: bool,
}

impl Program {
    pub fn new(name: &str, parameters: &[Var], body: &Expr) -> Result<Program> {
        for parameter in parameters {
            // A launch's check takes each parameter's value, or its length, as fixed.
            require!(!parameter.is_mutable, "parameter {:?} is mutable", parameter.name);
            require!(
                parameter.ty.dtype().is_some() || parameter.ty.is_device_array(),
                "parameter {:?} is {}, not a number, a bool or an array in device memory",
                parameter.name,
                parameter.ty
            );
        }
        let Resolved { parameters, body, helpers, features } = resolve(name, parameters, body)?;
        let shared: usize =
            features.threadgroup_arrays.iter().map(|array| array.ty.footprint().0).sum();
        require!(
            shared <= MAX_THREADGROUP_BYTES,
            "kernel {name:?} has {shared} bytes of threadgroup arrays, \
             above the limit of {MAX_THREADGROUP_BYTES}"
        );
        let private = features.private_bytes;
        require!(
            private <= MAX_PRIVATE_BYTES,
            "kernel {name:?} has {private} bytes of private arrays and records, \
             above the limit of {MAX_PRIVATE_BYTES}"
        );
        Ok(Program { name: name.into(), parameters, helpers, body, features, keeps_nans: true })
    }

    /// Whether its threads must run together in groups.
    pub fn is_cooperative(&self) -> bool {
        self.body.has_barrier || !self.features.threadgroup_arrays.is_empty()
    }

    /// A bound on the stack that one thread needs. A compiler may keep several copies of a record
    /// or of an inlined array, and spill each node.
    pub fn stack_bytes(&self) -> usize {
        MAX_THREADGROUP_BYTES + 4 * self.features.private_bytes + 16 * self.features.nodes
    }

    /// Its nodes, with those inside its maths.
    pub fn nodes_run(&self) -> usize {
        const NODES_OF_MATHS: usize = 32;
        let maths = self.features.intrinsics.iter().filter(|(name, _)| !is_exact(name));
        self.features.nodes + NODES_OF_MATHS * maths.map(|(_, uses)| uses).sum::<usize>()
    }

    /// For a user's program.
    pub fn require_limits(&self) -> Result<()> {
        require_size(self.features.nodes, 0).and(require_depth(self.body.depth, 0))
    }
}
