//! Macros that take a list of generic definitions, and add an enumeration to choose among them at
//! run time.

/// Defines `$Enum` with a variant for each definition, a marker type named after each, and the
/// trait `$Backend`, for back ends that can instantiate them all.
macro_rules! catalogue {
    ($Enum:ident, $Backend:ident: $($name:ident $family:ident),*) => {
        /// Each variant is named as its definition, and as its function in OCaml's `Ops`.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $Enum { $($name),* }

        $(
            #[doc(hidden)]
            #[allow(non_camel_case_types)]
            pub struct $name {}
        )*

        /// A back end with an [`Instance`](crate::family::Instance) of every definition here.
        pub trait $Backend: Sized $(+ $crate::family::$family<$name>)* {}
        impl<B: Sized $(+ $crate::family::$family<$name>)*> $Backend for B {}

        impl $Enum {
            pub const ALL: &[$Enum] = &[$($Enum::$name),*];

            #[inline]
            pub fn name(self) -> &'static str {
                // A name that is a keyword of Rust is written with `r#` before it.
                const fn unescaped(name: &'static str) -> &'static str {
                    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
                }
                const NAMES: &[&str] = &[$(unescaped(stringify!($name))),*];
                NAMES[self as usize]
            }

            pub fn named(name: &str) -> Option<$Enum> {
                $Enum::ALL.iter().copied().find(|known| known.name() == name)
            }

            /// The back end's code for this definition. `None` if it has no meaning at that dtype.
            #[inline]
            pub fn instance<B: $Backend>(self, computed: nx_array_core::Dtype) -> Option<B> {
                match self {
                    $($Enum::$name => <B as $crate::family::$family<$name>>::at(computed)),*
                }
            }
        }
    };
}
pub(crate) use catalogue;

/// Takes functions that are generic over one type, `N`, and defines `Op` to name them.
macro_rules! elementwise {
    ($(
        $(#[$doc:meta])*
        fn $name:ident<$N:ident: $family:ident>($($input:ident: N $(:: $role:ident)?),*)
            -> N $(:: $result:ident)? $body:block
        $(unless $is_rare:path => |$rare_input:ident| $rare_result:expr;)?
    )*) => {
        $crate::catalogue::catalogue!(Op, Backend: $($name $family),*);

        $(
            $(#[$doc])*
            #[inline(always)]
            fn $name<$N: $family>($($input: $N $(:: $role)?),*) -> $N $(:: $result)? $body

            impl<$N: $family> Definition<$N> for $name {
                type Inputs = ($($N $(:: $role)?,)*);
                type Output = $N $(:: $result)?;
                const IS_MATHS: bool = SIGNATURES[Op::$name as usize].is_maths;

                #[inline(always)]
                fn apply(($($input,)*): Self::Inputs) -> Self::Output {
                    $name::<$N>($($input),*)
                }

                $(
                    const HAS_RARE_CASE: bool = true;

                    #[inline(always)]
                    fn is_rare((input,): Self::Inputs) -> $N::Truth {
                        $is_rare(input)
                    }

                    #[inline(always)]
                    fn apply_rare(($rare_input,): Self::Inputs) -> Self::Output {
                        $rare_result
                    }
                )?
            }
        )*

        const SIGNATURES: &[Signature] = &[$(Signature {
            inputs: &[$($crate::typing::role!($($role)?)),*],
            result: $crate::typing::role!($($result)?),
            only_moves_bits: matches!(stringify!($family).as_bytes(), b"Value"),
            is_maths: matches!(stringify!($family).as_bytes(), b"Maths"),
        }),*];
    };
}
pub(crate) use elementwise;

/// Takes implementations of `Reducer` that start with their `Output`, and defines `Reduction` to
/// name them.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        impl<$N:ident: $family:ident> Reducer<N> for $name:ident {
            type Output = N $(:: $result:ident)?;
            $($item:item)*
        }
    )*) => {
        $crate::catalogue::catalogue!(Reduction, Backend: $($name $family),*);

        $(
            $(#[$doc])*
            impl<$N: $family> Reducer<$N> for $name {
                type Output = $N $(:: $result)?;
                $($item)*
            }
        )*

        const RESULTS: &[$crate::Role] = &[$($crate::typing::role!($($result)?)),*];
    };
}
pub(crate) use reductions;
