//! A whole kernel, with its scopes resolved.
//!
//! A builder may use one subtree in several places. Resolving gives each use variables of its own,
//! numbers the accesses, and finds the variables that each helper captures from its callers.

use crate::formula::is_exact;
use crate::ir::limits::{SPARE_NODES, require_depth, require_size};
use crate::ir::{Expr, Function, I32, Op, Space, Type, Unique, Var, Variable};
use crate::stack;
use nx_array_core::{Result, invalid, require};
use std::collections::{BTreeMap, BTreeSet};

/// The threadgroup memory of the smallest GPU that we emit for.
const MAX_THREADGROUP_BYTES: usize = 32 << 10;
/// The limit on one thread's arrays, records and variants, which live on the host's stack or in a
/// GPU's local memory.
const MAX_PRIVATE_BYTES: usize = 256 << 10;

pub struct Helper {
    pub function: Unique<Function>,
    /// Variables of its callers, which become parameters too.
    pub captures: Vec<Var>,
}

#[derive(Default)]
pub struct Features {
    pub accesses: usize,
    pub threadgroup_arrays: Vec<Var>,
    /// Arrays that some atomic targets.
    pub atomic_arrays: BTreeSet<Var>,
    /// Arrays whose length is read as an `i32`.
    pub short_arrays: BTreeSet<Var>,
    pub has_loop: bool,
    pub has_while: bool,
    /// The name of each intrinsic, and how many times it is used.
    pub intrinsics: BTreeMap<&'static str, usize>,
    pub has_private_array: bool,
    pub private_bytes: usize,
    pub nodes: usize,
}

pub struct Program {
    pub name: String,
    pub parameters: Vec<Var>,
    /// Each comes after those that it calls.
    pub helpers: Vec<Helper>,
    pub body: Expr,
    pub features: Features,
}

/// A function being resolved.
struct Frame {
    name: String,
    result: Type,
    /// From the builder's variables to the program's.
    captures: BTreeMap<Var, Var>,
}

/// A helper as the builder made it, resolved for the variables that it captured.
struct Instance {
    resolved: Unique<Function>,
    captures: BTreeMap<Var, Var>,
}

#[derive(Default)]
struct Resolver {
    /// The bindings of each variable in scope, innermost last, with the frame that made each.
    scope: BTreeMap<Var, Vec<(Var, usize)>>,
    /// How many variables in scope have each name, as the builder gave it.
    namesakes: BTreeMap<String, usize>,
    frames: Vec<Frame>,
    instances: BTreeMap<Unique<Function>, Vec<Instance>>,
    helpers: Vec<Helper>,
    features: Features,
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
        let mut resolver = Resolver::default();
        let (parameters, body, _) = stack::for_trees(|| resolver.function(name, parameters, body))?;
        let Resolver { helpers, features, .. } = resolver;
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
        Ok(Program { name: name.into(), parameters, helpers, body, features })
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

impl Resolver {
    fn function(
        &mut self,
        name: &str,
        parameters: &[Var],
        body: &Expr,
    ) -> Result<(Vec<Var>, Expr, Frame)> {
        self.frames.push(Frame {
            name: name.into(),
            result: body.ty.clone(),
            captures: BTreeMap::new(),
        });
        let (parameters, body) = self.under(parameters, body)?;
        Ok((parameters, body, self.frames.pop().expect("pushed above")))
    }

    /// A name that no variable in scope has, so that messages can tell them apart. The kernel's
    /// parameters keep theirs.
    fn distinct_name(&mut self, name: &str) -> String {
        let count = self.namesakes.entry(name.into()).or_default();
        *count += 1;
        match *count {
            2.. if self.features.nodes > 0 => format!("{name}#{count}"),
            _ => name.into(),
        }
    }

    fn bind(&mut self, var: &Var) -> Var {
        let fresh = Unique::new(Variable {
            name: self.distinct_name(&var.name),
            ty: var.ty.clone(),
            is_mutable: var.is_mutable,
            is_extent: false,
        });
        self.scope.entry(var.clone()).or_default().push((fresh.clone(), self.frames.len() - 1));
        match var.ty.as_array().map(|array| array.space) {
            Some(Space::Threadgroup { .. }) => self.features.threadgroup_arrays.push(fresh.clone()),
            Some(Space::Private { .. }) => {
                self.features.has_private_array = true;
                self.features.private_bytes += var.ty.footprint().0;
            }
            _ => {}
        }
        fresh
    }

    fn unbind(&mut self, var: &Var) {
        self.scope.get_mut(var).expect("bound").pop();
        *self.namesakes.get_mut(&var.name).expect("bound") -= 1;
    }

    fn under(&mut self, binders: &[Var], body: &Expr) -> Result<(Vec<Var>, Expr)> {
        let fresh = binders.iter().map(|var| self.bind(var)).collect();
        let body = self.resolve(body)?;
        binders.iter().for_each(|var| self.unbind(var));
        Ok((fresh, body))
    }

    fn binding_of(&self, var: &Var) -> Option<&(Var, usize)> {
        self.scope.get(var)?.last()
    }

    fn use_variable(&mut self, var: &Var) -> Result<Var> {
        let (resolved, owner) = self.binding_of(var).cloned().ok_or_else(|| {
            invalid!(
                "variable {:?} is used outside its scope, in {:?}",
                var.name,
                self.frames[self.frames.len() - 1].name
            )
        })?;
        for frame in &mut self.frames[owner + 1..] {
            require!(
                !var.is_mutable,
                "helper {:?} uses the mutable {:?} of its caller: pass its value",
                frame.name,
                var.name
            );
            frame.captures.insert(var.clone(), resolved.clone());
        }
        Ok(resolved)
    }

    fn helper(&mut self, function: &Unique<Function>) -> Result<Unique<Function>> {
        let is_current = |instance: &&Instance| {
            instance
                .captures
                .iter()
                .all(|(var, resolved)| self.binding_of(var).is_some_and(|(now, _)| now == resolved))
        };
        if let Some(instance) =
            self.instances.get(function).and_then(|all| all.iter().rev().find(is_current))
        {
            let (resolved, captured) =
                (instance.resolved.clone(), Vec::from_iter(instance.captures.keys().cloned()));
            captured.iter().try_for_each(|var| self.use_variable(var).map(drop))?;
            return Ok(resolved);
        }
        let shared_before = self.features.threadgroup_arrays.len();
        let (parameters, body, frame) =
            self.function(&function.name, &function.parameters, &function.body)?;
        require!(
            self.features.threadgroup_arrays.len() == shared_before,
            "helper {:?} declares a threadgroup array: declare it in the kernel",
            function.name
        );
        let resolved = Unique::new(Function { name: function.name.clone(), parameters, body });
        let captures = BTreeSet::from_iter(frame.captures.values().cloned()).into_iter().collect();
        self.helpers.push(Helper { function: resolved.clone(), captures });
        let instance = Instance { resolved: resolved.clone(), captures: frame.captures };
        self.instances.entry(function.clone()).or_default().push(instance);
        Ok(resolved)
    }

    fn resolve(&mut self, mut expr: &Expr) -> Result<Expr> {
        let mut links = Vec::new();
        while expr.is_link() {
            let first = self.resolve(&expr.args[0])?;
            let binder =
                if let Op::Let(var) = &expr.op { Some((var, self.bind(var))) } else { None };
            links.push((binder, first));
            expr = &expr.args[1];
        }
        let mut rest = self.resolve_one(expr)?;
        for (binder, first) in links.into_iter().rev() {
            rest = match binder {
                Some((var, fresh)) => {
                    self.unbind(var);
                    Expr::binding(&fresh, &first, &rest)?
                }
                None => first.then(&rest)?,
            };
        }
        Ok(rest)
    }

    fn resolve_one(&mut self, expr: &Expr) -> Result<Expr> {
        self.features.nodes += 1;
        require_size(self.features.nodes, SPARE_NODES)?;
        if let Type::Composite(composite) = &expr.ty {
            self.features.private_bytes += composite.bytes;
        }
        let unbound = match &expr.op {
            Op::For(_) => 2,
            Op::Match(_) => 1,
            _ => expr.args.len(),
        };
        let mut args: Vec<Expr> =
            expr.args[..unbound].iter().map(|arg| self.resolve(arg)).collect::<Result<_>>()?;
        let array_of = |expr: &Expr| expr.as_var().expect("an array is a variable").clone();
        let op = match &expr.op {
            Op::Var(var) => Op::Var(self.use_variable(var)?),
            Op::Call(function) => Op::Call(self.helper(function)?),
            Op::Element(_) => {
                self.features.accesses += 1;
                Op::Element(self.features.accesses - 1)
            }
            Op::For(var) => {
                let (mut fresh, body) = self.under(std::slice::from_ref(var), &expr.args[2])?;
                args.push(body);
                Op::For(fresh.remove(0))
            }
            Op::Match(binders) => {
                let arms = binders
                    .iter()
                    .zip(&expr.args[1..])
                    .map(|(binders, arm)| self.under(binders, arm));
                let (binders, arms): (Vec<_>, Vec<_>) = arms.collect::<Result<_>>()?;
                args.extend(arms);
                Op::Match(binders)
            }
            other => other.clone(),
        };
        match op {
            Op::For(_) => self.features.has_loop = true,
            Op::While => (self.features.has_loop, self.features.has_while) = (true, true),
            Op::Intrinsic(name) => *self.features.intrinsics.entry(name).or_default() += 1,
            Op::Reduce(_) => {
                return Err(invalid!("{expr} must be in the body of a map, and not in a helper"));
            }
            Op::Atomic(_) => _ = self.features.atomic_arrays.insert(array_of(&args[0].args[0])),
            Op::Length if expr.ty == I32 => {
                _ = self.features.short_arrays.insert(array_of(&args[0]))
            }
            Op::Return => {
                let Frame { name, result, .. } = self.frames.last().expect("inside a function");
                require!(
                    args[0].ty == *result,
                    "a return in {name:?} gives {}, not {result}",
                    args[0].ty
                );
            }
            _ => {}
        }
        Expr::node(op, expr.ty.clone(), args)
    }
}
