(** Ranges of bytes of a memory.

    {1:life The life of a memory}

    A memory is one allocation, mapped range or opened range, and all its
    buffers share its claims. {!free} and [donate] kill every buffer made
    before, and using a dead one is [Refused]. Death is at once, but the bytes
    stay until the last claim and pending work have ended, and the last Bigarray
    and [Atomic] handle over them has been collected. A memory that is never
    freed goes back when it is collected.

    [compare], [( = )] and [Marshal] raise on buffers, and so on arrays. *)

type t

(** What may be done to the bytes. *)
type access = Read | Read_write

val create : ?device:Device.t -> ?align:int -> int -> t
(** [create n] is [n] fresh bytes, with unspecified contents. [align] defaults
    to 64.

    @raise Invalid_argument
      if [n] is negative, [align] is not a power of two up to 2{^ 30}, or
      [device] is a file. *)

val map_file : ?access:access -> string -> t
(** [map_file path] is the whole file, on the host. [access] defaults to [Read].
    The process dies if the file is truncated, or its disk fills, while it is
    mapped; {!open_file} has no such risk.

    @raise Sys_error
      if [path] is not a regular file that can be opened, or if live buffers
      have nearly all the mappings that the system allows. *)

val open_file : ?access:access -> string -> t
(** [open_file path] is the whole file, off the host. [access] defaults to
    [Read]. A write to it touches only its own elements, so processes may fill
    different parts of one file.

    @raise Sys_error if [path] is not a regular file that can be opened. *)

val of_string : string -> t
(** [of_string s] is a copy of [s]. *)

val to_string : t -> string
(** [to_string b] is a copy of [b], from any device. *)

type bigstring :=
  (char, Bigarray.int8_unsigned_elt, Bigarray.c_layout) Bigarray.Array1.t

val of_bigstring : bigstring -> t
(** [of_bigstring s] shares the bytes of [s], and keeps them alive. *)

val to_bigstring : t -> bigstring
(** [to_bigstring b] shares the bytes of [b], and holds a claim on them until it
    and all its subarrays are collected.

    @raise Errors.Refused
      if [b] is read-only, off the host, dead, or held or lent exclusively. *)

val address : t -> nativeint
(** [address b] is [b]'s first byte, as its device addresses it. Foreign code
    may use it under a claim or a [Work].

    @raise Errors.Refused if [b] is dead. *)

val length : t -> int
(** [length b] is the number of bytes. *)

val device : t -> Device.t
(** [device b] is where the bytes are. *)

val access : t -> access
(** [access b] is whether [b] may be written. *)

val read_only : t -> t
(** [read_only b] is the same bytes, with access [Read]. *)

val view : t -> first:int -> length:int -> t
(** [view b ~first ~length] is that range of [b], on the same memory.

    @raise Invalid_argument if the range is not inside [b]. *)

val overlaps : t -> t -> bool
(** [overlaps a b] is whether both are alive and share a byte, even through
    different memories. *)

val wait : t -> access -> unit
(** [wait b Read] returns after the pending writes to [b], and
    [wait b Read_write] after all its pending work.

    @raise Errors.Lost if work that wrote to [b] has failed. *)

val dead : t -> string option
(** [dead b] is why [b] died: ["freed"], a donation's reason, or the end of a
    scope. *)

val free : t -> unit
(** [free b] kills [b]'s whole memory: see {!life}. It does nothing if [b] is
    dead, and never waits for work.

    @raise Errors.Refused if another buffer holds the memory exclusively. *)
