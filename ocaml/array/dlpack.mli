(** Sharing arrays with other libraries, with no copy, on the host or a GPU.

    A tensor is the address of a [DLManagedTensorVersioned], of version 1. *)

val export : ('v, 's) Strided.t -> nativeint
(** [export a] is a tensor over [a]'s elements, once their pending work has
    ended. It holds a claim until its deleter is called, which any thread may
    do. It has strides, and is flagged read-only if [a] is.

    @raise Errors.Refused
      if [a] is dead, in an opened file, or held or lent exclusively.
    @raise Invalid_argument if [a] starts inside a byte. *)

val unsafe_import : nativeint -> Strided.any
(** [unsafe_import tensor] is the array over [tensor]'s elements. It takes
    [tensor] over, unless it raises. The producer's work on a GPU must have
    ended, or be on the default stream. The lanes of a vector type become a last
    axis.

    Once the array is freed or collected, and its pending work has ended, the
    deleter runs once, on a thread of the library's that has no domain lock. No
    [tidy] frees the array.

    It is unsafe because it trusts the address, and the pointers and the strides
    that it finds there. If those are wrong, the process may crash.

    @raise Invalid_argument
      if [tensor] is malformed or misaligned, or has a version, a dtype or a
      device that this library lacks. *)
