//! The safetensors format: a length, a JSON header, then the tensors with no gaps.

pub(crate) mod header;
mod json;
mod tensors;

pub use json::Metadata;
pub(crate) use json::TensorInfo;
pub use tensors::{load, metadata, writer};
