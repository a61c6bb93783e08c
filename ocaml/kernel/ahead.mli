(** Compiling host kernels when a program is built, so that it runs with no C
    compiler, no cache and no writable folder. docs/kernel-language.md has the
    dune rule. *)

val compile :
  ?kernels:Language.kernel list -> ?maps:Language.map list -> string -> unit
(** [compile ~kernels ~maps path] writes an object file, with [$CC] or else
    [cc]. A native program that links it finds its code there whenever it runs a
    kernel or a map that is built in the same way. Any other is compiled on its
    first run, as usual.

    The object has code for each instruction set of this architecture. A kernel
    is there with no check on any affine access, and with every access checked.
    A launch takes the first if it has proved them all.

    @raise Sys_error if the compiler is missing or fails.
    @raise Invalid_argument if there is nothing to compile. *)
