//! The safetensors format: a length, a JSON header, then the tensors with no gaps.

mod header;
mod json;
mod tensors;

pub use json::Metadata;
pub use tensors::{load, metadata, writer};
