//! The constructors of expressions, and their typing rules.

use super::{
    ArrayType, Atomic, BOOL, Binary, Expr, Function, I32, I64, Op, Position, Space, Type, Unique,
    Var,
};
use nx_array_core::element::{Scalar, f16};
use nx_array_core::{Dtype, Result, invalid, require};
use nx_array_ops::{Reduction, Role, computed_as};

/// The names of the functions of floats that take one argument, two and three.
const INTRINSICS: [&str; 3] = [
    "sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh \
     erf sigmoid silu gelu floor ceil trunc rint fabs",
    "pow atan2 hypot fmod copysign",
    "fma",
];

fn expect(expr: &Expr, ty: &Type) -> Result<()> {
    require!(expr.ty == *ty, "{expr} has type {}, where {ty} is needed", expr.ty);
    Ok(())
}

fn expect_all(args: &[Expr], types: &[Type], what: &str) -> Result<()> {
    require!(
        args.len() == types.len(),
        "{what} takes {} arguments, not {}",
        types.len(),
        args.len()
    );
    args.iter().zip(types).try_for_each(|(arg, ty)| expect(arg, ty))
}

impl Function {
    pub fn helper(name: String, parameters: Vec<Var>, body: Expr) -> Result<Unique<Function>> {
        require!(parameters.len() <= 64, "helper {name:?} has more than 64 parameters");
        require!(
            parameters.iter().all(|var| var.ty.is_storable()),
            "a parameter of helper {name:?} is not a value"
        );
        Ok(Unique::new(Function { name, parameters, body }))
    }
}

impl From<&Var> for Expr {
    fn from(var: &Var) -> Expr {
        Expr::leaf(Op::Var(var.clone()), var.ty.clone())
    }
}

impl Expr {
    pub fn unit() -> Expr {
        Expr::leaf(Op::Literal(0), Type::Unit)
    }

    pub fn bool(value: bool) -> Expr {
        Expr::leaf(Op::Literal(value.into()), BOOL)
    }

    pub fn i32(value: i32) -> Expr {
        Expr::leaf(Op::Literal(value.into()), I32)
    }

    pub fn integer(ty: &Type, value: i64) -> Result<Expr> {
        require!(ty.is_integer(), "{ty} is not an integer type");
        require!(*ty != I32 || i32::try_from(value).is_ok(), "{value} is out of range for int32");
        Ok(Expr::leaf(Op::Literal(value), ty.clone()))
    }

    /// Rounded once to the type.
    pub fn float(ty: &Type, value: f64) -> Result<Expr> {
        let rounded = match ty.dtype() {
            Some(Dtype::Float64) => value,
            Some(Dtype::Float32) => value.convert::<f32>().convert(),
            Some(Dtype::Float16) => value.convert::<f16>().convert(),
            _ => return Err(invalid!("{ty} is not a float type")),
        };
        Ok(Expr::leaf(Op::Literal(rounded.to_bits() as i64), ty.clone()))
    }

    pub fn position(position: Position, axis: usize) -> Expr {
        assert!(axis < 3);
        Expr::leaf(Op::Position(position, axis), I32)
    }

    pub fn barrier() -> Expr {
        Expr::node(Op::Barrier, Type::Unit, Vec::new()).expect("a leaf")
    }

    fn array(&self) -> Result<&ArrayType> {
        let array = self.as_var().and_then(|var| var.ty.as_array());
        array.ok_or_else(|| invalid!("{self} is not an array"))
    }

    pub fn length(&self, ty: &Type) -> Result<Expr> {
        match self.array()?.space {
            Space::Device { .. } if ty.is_integer() && self.array()?.rank.is_none() => {
                Expr::node(Op::Length, ty.clone(), vec![self.clone()])
            }
            Space::Threadgroup { len } | Space::Private { len } => Expr::integer(ty, len as i64),
            _ => Err(invalid!("a length cannot be {ty}")),
        }
    }

    pub fn negated(&self) -> Result<Expr> {
        require!(self.ty.is_integer() || self.ty.is_float(), "{} has no negation", self.ty);
        Expr::node(Op::Neg, self.ty.clone(), vec![self.clone()])
    }

    /// Of a truth value, or of an integer's bits.
    pub fn complement(&self) -> Result<Expr> {
        require!(self.ty.is_integer() || self.ty == BOOL, "{} has no complement", self.ty);
        Expr::node(Op::Not, self.ty.clone(), vec![self.clone()])
    }

    pub fn binary(&self, op: Binary, other: &Expr) -> Result<Expr> {
        use Binary::*;
        expect(other, &self.ty)?;
        let is_defined = self.ty.is_integer()
            || (self.ty.is_float()
                && !matches!(op, Rem | And | Or | Xor | Shl | Shr | UnsignedShr))
            || (self.ty == BOOL && matches!(op, Eq | Ne));
        require!(is_defined, "{} has no operation {}", self.ty, op.text());
        let ty = if op >= Eq { BOOL } else { self.ty.clone() };
        Expr::node(Op::Binary(op), ty, vec![self.clone(), other.clone()])
    }

    pub fn intrinsic(name: &str, args: Vec<Expr>) -> Result<Expr> {
        let shown = || args.iter().take(4).map(Expr::to_string).collect::<Vec<_>>().join(", ");
        let known = INTRINSICS.iter().zip(1..).find_map(|(names, arity)| {
            names.split(' ').find(|known| *known == name).map(|known| (known, arity))
        });
        let (name, arity) = known.ok_or_else(|| {
            invalid!(
                "there is no intrinsic {name:?}, applied to ({}). There are: {}",
                shown(),
                INTRINSICS.join(" ")
            )
        })?;
        require!(
            args.len() == arity,
            "{name}({}) has {} arguments, but takes {arity}",
            shown(),
            args.len()
        );
        require!(args[0].ty.is_float(), "{name}({}) needs floats", shown());
        args.iter().try_for_each(|arg| expect(arg, &args[0].ty))?;
        Expr::node(Op::Intrinsic(name), args[0].ty.clone(), args)
    }

    /// By the rule of `Ops.cast`.
    pub fn cast(&self, ty: &Type) -> Result<Expr> {
        if self.ty == *ty {
            return Ok(self.clone());
        }
        require!(
            self.ty.dtype().and(ty.dtype()).is_some(),
            "{self} cannot be cast from {} to {ty}",
            self.ty
        );
        Expr::node(Op::Cast, ty.clone(), vec![self.clone()])
    }

    /// The bits of an `f32` or an `f64` as a signed integer, or the float that has an integer's.
    pub fn bitcast(&self) -> Result<Expr> {
        let to = match self.ty.dtype() {
            Some(Dtype::Float32) => Dtype::Int32,
            Some(Dtype::Float64) => Dtype::Int64,
            Some(Dtype::Int32) => Dtype::Float32,
            Some(Dtype::Int64) => Dtype::Float64,
            _ => return Err(invalid!("{} has no bitcast", self.ty)),
        };
        Expr::node(Op::Bitcast, Type::Scalar(to), vec![self.clone()])
    }

    /// The value of one 4-bit dtype that has the code of another's.
    pub fn recoded(&self, to: Dtype) -> Result<Expr> {
        let is_nibble = |dtype: Dtype| dtype.bits() == 4;
        require!(
            self.ty.dtype().is_some_and(is_nibble) && is_nibble(to),
            "{self} has no such code"
        );
        Expr::node(Op::Bitcast, Type::Scalar(to), vec![self.clone()])
    }

    /// The unsigned integer that has its bits.
    pub fn unsigned(&self) -> Result<Expr> {
        require!(self.ty == I32 || self.ty == I64, "{self} is {}, not a signed integer", self.ty);
        self.cast(&Type::Scalar(if self.ty == I32 { Dtype::Uint32 } else { Dtype::Uint64 }))
    }

    pub fn prefetch(&self, index: &Expr) -> Result<Expr> {
        self.array().and(expect(index, &I64))?;
        Expr::node(Op::Prefetch, Type::Unit, vec![self.clone(), index.clone()])
    }

    pub fn at(&self, index: &Expr) -> Result<Expr> {
        self.element(std::slice::from_ref(index))
    }

    pub fn element(&self, coordinates: &[Expr]) -> Result<Expr> {
        let (array, given) = (self.array()?, coordinates.len());
        let rank = array.rank.unwrap_or(1);
        require!(given == rank, "array \"{self}\" has {rank} axes, but {given} coordinates");
        for index in coordinates {
            require!(index.ty.is_integer(), "the index {index} is {}", index.ty);
        }
        let args = [self].into_iter().chain(coordinates).cloned().collect();
        Expr::node(Op::Element(0), array.element.clone(), args)
    }

    /// Of a number. Like every reduction, it computes a narrow float in `f32`.
    pub fn reduced(&self, reduction: Reduction) -> Result<Expr> {
        let computed = self.ty.dtype().filter(|_| self.ty.is_integer() || self.ty.is_float());
        let computed =
            computed.map(computed_as).filter(|&it| reduction.instance::<()>(it).is_some());
        let computed =
            computed.ok_or_else(|| invalid!("{} has no {}", self.ty, reduction.name()))?;
        let (role, term) = (reduction.result_role(), self.cast(&Type::Scalar(computed))?);
        let total =
            Expr::node(Op::Reduce(reduction), Type::Scalar(role.dtype(computed)), vec![term])?;
        if role == Role::Number { total.cast(&self.ty) } else { Ok(total) }
    }

    pub fn field(&self, k: usize) -> Result<Expr> {
        let members = self.ty.members(0).filter(|_| !self.ty.is_variant());
        let ty = members.and_then(|members| members.get(k).cloned());
        Expr::node(
            Op::Field(k),
            ty.ok_or_else(|| invalid!("{self} has no field {k}"))?,
            vec![self.clone()],
        )
    }

    pub fn make(ty: &Type, case: usize, members: Vec<Expr>) -> Result<Expr> {
        let types = ty.members(case).ok_or_else(|| invalid!("{ty} has no case {case}"))?;
        expect_all(&members, &types, &ty.to_string())?;
        Expr::node(Op::Make(case), ty.clone(), members)
    }

    pub fn select(&self, then: &Expr, otherwise: &Expr) -> Result<Expr> {
        expect(self, &BOOL)?;
        expect(otherwise, &then.ty)?;
        require!(then.ty.as_array().is_none(), "an if cannot choose between arrays");
        Expr::node(Op::If, then.ty.clone(), vec![self.clone(), then.clone(), otherwise.clone()])
    }

    /// Each arm is a variant, one of its cases, the variables for its payloads, and a body.
    pub fn matching(&self, mut arms: Vec<(Type, usize, Vec<Var>, Expr)>) -> Result<Expr> {
        let Type::Composite(variant) = &self.ty else {
            return Err(invalid!("{self} is not a variant"));
        };
        require!(
            variant.is_variant && arms.iter().all(|arm| arm.0 == self.ty),
            "a case is not one of {}",
            self.ty
        );
        for (k, case) in variant.cases.iter().enumerate() {
            let count = arms.iter().filter(|arm| arm.1 == k).count();
            require!(count == 1, "the match on {self} has {count} arms for case {}", case.name);
        }
        for (_, case, binders, _) in &arms {
            let types = binders.iter().map(|var| var.ty.clone()).collect();
            require!(
                self.ty.members(*case) == Some(types),
                "an arm of the match on {self} does not bind its case's payloads"
            );
        }
        arms.sort_by_key(|arm| arm.1);
        let ty = arms[0].3.ty.clone();
        arms.iter().try_for_each(|arm| expect(&arm.3, &ty))?;
        let (binders, bodies): (_, Vec<Expr>) =
            arms.into_iter().map(|(_, _, binders, body)| (binders, body)).unzip();
        Expr::node(Op::Match(binders), ty, [self.clone()].into_iter().chain(bodies).collect())
    }

    pub fn call(function: &Unique<Function>, args: Vec<Expr>) -> Result<Expr> {
        let types: Vec<Type> =
            function.parameters.iter().map(|parameter| parameter.ty.clone()).collect();
        expect_all(&args, &types, &function.name)?;
        Expr::node(Op::Call(function.clone()), function.body.ty.clone(), args)
    }

    /// An array's `value` is unit.
    pub fn binding(var: &Var, value: &Expr, rest: &Expr) -> Result<Expr> {
        require!(!var.ty.is_device_array(), "only a parameter can be an array in device memory");
        expect(value, if var.ty.as_array().is_some() { &Type::Unit } else { &var.ty })?;
        Expr::node(Op::Let(var.clone()), rest.ty.clone(), vec![value.clone(), rest.clone()])
    }

    pub fn then(&self, rest: &Expr) -> Result<Expr> {
        Expr::node(Op::Then, rest.ty.clone(), vec![self.clone(), rest.clone()])
    }

    fn require_place(&self) -> Result<()> {
        let is_place = match &self.op {
            Op::Field(_) => return self.args[0].require_place(),
            Op::Var(var) => var.is_mutable && var.ty.is_storable(),
            Op::Element(_) => self.args[0]
                .ty
                .as_array()
                .is_some_and(|array| array.space != Space::Device { is_written: false }),
            _ => false,
        };
        require!(is_place, "{self} cannot be written");
        Ok(())
    }

    /// Stores `value`, cast to the place's type.
    pub fn assign(&self, value: &Expr) -> Result<Expr> {
        self.require_place()?;
        Expr::node(Op::Assign, Type::Unit, vec![self.clone(), value.cast(&self.ty)?])
    }

    pub fn atomic(&self, op: Atomic, values: Vec<Expr>) -> Result<Expr> {
        self.require_place()?;
        let space =
            self.args.first().and_then(|array| array.ty.as_array()).map(|array| array.space);
        let is_float = matches!(self.ty.dtype(), Some(Dtype::Float32 | Dtype::Float64));
        require!(
            matches!(space, Some(Space::Device { .. } | Space::Threadgroup { .. }))
                && (is_float || matches!(self.ty.dtype(), Some(Dtype::Int32 | Dtype::Int64))),
            "an atomic needs int32, int64, float32 or float64 elements in device or threadgroup \
             memory, unlike {self}"
        );
        let is_for_integers =
            matches!(op, Atomic::And | Atomic::Or | Atomic::Xor | Atomic::CompareAndSwap);
        require!(!(is_float && is_for_integers), "{} has no atomic {}", self.ty, op.text());
        let arity = if op == Atomic::CompareAndSwap { 2 } else { 1 };
        expect_all(&values, &vec![self.ty.clone(); arity], op.text())?;
        Expr::node(
            Op::Atomic(op),
            self.ty.clone(),
            [self.clone()].into_iter().chain(values).collect(),
        )
    }

    pub fn repeat_while(&self, body: &Expr) -> Result<Expr> {
        expect(self, &BOOL)?;
        Expr::node(Op::While, Type::Unit, vec![self.clone(), body.clone()])
    }

    /// `var` goes from `first` up to, and not including, `end`.
    pub fn for_each(var: &Var, first: &Expr, end: &Expr, body: &Expr) -> Result<Expr> {
        require!(var.ty.is_integer() && !var.is_mutable, "a loop cannot count in {}", var.ty);
        expect(first, &var.ty).and(expect(end, &var.ty))?;
        Expr::node(Op::For(var.clone()), Type::Unit, vec![first.clone(), end.clone(), body.clone()])
    }

    pub fn returned(&self) -> Result<Expr> {
        Expr::node(Op::Return, Type::Unit, vec![self.clone()])
    }
}
