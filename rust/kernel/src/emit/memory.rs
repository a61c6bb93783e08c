//! Declaring, loading and storing arrays.

use super::dialect::Dialect;
use super::emitter::Emitter;
use super::expressions::{from_storage, member_path};
use super::source::Checks;
use super::text::bare;
use crate::access::Access;
use crate::ir::{ArrayType, Atomic, Expr, I32, I64, Op, Space, Type, Var};
use nx_array_core::Result;
use std::fmt::Display;

/// An element whose index has been evaluated.
struct Located {
    array: String,
    index: String,
    /// The condition under which it may be touched.
    guard: Option<String>,
    /// Whether Metal declares it atomic.
    is_atomic: bool,
    /// Its width, if that is less than a byte.
    packed_bits: Option<usize>,
}

impl Located {
    fn cell(&self) -> String {
        format!("{}[{}]", self.array, bare(&self.index))
    }
}

fn array_type(var: &Var) -> &ArrayType {
    var.ty.as_array().expect("an array")
}

impl Emitter<'_> {
    pub(super) fn has_checks(&self) -> bool {
        match self.checks {
            Checks::Unproved(variant, _) => variant.proved.contains(&false),
            Checks::Private => self.program.features.has_private_array,
        }
    }

    fn is_atomic(&self, array: &Var) -> bool {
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
    pub(super) fn element_type(&mut self, ty: &Type, place: &dyn Display) -> Result<String> {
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
        let Some(rank) = var.ty.as_array().and_then(|it| it.rank) else { return Vec::new() };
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

    /// The coordinate that is known to step by one element.
    pub(super) fn unit_axis(&self, array: &Var) -> Option<usize> {
        let Some(_) = array_type(array).rank else { return Some(0) };
        let Checks::Unproved(variant, _) = self.checks else { return None };
        variant.unit_axes[self.program.parameters.iter().position(|it| it == array)?]
    }

    fn position(&mut self, array: &Var, mut coordinates: Vec<String>) -> String {
        let (layout, unit) = (self.layout_names(array), self.unit_axis(array));
        let Some(offset) = layout.first() else { return coordinates.remove(0) };
        let strides = &layout[1 + coordinates.len()..];
        let term = |(axis, (index, stride))| match Some(axis) == unit {
            true => format!(" + (i64){index}"),
            false => format!(" + (i64){index} * {stride}"),
        };
        let terms: String = coordinates.iter().zip(strides).enumerate().map(term).collect();
        format!("({offset}{terms})")
    }

    /// The position of a proved access, from the exact forms in 64 bits. Those cannot wrap, which
    /// is what lets a C compiler vectorise.
    pub(super) fn exact_position(&mut self, access: &Access) -> Result<String> {
        let mut coordinates = Vec::new();
        for coordinate in &access.coordinates {
            let wide = coordinate.form.as_ref().ok().and_then(|form| form.to_expr(&I64).ok());
            coordinates.push(self.value(wide.as_ref().unwrap_or(&coordinate.index))?);
        }
        Ok(self.position(access.array(), coordinates))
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

    /// An index that cannot change between its check and its use, even if it was read from memory
    /// that another thread writes.
    fn loaded_once(&mut self, index: &Expr) -> Result<String> {
        let value = self.value(index)?;
        match index.as_literal() {
            Some(_) => Ok(value),
            None => self.temporary(index, &format!("nx_pinned({})", bare(&value))),
        }
    }

    /// Evaluates an element's index. `settles` says that statements will run before the access, so
    /// the index must be saved in a variable.
    fn locate(&mut self, element: &Expr, settles: bool) -> Result<Located> {
        let (Op::Element(number), [array, coordinates @ ..]) = (&element.op, &element.args[..])
        else {
            unreachable!("an element")
        };
        let var = array.as_var().expect("an array is a variable");
        let (is_checked, access) = match self.checks {
            Checks::Unproved(variant, all) => {
                (!variant.proved[*number], Some(&all.accesses[*number]))
            }
            Checks::Private => (matches!(array_type(var).space, Space::Private { .. }), None),
        };
        let has_effects = coordinates.iter().any(|index| index.has_effects);
        let is_widened = self.dialect == Dialect::C
            && self.helper.is_none()
            && !(is_checked || has_effects)
            && coordinates.iter().all(|index| index.ty == I32);
        let (mut texts, mut guards, layout) = (Vec::new(), Vec::new(), self.layout_names(var));
        let index = match access.filter(|access| is_widened && access.has_forms()) {
            Some(access) => self.exact_position(access)?,
            None => {
                for (axis, index) in coordinates.iter().enumerate() {
                    texts.push(match is_checked {
                        true if self.dialect == Dialect::C => self.loaded_once(index)?,
                        _ if is_checked || settles || has_effects => self.settled(index)?,
                        _ => self.value(index)?,
                    });
                    let extent =
                        layout.get(1 + axis).cloned().unwrap_or_else(|| self.length(array));
                    guards.push(format!("nx_inside(nx, {}, {extent}, {number})", texts[axis]));
                }
                self.position(var, texts)
            }
        };
        Ok(Located {
            guard: (is_checked && !guards.is_empty()).then(|| guards.join(" && ")),
            array: self.name(var),
            index,
            is_atomic: self.is_atomic(var),
            packed_bits: element
                .ty
                .dtype()
                .filter(|dtype| dtype.is_packed() && var.ty.is_device_array())
                .map(|dtype| dtype.bits()),
        })
    }

    /// `value` where the guard holds, and else zero.
    fn or_zero(&mut self, expr: &Expr, guard: Option<String>, value: String) -> Result<String> {
        let Some(guard) = guard else { return Ok(value) };
        if expr.ty.members(0).is_none() {
            return Ok(format!("({guard} ? {value} : ({})0)", self.type_name(&expr.ty, expr)?));
        }
        let result = self.blank(expr)?;
        self.line(format!("if ({guard}) {result} = {value};"));
        Ok(result)
    }

    pub(super) fn load(&mut self, element: &Expr) -> Result<String> {
        if let Op::Element(number) = &element.op
            && let Some(unpacked) = self.copy.unpacked.get(number)
        {
            return Ok(from_storage(&element.ty, unpacked.clone()));
        }
        let at = self.locate(element, false)?;
        let stored = match at.packed_bits {
            Some(bits) => format!("nx_load_packed({}, {}, {bits})", at.array, bare(&at.index)),
            None if at.is_atomic => {
                format!("atomic_load_explicit(&{}, memory_order_relaxed)", at.cell())
            }
            None => at.cell(),
        };
        self.or_zero(element, at.guard, from_storage(&element.ty, stored))
    }

    pub(super) fn assign(&mut self, place: &Expr, value: &Expr) -> Result<()> {
        let (mut root, mut path) = (place, String::new());
        while let Op::Field(k) = root.op {
            root = &root.args[0];
            path = format!(".{}{path}", member_path(&root.ty, 0, k));
        }
        if let Some(var) = root.as_var() {
            let (name, value) = (self.name(var), self.value(value)?);
            self.line(format!("{name}{path} = {};", bare(&value)));
            return Ok(());
        }
        let at = self.locate(root, value.has_effects)?;
        let value = self.value(value)?;
        let store = match (at.packed_bits, bare(&value)) {
            (Some(_), _) if self.dialect == Dialect::Metal => {
                return Err(self.unsupported("a store narrower than a byte", place));
            }
            (Some(bits), value) => {
                format!("nx_store_packed({}, {}, {bits}, {value});", at.array, bare(&at.index))
            }
            (None, value) if at.is_atomic => {
                format!("atomic_store_explicit(&{}, {value}, memory_order_relaxed);", at.cell())
            }
            (None, value) => format!("{}{path} = {value};", at.cell()),
        };
        // A probe still computes the value, for the sake of the maths in it.
        let store = if self.copy.is_probe { format!("(void){value};") } else { store };
        self.line(at.guard.map_or(store.clone(), |guard| format!("if ({guard}) {store}")));
        Ok(())
    }

    pub(super) fn atomic(&mut self, expr: &Expr, op: Atomic) -> Result<String> {
        let at = self.locate(&expr.args[0], true)?;
        let (ty, values) = (self.type_name(&expr.ty, expr)?, self.operands(&expr.args[1..])?);
        let call = self.dialect.atomic(op, &ty, &at.cell(), &values);
        let old = self.or_zero(expr, at.guard, call)?;
        self.temporary(expr, &old)
    }
}
