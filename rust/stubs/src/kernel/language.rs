//! Building types and expressions.

use super::values::{Binder, variables};
use crate::ffi::enumerations::ArraySpace;
use crate::ffi::text::Label;
use nx_array_core::Dtype;
use nx_array_kernel::ir::{
    Atomic, Binary, Case, Expr, Function, Position, Space, Type, Unique, Var,
};
use nx_array_memory::headroom::gather;
use nx_array_ops::Reduction;

externals! {
    fn nx_ml_type_scalar(rt, dtype: Dtype) as "Nx_array_kernel" -> Type {
        Type::Scalar(dtype)
    }

    fn nx_ml_type_composite(
        rt, name: Label, is_variant: bool, cases: Vec<(Label, Vec<(Label, Type)>)>,
    ) as "Nx_array_kernel.record" -> Type {
        if is_variant {
            rt.name = "Nx_array_kernel.variant";
        }
        let case = |(name, members): (Label, Vec<(Label, Type)>)| {
            let members = gather(members.into_iter().map(|(name, ty)| Ok((name.0, ty))))?;
            Ok(Case { name: name.0, members })
        };
        Type::composite(&name.0, is_variant, gather(cases.into_iter().map(case))?)?
    }

    fn nx_ml_type_array(rt, space: ArraySpace, len: i64, element: Type)
        as "Nx_array_kernel" -> Type {
        let len = len as usize;
        let space = match space {
            ArraySpace::Input => Space::Device { is_written: false },
            ArraySpace::Output => Space::Device { is_written: true },
            ArraySpace::Threadgroup => Space::Threadgroup { len },
            ArraySpace::Private => Space::Private { len },
        };
        Type::array(element, space)?
    }

    fn nx_ml_type_shaped(rt, is_written: bool, rank: i64, element: Type)
        as "Nx_array_kernel.Shaped" -> Type {
        Type::shaped(element, is_written, rank as usize)?
    }

    fn nx_ml_expr_extent(rt, name: Label) as "Nx_array_kernel.Shaped.extent" -> Expr {
        Expr::from(&Var::extent(&name.0))
    }

    fn nx_ml_expr_coordinates(rt, array: &Expr, coordinates: Vec<Expr>)
        as "Nx_array_kernel.Shaped.at" -> Expr {
        array.element(&coordinates)?
    }

    fn nx_ml_expr_pair(rt, a: Expr, b: Expr) as "Nx_array_kernel.Maps.pair" -> Expr {
        Expr::make(&Type::pair(&a.ty, &b.ty)?, 0, vec![a, b])?
    }

    fn nx_ml_expr_bitcast(rt, a: &Expr) as "Nx_array_kernel.Bits" -> Expr {
        a.bitcast()?
    }

    fn nx_ml_expr_unsigned(rt, a: &Expr) as "Nx_array_kernel.Bits" -> Expr {
        a.unsigned()?
    }

    fn nx_ml_expr_reduce(rt, reduction: Reduction, term: &Expr) as "Nx_array_kernel.Along" -> Expr {
        term.reduced(reduction)?
    }

    /// `None` for unit.
    fn nx_ml_expr_type(rt, expr: &Expr) as "Nx_array_kernel" -> Option<Type> {
        (expr.ty != Type::Unit).then(|| expr.ty.clone())
    }

    fn nx_ml_expr_variable(rt, name: Label, is_mutable: bool, ty: Type)
        as "Nx_array_kernel" -> Expr {
        let declare = if is_mutable { Var::mutable } else { Var::named };
        Expr::from(&declare(&name.0, ty))
    }

    fn nx_ml_expr_unit(rt, _unit: ()) as "Nx_array_kernel.unit" -> Expr {
        Expr::unit()
    }

    fn nx_ml_expr_barrier(rt, _unit: ()) as "Nx_array_kernel.barrier" -> Expr {
        Expr::barrier()
    }

    fn nx_ml_expr_bool(rt, value: bool) as "Nx_array_kernel.bool" -> Expr {
        Expr::bool(value)
    }

    /// In two halves, since an OCaml `int` has only 63 bits.
    fn nx_ml_expr_integer(rt, ty: &Type, high: i64, low: i64) as "Nx_array_kernel.int" -> Expr {
        Expr::integer(ty, (high << 32) | low)?
    }

    fn nx_ml_expr_float(rt, ty: &Type, value: f64) as "Nx_array_kernel.float" -> Expr {
        Expr::float(ty, value)?
    }

    fn nx_ml_expr_position(rt, position: Position, axis: i64) as "Nx_array_kernel" -> Expr {
        Expr::position(position, axis as usize)
    }

    fn nx_ml_expr_length(rt, array: &Expr, ty: &Type) as "Nx_array_kernel.length" -> Expr {
        array.length(ty)?
    }

    fn nx_ml_expr_negated(rt, a: &Expr) as "Nx_array_kernel.neg" -> Expr {
        a.negated()?
    }

    fn nx_ml_expr_complement(rt, a: &Expr) as "Nx_array_kernel.not" -> Expr {
        a.complement()?
    }

    fn nx_ml_expr_binary(rt, op: Binary, a: &Expr, b: &Expr) as "Nx_array_kernel" -> Expr {
        a.binary(op, b)?
    }

    fn nx_ml_expr_intrinsic(rt, name: Label, args: Vec<Expr>)
        as "Nx_array_kernel.intrinsic" -> Expr {
        Expr::intrinsic(&name.0, args)?
    }

    fn nx_ml_expr_cast(rt, ty: &Type, a: &Expr) as "Nx_array_kernel.cast" -> Expr {
        a.cast(ty)?
    }

    fn nx_ml_expr_element(rt, array: &Expr, index: &Expr) as "Nx_array_kernel.at" -> Expr {
        array.at(index)?
    }

    fn nx_ml_expr_field(rt, record: &Expr, k: i64) as "Nx_array_kernel.field" -> Expr {
        record.field(k as usize)?
    }

    fn nx_ml_expr_make(rt, ty: &Type, case: i64, members: Vec<Expr>)
        as "Nx_array_kernel.make" -> Expr {
        Expr::make(ty, case as usize, members)?
    }

    fn nx_ml_expr_if(rt, condition: &Expr, then: &Expr, otherwise: &Expr)
        as "Nx_array_kernel.if_" -> Expr {
        condition.select(then, otherwise)?
    }

    fn nx_ml_expr_match(rt, scrutinee: &Expr, arms: Vec<((Type, i64), Vec<Binder>, Expr)>)
        as "Nx_array_kernel.match_" -> Expr {
        let arm = |((ty, case), binders, body): ((Type, i64), _, _)| {
            Ok((ty, case as usize, variables(binders)?, body))
        };
        scrutinee.matching(gather(arms.into_iter().map(arm))?)?
    }

    fn nx_ml_function(rt, name: Label, parameters: Vec<Binder>, body: Expr)
        as "Nx_array_kernel.helper" -> Unique<Function> {
        Function::helper(name.0, variables(parameters)?, body)?
    }

    fn nx_ml_expr_call(rt, function: &Unique<Function>, args: Vec<Expr>)
        as "Nx_array_kernel.helper" -> Expr {
        Expr::call(function, args)?
    }

    fn nx_ml_expr_let(rt, var: Binder, value: &Expr, rest: &Expr)
        as "Nx_array_kernel.let*" -> Expr {
        Expr::binding(&var.0, value, rest)?
    }

    fn nx_ml_expr_then(rt, first: &Expr, rest: &Expr) as "Nx_array_kernel.seq" -> Expr {
        first.then(rest)?
    }

    fn nx_ml_expr_assign(rt, place: &Expr, value: &Expr) as "Nx_array_kernel.( := )" -> Expr {
        place.assign(value)?
    }

    fn nx_ml_expr_atomic(rt, op: Atomic, element: &Expr, values: Vec<Expr>)
        as "Nx_array_kernel.atomic" -> Expr {
        element.atomic(op, values)?
    }

    fn nx_ml_expr_while(rt, condition: &Expr, body: &Expr) as "Nx_array_kernel.while_" -> Expr {
        condition.repeat_while(body)?
    }

    fn nx_ml_expr_for(rt, var: Binder, first: &Expr, end: &Expr, body: &Expr)
        as "Nx_array_kernel.for_" -> Expr {
        Expr::for_each(&var.0, first, end, body)?
    }

    fn nx_ml_expr_return(rt, result: &Expr) as "Nx_array_kernel.return" -> Expr {
        result.returned()?
    }

    fn nx_ml_expr_to_string(rt, expr: &Expr) as "Nx_array_kernel.to_string" -> String {
        expr.to_string()
    }
}
