//! NumPy's formats: one array in an npy file, and several in an npz archive.

pub mod archive;
mod directory;
mod header;
mod reading;
mod single;

pub use single::{load, writer};
