//! Sharing arrays with other libraries, by DLPack.

mod abi;
mod deleters;
mod export;
mod import;

pub use abi::ManagedTensor;
pub use export::export;
pub use import::{Takeover, import};
