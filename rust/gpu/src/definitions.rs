//! Reducers and row kernels as pieces of kernels.

use nx_array_core::Dtype;
use nx_array_kernel::formula::{Step, listed};
use nx_array_kernel::ir::Expr;
use nx_array_kernel::traced::{Symbolic, Traceable, Traced, Tuple};
use nx_array_ops::family::Instance;
use nx_array_ops::fold::{Batch, Fold};
use nx_array_ops::reduction::Reducer;
use nx_array_ops::row_kernel::Normaliser;
use nx_array_ops::scan::Scanner;

fn one<S: Symbolic>(list: &[Expr]) -> S {
    S::of_expr(&list[0])
}

/// From its fields, in order.
fn batch<S: Symbolic>(fields: &[Expr]) -> Batch<S> {
    let [count, first_index, index_step] = [1, 2, 3].map(|k| Traced::of_expr(&fields[k]));
    Batch { pivot: one(fields), count, first_index, index_step }
}

/// States and their join.
#[derive(Clone, Copy)]
pub(crate) struct Monoid {
    pub fields: &'static [Dtype],
    pub identity: Step,
    pub join: Step,
}

#[derive(Clone, Copy)]
pub(crate) struct FoldSteps {
    pub states: Monoid,
    /// Of an element and its batch. The element's place in the batch is always given as 0, since a
    /// reducer that uses indices gets each element as a batch of its own.
    pub lift: Step,
}

fn fold_steps<F: Fold<S, State: Tuple>, S: Symbolic>() -> FoldSteps {
    FoldSteps {
        states: Monoid {
            fields: F::State::DTYPES,
            identity: Step(|_| F::identity().to_exprs()),
            join: Step(|x| F::join(Tuple::of_exprs(x[0]), Tuple::of_exprs(x[1])).to_exprs()),
        },
        lift: Step(|x| F::lift(one(x[0]), one(&[Expr::i32(0)]), batch(x[1])).to_exprs()),
    }
}

/// A reducer. Each step has the arguments of the function of its name.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub states: Monoid,
    pub terms: FoldSteps,
    pub pivoted: Option<Pivoted>,
    /// `None` if the fold of the terms is the state already.
    pub summarise: Option<Step>,
    pub finish: Step,
}

#[derive(Clone, Copy)]
pub(crate) struct Pivoted {
    pub search: FoldSteps,
    pub pivot: Step,
    /// Of an element and the pivot.
    pub term: Step,
}

pub(crate) trait OnGpu<S: Symbolic>:
    Reducer<S, State: Tuple, Output: Symbolic, Terms: Fold<S, State: Tuple>>
{
}

impl<R, S: Symbolic> OnGpu<S> for R where
    R: Reducer<S, State: Tuple, Output: Symbolic, Terms: Fold<S, State: Tuple>>
{
}

fn steps<R: OnGpu<S>, S: Symbolic>() -> Steps {
    let terms = fold_steps::<R::Terms, S>();
    let finish = Step(|x| listed(R::finish(Tuple::of_exprs(x[0]), one(x[1]))));
    // Constant conditions keep the steps that are not chosen from being compiled.
    let pivoted = match const { R::HAS_PIVOT } {
        true => Some(Pivoted {
            search: fold_steps::<R::Search, S>(),
            pivot: Step(|x| listed(R::pivot(one(x[0]), batch(x[1])))),
            term: Step(|x| listed(R::term(R::centre(one(x[0]), one(x[1]))))),
        }),
        false => None,
    };
    if const { R::HAS_PIVOT || R::USES_INDEX } {
        let states = Monoid {
            fields: R::State::DTYPES,
            identity: Step(|_| R::identity().to_exprs()),
            join: Step(|x| R::join(Tuple::of_exprs(x[0]), Tuple::of_exprs(x[1])).to_exprs()),
        };
        let summarise = Step(|x| R::summarise(Tuple::of_exprs(x[0]), batch(x[1])).to_exprs());
        Steps { states, terms, pivoted, summarise: Some(summarise), finish }
    } else {
        Steps { states: terms.states, terms, pivoted, summarise: None, finish }
    }
}

impl<R: OnGpu<T::Symbol>, T: Traceable> Instance<R, T> for Steps {
    fn make() -> Steps {
        steps::<R, T::Symbol>()
    }
}

/// The reducer of a scan.
pub(crate) struct ScanSteps(pub Steps);

impl<K: Scanner<T::Symbol, Reducer: OnGpu<T::Symbol>>, T: Traceable> Instance<K, T> for ScanSteps {
    fn make() -> ScanSteps {
        ScanSteps(steps::<K::Reducer, T::Symbol>())
    }
}

/// A row kernel.
pub(crate) struct RowSteps {
    pub reducer: Steps,
    pub factors: Step,
    pub result: Step,
    pub takes_terms: bool,
}

impl<K, T: Traceable> Instance<K, T> for RowSteps
where
    K: Normaliser<T::Symbol, Factors: Tuple, Reducer: OnGpu<T::Symbol>>,
{
    fn make() -> RowSteps {
        RowSteps {
            reducer: steps::<K::Reducer, T::Symbol>(),
            factors: Step(|x| {
                K::factors(Tuple::of_exprs(x[0]), Tuple::of_exprs(x[1]), one(x[2]), one(x[3]))
                    .to_exprs()
            }),
            result: Step(|x| {
                listed(K::result(one(x[0]), Tuple::of_exprs(x[1]), one(x[2]), one(x[3])))
            }),
            takes_terms: K::TAKES_TERMS,
        }
    }
}
