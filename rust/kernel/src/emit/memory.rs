//! Loading and storing the elements of arrays.

use super::declarations::array_type;
use super::dialect::Dialect;
use super::emitter::Emitter;
use super::expressions::{from_storage, member_path};
use super::source::Checks;
use super::text::bare;
use crate::access::Access;
use crate::ir::{Atomic, Expr, I32, I64, Op, Space, Var};
use nx_array_core::Result;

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

impl Emitter<'_> {
    pub(super) fn has_checks(&self) -> bool {
        match self.checks {
            Checks::Unproved(variant, _) => variant.proved.contains(&false),
            Checks::Private => self.program.features.has_private_array,
        }
    }

    /// The coordinate that is known to step by one element.
    pub(super) fn unit_axis(&self, array: &Var) -> Option<usize> {
        let Some(_) = array.ty.rank() else { return Some(0) };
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
