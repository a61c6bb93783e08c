//! NumPy's formats: one array in an npy file, and several in an npz archive.

pub mod archive;
mod directory;
mod header;
mod member;
mod reading;
mod single;

pub(crate) use header::MAGIC;
pub(crate) use member::Member;
pub use single::{load, writer};
