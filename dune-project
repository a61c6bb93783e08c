(lang dune 3.22)

(name nx_array)

(version 0.1.0)

(license ISC)

(authors "The nx_array authors")

(maintainers "The nx_array authors")

(generate_opam_files true)

(package
 (name nx_array)
 (synopsis "Strided arrays that native code can touch safely, at memory speed")
 (description
  "Strided arrays of 21 dtypes, down to one bit, with a door through which C and Rust kernels claim all their operands or none. On that stand SIMD kernels, atomics, checkpoints, streaming, a kernel language and a CUDA device.")
 (depends
  (ocaml
   (>= 5.3.0))
  base-threads
  base-unix
  conf-rust-2024))
