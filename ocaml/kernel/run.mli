(** Running, printing and inspecting kernels. [Nx_array_kernel] includes this
    module.

    A kernel runs on the device that its arrays are on. It enters by the door,
    so it may raise [Nx_array.Refused] or [Nx_array.Lost]. On the host, its
    first run compiles it with [$CC], or else [cc]; a compiler that is missing
    or fails is [Sys_error]. [Ahead] compiles it with the program instead. *)

(** One for each parameter, in order. *)
type argument =
  | Array : ('v, 's) Nx_array.t -> argument
  | Int of int  (** For an [i32] or an [i64]. *)
  | Float of float  (** For any float. *)
  | Bool of bool

val apply : Language.map -> out:('v, 's) Nx_array.t -> argument list -> unit
(** [apply map ~out arguments] stores the map's value, cast to [out]'s dtype, in
    each element of [out]. The arrays may have any layouts and dtypes, and
    broadcast to [out], which may be one of them. A map that has reductions
    takes them over all the axes: see [Maps.apply].

    @raise Invalid_argument if the arguments do not fit the parameters. *)

val launch :
  Language.kernel -> grid:int array -> ?group:int array -> argument list -> unit
(** [launch kernel ~grid ~group arguments] runs one thread for each point of
    [grid], in any order. Both are one to three sizes in threads, x first.
    [group] has at most 1024, and defaults to [[|256|]], or to [[|32; 8|]] for a
    grid of more axes. A kernel with a barrier or a threadgroup array needs a
    grid of whole groups.

    Nothing outside an array is ever touched. An access that surely leaves its
    array is refused before anything runs. One that is not {!proved} is checked
    as it runs: outside, it reads zero or writes nothing, and the launch raises
    once it has ended.

    @raise Invalid_argument
      naming such an access, or if the arguments do not fit the parameters. *)

val proved :
  Language.kernel ->
  grid:int array ->
  ?group:int array ->
  argument list ->
  bool list
(** [proved] checks a {!launch}, and does not run it. For each access of
    {!report}, it says whether that would run with no check. [Bounds.report]
    says why not. *)

(** How an index moves from one thread to the next along x. *)
type pattern =
  | Uniform  (** It does not. *)
  | Contiguous
  | Strided of string  (** By this many elements. *)
  | Irregular

type access = private { element : string; is_write : bool; pattern : pattern }

val report : Language.kernel -> access list
(** [report kernel] is its array accesses. *)

val pp_access : Format.formatter -> access -> unit
(** [pp_access] prints one line. *)

type dialect = C | Cuda | Metal

(** What one of Metal's buffers holds, by its parameter's name. *)
type binding =
  | Elements of string
  | Length of string  (** An array's, as a 64-bit integer. *)
  | Value of string
      (** A value, or an extent. A shaped array ["a"] also has the 64-bit
          ["a.offset"], ["a.extent0"], ... and ["a.stride0"], .... *)

type source = private {
  text : string;
  entry : string;  (** The function to launch. *)
  options : string list;  (** What its compiler must be given. *)
  bindings : binding list;  (** By buffer index. Empty but for Metal. *)
}

val source : dialect -> Language.kernel -> source
(** [source dialect kernel] is self-contained text, with every access checked.
    It is the same on every call.

    @raise Invalid_argument
      saying where, if [Metal] meets [f64], an atomic on a float or an [i64],
      a store narrower than a byte, or more than 31 buffers. *)

val of_map : Language.map -> Language.kernel
(** [of_map map] is [map] as a kernel, for {!source}: its parameters are the
    output and then [map]'s, as contiguous arrays of their own types, and thread
    x computes element x.

    @raise Invalid_argument if it has a reduction, an index or several outputs.
*)
