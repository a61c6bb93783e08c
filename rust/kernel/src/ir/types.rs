//! The language's types. A scalar type is a dtype: any may be loaded, stored and cast, and a few
//! have arithmetic.

use super::{MAX_DEPTH, Unique};
use nx_array_core::dtype::DTYPES;
use nx_array_core::layout::check_rank;
use nx_array_core::{Dtype, Kind, Result, invalid, require};
use std::sync::{Arc, OnceLock};

const MAX_COMPOSITE_BYTES: usize = 4096;
const MAX_MEMBERS: usize = 1024;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Unit,
    Scalar(Dtype),
    Composite(Unique<Composite>),
    Array(Arc<ArrayType>),
}

pub const I32: Type = Type::Scalar(Dtype::Int32);
pub const I64: Type = Type::Scalar(Dtype::Int64);
const F32: Type = Type::Scalar(Dtype::Float32);
pub const BOOL: Type = Type::Scalar(Dtype::Bool);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Device { is_written: bool },
    Threadgroup { len: usize },
    Private { len: usize },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ArrayType {
    pub element: Type,
    pub space: Space,
    /// `None` for a flat array. One with a rank has any strides, and is indexed by coordinates.
    pub rank: Option<usize>,
}

pub type Member = (String, Type);

pub struct Case {
    pub name: String,
    pub members: Vec<Member>,
}

/// A record, which has one case and no tag, or a variant. Laid out as in C.
pub struct Composite {
    pub name: String,
    pub is_variant: bool,
    pub cases: Vec<Case>,
    pub bytes: usize,
    pub alignment: usize,
    /// Whether it is aligned to its size, so that a GPU moves it with one instruction.
    pub is_vector: bool,
    depth: usize,
}

/// The size and alignment of a C struct, given those of its members.
fn struct_footprint(members: impl Iterator<Item = (usize, usize)>) -> (usize, usize) {
    let (end, alignment) = members.fold((0usize, 1), |(end, most), (bytes, own)| {
        (end.next_multiple_of(own) + bytes, own.max(most))
    });
    (end.next_multiple_of(alignment), alignment)
}

impl Type {
    pub fn composite(name: &str, is_variant: bool, cases: Vec<Case>) -> Result<Type> {
        Ok(Type::Composite(Unique::new(Composite::new(name, is_variant, cases)?)))
    }

    /// The record of two scalars. It is the same type each time.
    pub fn pair(first: &Type, second: &Type) -> Result<Type> {
        const COUNT: usize = DTYPES.len();
        static PAIRS: [[OnceLock<Type>; COUNT]; COUNT] =
            [const { [const { OnceLock::new() }; COUNT] }; COUNT];
        let scalars = first.dtype().zip(second.dtype());
        let (a, b) = scalars.ok_or_else(|| invalid!("a pair cannot hold {first} and {second}"))?;
        let members = vec![("first".into(), first.clone()), ("second".into(), second.clone())];
        let made = Type::composite("pair", false, vec![Case { name: String::new(), members }])?;
        Ok(PAIRS[a as usize][b as usize].get_or_init(|| made).clone())
    }

    /// A record of `len` elements, where that is a power of two.
    pub fn vector(element: Dtype, len: usize) -> Result<Type> {
        let members = (0..len).map(|_| ("element".into(), Type::Scalar(element))).collect();
        let plain = Composite::new("vector", false, vec![Case { name: String::new(), members }])?;
        Ok(Type::Composite(Unique::new(Composite {
            alignment: plain.bytes.min(16),
            is_vector: true,
            ..plain
        })))
    }

    pub fn array(element: Type, space: Space) -> Result<Type> {
        require!(element.is_storable(), "an array cannot hold {element}");
        if let Space::Threadgroup { len } | Space::Private { len } = space {
            require!(
                (1..=1 << 20).contains(&len),
                "an array's length must be from 1 to 2^20, not {}",
                len as i64
            );
        }
        Ok(Type::Array(Arc::new(ArrayType { element, space, rank: None })))
    }

    pub fn shaped(element: Type, is_written: bool, rank: usize) -> Result<Type> {
        require!(element.dtype().is_some(), "a shaped array cannot hold {element}");
        check_rank(rank)?;
        let space = Space::Device { is_written };
        Ok(Type::Array(Arc::new(ArrayType { element, space, rank: Some(rank) })))
    }

    pub fn dtype(&self) -> Option<Dtype> {
        if let Type::Scalar(dtype) = self { Some(*dtype) } else { None }
    }

    pub fn as_array(&self) -> Option<&ArrayType> {
        if let Type::Array(array) = self { Some(array) } else { None }
    }

    /// `None` unless it is a shaped array.
    pub fn rank(&self) -> Option<usize> {
        self.as_array()?.rank
    }

    pub fn is_variant(&self) -> bool {
        matches!(self, Type::Composite(composite) if composite.is_variant)
    }

    pub fn is_device_array(&self) -> bool {
        matches!(self.as_array(), Some(ArrayType { space: Space::Device { .. }, .. }))
    }

    pub fn is_storable(&self) -> bool {
        matches!(self, Type::Scalar(_) | Type::Composite(_))
    }

    /// Whether it has integer arithmetic.
    pub fn is_integer(&self) -> bool {
        matches!(self.dtype(), Some(Dtype::Int32 | Dtype::Uint32 | Dtype::Int64 | Dtype::Uint64))
    }

    /// Whether it has float arithmetic.
    pub fn is_float(&self) -> bool {
        matches!(self.dtype(), Some(Dtype::Float16 | Dtype::Float32 | Dtype::Float64))
    }

    /// The types of a case's members. A complex number is a record of its two parts.
    pub fn members(&self, case: usize) -> Option<Vec<Type>> {
        match self {
            Type::Composite(composite) => {
                Some(composite.cases.get(case)?.members.iter().map(|(_, ty)| ty.clone()).collect())
            }
            Type::Scalar(Dtype::Complex64) if case == 0 => Some(vec![F32; 2]),
            Type::Scalar(Dtype::Complex128) if case == 0 => {
                Some(vec![Type::Scalar(Dtype::Float64); 2])
            }
            _ => None,
        }
    }

    /// The size and the alignment of a member of this type, where a truth value is a 4-byte int.
    pub fn footprint(&self) -> (usize, usize) {
        match self {
            Type::Unit => (0, 1),
            Type::Scalar(dtype) if dtype.kind() == Kind::Boolean => (4, 4),
            Type::Scalar(dtype) => (dtype.width(), dtype.alignment()),
            Type::Composite(composite) => (composite.bytes, composite.alignment),
            Type::Array(array) => match array.space {
                Space::Device { .. } => (8, 8),
                Space::Threadgroup { len } | Space::Private { len } => {
                    (len * array.element.element_footprint().0, 8)
                }
            },
        }
    }

    /// The size and the alignment of an array's element of this type. A sub-byte one is counted as
    /// the byte that holds it.
    pub fn element_footprint(&self) -> (usize, usize) {
        self.dtype().map_or(self.footprint(), |dtype| (dtype.width(), dtype.alignment()))
    }
}

impl Composite {
    fn new(name: &str, is_variant: bool, cases: Vec<Case>) -> Result<Composite> {
        let members = || cases.iter().flat_map(|case| &case.members).map(|(_, ty)| ty);
        require!(
            members().count() + cases.len() <= MAX_MEMBERS,
            "type {name:?} has more than {MAX_MEMBERS} members"
        );
        require!(members().all(Type::is_storable), "a member of type {name:?} is unit");
        require!(is_variant || members().count() > 0, "record {name:?} has no member");
        let of_case =
            |case: &Case| struct_footprint(case.members.iter().map(|(_, ty)| ty.footprint()));
        let union =
            cases.iter().map(of_case).fold((0, 1), |all, own| (own.0.max(all.0), own.1.max(all.1)));
        let (bytes, alignment) =
            struct_footprint(is_variant.then_some((4, 4)).into_iter().chain([union]));
        let inner =
            members().map(|ty| if let Type::Composite(inner) = ty { inner.depth } else { 0 });
        let depth = 1 + inner.max().unwrap_or(0);
        require!(
            bytes <= MAX_COMPOSITE_BYTES,
            "type {name:?} takes more than {MAX_COMPOSITE_BYTES} bytes"
        );
        require!(depth <= MAX_DEPTH, "type {name:?} nests more than {MAX_DEPTH} deep");
        Ok(Composite {
            name: name.into(),
            is_variant,
            cases,
            bytes,
            alignment,
            is_vector: false,
            depth,
        })
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Type::Unit => f.write_str("unit"),
            Type::Scalar(dtype) => dtype.fmt(f),
            Type::Composite(composite) => f.write_str(&composite.name),
            Type::Array(array) => write!(f, "an array of {}", array.element),
        }
    }
}
