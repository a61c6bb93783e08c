//! The shapes that a kernel declares for its arrays, and the extents that a launch gives them.

use nx_array_core::{Error, Result, Shape, View, require};
use nx_array_kernel::evaluate;
use nx_array_kernel::ir::{Expr, Var};
use std::collections::BTreeMap;

struct Declared {
    name: String,
    /// Its place among the kernel's arrays.
    array: usize,
    shape: Vec<Expr>,
}

pub(crate) struct Shapes {
    arrays: Vec<Declared>,
    /// By name: the extent, and the first of `arrays`, and the axis, where it stands alone.
    extents: BTreeMap<String, (Var, usize, usize)>,
}

impl Shapes {
    /// `shapes` has one for each shaped parameter.
    pub(crate) fn new(parameters: &[Var], shapes: Vec<Vec<Expr>>) -> Result<Shapes> {
        let (mut shapes, mut arrays) = (shapes.into_iter(), Vec::new());
        let types = parameters.iter().filter_map(|var| Some((&var.name, var.ty.as_array()?.rank)));
        for (array, (name, rank)) in types.enumerate().filter(|(_, (_, rank))| rank.is_some()) {
            let shape = shapes.next().filter(|shape| Some(shape.len()) == rank);
            require!(shape.is_some(), "array {name:?} has no shape of its rank");
            arrays.extend(shape.map(|shape| Declared { name: name.clone(), array, shape }));
        }
        let mut extents = BTreeMap::new();
        for (k, Declared { shape, .. }) in arrays.iter().enumerate() {
            for (axis, entry) in shape.iter().enumerate() {
                if let Some(var) = entry.as_var().filter(|var| var.is_extent) {
                    extents.entry(var.name.clone()).or_insert((var.clone(), k, axis));
                }
            }
        }
        let all = Shapes { arrays, extents };
        for Declared { name, shape, .. } in &all.arrays {
            for entry in shape {
                entry.free_variables().iter().try_for_each(|var| all.named(var).map(drop))?;
                require!(
                    evaluate(entry, &|_| Some(1)).is_some(),
                    "the shape of {name:?} has {entry}, which is not arithmetic on extents"
                );
            }
        }
        Ok(all)
    }

    fn named(&self, var: &Var) -> Result<&Var> {
        let known = self.extents.get(&var.name).filter(|_| var.is_extent);
        require!(known.is_some(), "extent {:?} stands alone in no array's shape", var.name);
        Ok(&known.expect("checked").0)
    }

    /// They follow the kernel's own parameters.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &Var> {
        self.extents.values().map(|(var, ..)| var)
    }

    /// `body`, with each extent that it uses bound to the parameter of that name.
    pub(crate) fn around(&self, body: &Expr) -> Result<Expr> {
        let extents = body.free_variables().into_iter().filter(|var| var.is_extent);
        extents.into_iter().try_fold(body.clone(), |body, var| match self.named(&var)? {
            own if *own == var => Ok(body),
            own => Expr::binding(&var, &own.into(), &body),
        })
    }

    /// The value of each of [`Shapes::parameters`]. `views` are all the kernel's arrays.
    pub(crate) fn values(&self, kernel: &str, views: &[View]) -> Result<Vec<i64>> {
        let mismatch = |declared: &Declared, why: &str| {
            let wanted: Vec<String> = declared.shape.iter().map(Expr::to_string).collect();
            Error::mismatch(format_args!(
                "kernel {kernel:?} takes {:?} of shape [{}], but was given {}{why}",
                declared.name,
                wanted.join("; "),
                Shape(views[declared.array].shape())
            ))
        };
        let given = |k: usize| views[self.arrays[k].array].shape();
        for (k, declared) in self.arrays.iter().enumerate() {
            if given(k).len() != declared.shape.len() {
                return Err(mismatch(declared, ""));
            }
            let fits = given(k).iter().all(|&extent| i32::try_from(extent).is_ok());
            require!(fits, "array {:?} has an axis of 2^31 elements or more", declared.name);
        }
        let value_of = |var: &Var| self.extents.get(&var.name).map(|&(_, k, axis)| given(k)[axis]);
        for (k, declared) in self.arrays.iter().enumerate() {
            let mut entries = declared.shape.iter().zip(given(k));
            if let Some((entry, _)) = entries.find(|it| evaluate(it.0, &value_of) != Some(*it.1)) {
                let origin = |var: &Var| {
                    let (_, k, axis) = self.extents[&var.name];
                    let (value, from) = (given(k)[axis], &self.arrays[k].name);
                    format!(", and {} is {value} by axis {axis} of {from:?}", var.name)
                };
                let origins: String = entry.free_variables().iter().map(origin).collect();
                return Err(mismatch(declared, &origins));
            }
        }
        Ok(self.parameters().filter_map(value_of).collect())
    }
}
