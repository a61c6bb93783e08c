(** The safetensors format.

    A file that is malformed, truncated or foreign, or that has a dtype which
    {!Dtype} lacks, is [Bad_file]. One that cannot be opened is [Sys_error]. A
    writer fills a temporary file, and renames it only on success. *)

val load : ?mode:Load_mode.load_mode -> string -> (string * Strided.any) list
(** [load path] is the tensors, in the header's order. [mode] defaults to
    [Copy]. *)

val metadata : string -> (string * string) list
(** [metadata path] is the header's free-form entries. *)

val save :
  ?metadata:(string * string) list ->
  string ->
  (string * Strided.any) list ->
  unit
(** [save path tensors] writes arrays of any layout and device, in C order.

    @raise Invalid_argument
      before any write, if a name is repeated, is ["__metadata__"] or is not
      UTF-8, if the format lacks a dtype ([Int4], [Uint4], [Bit], [Complex128]),
      or if a [Float4_e2m1fn] tensor has an odd number of elements. *)

val write :
  ?metadata:(string * string) list ->
  string ->
  (string * Dtype.any * int array) list ->
  ((string * Strided.any) list -> 'a) ->
  'a
(** [write path tensors f] is [f arrays], where [arrays] are off the host, lie
    in the new file, start as zeros and come in the order of [tensors]. When [f]
    returns they are dead, and the file takes [path] once the writes pending on
    them have ended. If [f] raises, [path] is unchanged.

    @raise Invalid_argument as {!save} does.
    @raise Errors.Lost if work on an array failed. [path] is then unchanged. *)
