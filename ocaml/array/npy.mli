(** NumPy's formats: one array in an npy file, or several in an npz archive.

    NumPy lacks [Bfloat16] and the 8- and 4-bit floats and 4-bit integers. They
    are written as ml_dtypes writes them: as raw bytes, with a byte for each
    4-bit element. [Bit] is written as NumPy's bool, and loads as [Bool].

    A file that is malformed, truncated or foreign is [Bad_file], and so is one
    of objects, strings or records: nothing is unpickled. One that cannot be
    opened or mapped is [Sys_error]. A writer fills a temporary file, and
    renames it only on success. *)

val load :
  ?mode:Load_mode.load_mode -> ?dtype:Dtype.any -> string -> Strided.any
(** [load path] is the file's array. [mode] defaults to [Copy]. Fortran order
    gives a strided view, and so do 4-bit elements in every mode but [Copy].
    [dtype] names the elements where the file only says "raw bytes"; without it,
    such a file is [Bad_file].

    @raise Invalid_argument if the file's elements cannot be [dtype]. *)

val save : string -> ('v, 's) Strided.t -> unit
(** [save path a] writes an array of any layout and device, in C order. *)

val write :
  string -> ('v, 's) Dtype.t -> int array -> (('v, 's) Strided.t -> 'a) -> 'a
(** [write path dtype shape f] is [f a], where [a] is off the host, lies in the
    new file and starts as zeros. When [f] returns, [a] is dead, and the file
    takes [path] once the writes pending on it have ended. If [f] raises, [path]
    is unchanged.

    @raise Errors.Lost if work on [a] failed. [path] is then unchanged. *)

val load_npz : string -> (string * Strided.any) list
(** [load_npz path] is a copy of each array, in the archive's order, named
    without [".npy"]. Members may be stored or deflated. One of raw bytes is
    [Bad_file], unless {!save_npz} wrote it. *)

val save_npz : ?compress:bool -> string -> (string * Strided.any) list -> unit
(** [save_npz path arrays] writes arrays of any layout and device. [compress]
    deflates them, and defaults to [false].

    @raise Invalid_argument
      before any write, if a name is repeated, is not UTF-8, has a NUL or takes
      more than 65,000 bytes. *)
