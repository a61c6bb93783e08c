//! Resolving the scopes of a kernel.
//!
//! A builder may use one subtree in several places. Resolving gives each use variables of its own,
//! numbers the accesses, and finds the variables that each helper captures from its callers.

use crate::ir::limits::{SPARE_NODES, require_size};
use crate::ir::{Expr, Function, I32, Op, Space, Type, Unique, Var, Variable};
use crate::stack;
use nx_array_core::{Result, invalid, require};
use std::collections::{BTreeMap, BTreeSet};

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

pub(crate) struct Resolved {
    pub parameters: Vec<Var>,
    pub body: Expr,
    pub helpers: Vec<Helper>,
    pub features: Features,
}

/// The scope of a function that is being resolved.
struct Scope {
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
    /// Those of each visible variable, innermost last, each with its index in `scopes`.
    bindings: BTreeMap<Var, Vec<(Var, usize)>>,
    /// How many variables in scope have each name, as the builder gave it.
    namesakes: BTreeMap<String, usize>,
    scopes: Vec<Scope>,
    instances: BTreeMap<Unique<Function>, Vec<Instance>>,
    helpers: Vec<Helper>,
    features: Features,
}

pub(crate) fn resolve(name: &str, parameters: &[Var], body: &Expr) -> Result<Resolved> {
    let mut resolver = Resolver::default();
    let (parameters, body, _) = stack::for_trees(|| resolver.function(name, parameters, body))?;
    Ok(Resolved { parameters, body, helpers: resolver.helpers, features: resolver.features })
}

impl Resolver {
    fn function(
        &mut self,
        name: &str,
        parameters: &[Var],
        body: &Expr,
    ) -> Result<(Vec<Var>, Expr, Scope)> {
        self.scopes.push(Scope {
            name: name.into(),
            result: body.ty.clone(),
            captures: BTreeMap::new(),
        });
        let (parameters, body) = self.under(parameters, body)?;
        Ok((parameters, body, self.scopes.pop().expect("pushed above")))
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
        self.bindings.entry(var.clone()).or_default().push((fresh.clone(), self.scopes.len() - 1));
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
        self.bindings.get_mut(var).expect("bound").pop();
        *self.namesakes.get_mut(&var.name).expect("bound") -= 1;
    }

    fn under(&mut self, binders: &[Var], body: &Expr) -> Result<(Vec<Var>, Expr)> {
        let fresh = binders.iter().map(|var| self.bind(var)).collect();
        let body = self.resolve(body)?;
        binders.iter().for_each(|var| self.unbind(var));
        Ok((fresh, body))
    }

    fn binding_of(&self, var: &Var) -> Option<&(Var, usize)> {
        self.bindings.get(var)?.last()
    }

    fn use_variable(&mut self, var: &Var) -> Result<Var> {
        let (resolved, owner) = self.binding_of(var).cloned().ok_or_else(|| {
            invalid!(
                "variable {:?} is used outside its scope, in {:?}",
                var.name,
                self.scopes[self.scopes.len() - 1].name
            )
        })?;
        for scope in &mut self.scopes[owner + 1..] {
            require!(
                !var.is_mutable,
                "helper {:?} uses the mutable {:?} of its caller: pass its value",
                scope.name,
                var.name
            );
            scope.captures.insert(var.clone(), resolved.clone());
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
        let (parameters, body, scope) =
            self.function(&function.name, &function.parameters, &function.body)?;
        require!(
            self.features.threadgroup_arrays.len() == shared_before,
            "helper {:?} declares a threadgroup array: declare it in the kernel",
            function.name
        );
        let resolved = Unique::new(Function { name: function.name.clone(), parameters, body });
        let captures = BTreeSet::from_iter(scope.captures.values().cloned()).into_iter().collect();
        self.helpers.push(Helper { function: resolved.clone(), captures });
        let instance = Instance { resolved: resolved.clone(), captures: scope.captures };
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
                let Scope { name, result, .. } = self.scopes.last().expect("inside a function");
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
