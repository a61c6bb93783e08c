(** Named arrays, read one at a time. One that cannot be read spoils no other.
*)

type t

val open_ : ?mode:Load_mode.load_mode -> string -> t
(** [open_ path] is the arrays of a safetensors or npz file, of the shards that
    a [model.safetensors.index.json] names, or of the model in a folder. It
    reads only headers, and keeps no file open. [mode], which defaults to
    [Copy], is how {!find} will load.

    @raise Errors.Bad_file
      if a file is malformed, if an index names a shard that is missing, is
      outside its folder or lacks one of its arrays, or if a folder has no model
      or several.
    @raise Sys_error if [path] cannot be opened.
    @raise Invalid_argument for an npz file with [Open_in_place]. *)

val names : t -> string list
(** [names c] is in the order of the file's header. Shards come in the order of
    their paths. *)

val describe : t -> string -> string * int array
(** [describe c name] is the dtype as the file spells it, such as ["BF16"] or
    ["<f4"], and the shape. It works for each of {!names}: an npz member that is
    no npy file is so many ["bytes"].

    @raise Invalid_argument as {!find} does. *)

val find : t -> string -> Strided.any
(** [find c name] loads that array, anew at each call. No [tidy] frees it.

    @raise Invalid_argument with the nearest names, if [c] lacks [name].
    @raise Errors.Bad_file
      if the array is damaged or has a dtype that {!Dtype} lacks, or if its file
      has been replaced or resized since {!open_}. Except with [Open_in_place],
      any write to the file counts as that. *)

val get :
  ?device:Device.t -> ('v, 's) Dtype.t -> t -> string -> ('v, 's) Strided.t
(** [get dtype c name] is {!find} in [dtype]. A float dtype converts to any
    other, and an integer dtype to any that holds all its values. Without
    [device], the array stays where the mode put it, or is on the host if it was
    converted.

    @raise Invalid_argument
      for any other conversion. Use {!find}, and then [bitcast] or [Ops.cast].
*)

val metadata : t -> (string * string) list
(** [metadata c] is the free-form entries of the safetensors headers. Where
    shards disagree, the first decides. *)
