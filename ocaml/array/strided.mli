(** Arrays, their views and their copies. [Nx_array] includes this module.

    Whatever reads or writes elements passes the door, so it may raise [Refused]
    or [Lost], and waits for pending work. A negative axis counts from the end.
    An OCaml [int] outside its dtype's range is never stored: it is
    [Invalid_argument]. A [float] is stored as {!Dtype.of_float} rounds it. *)

type ('v, 's) t = private {
  dtype : ('v, 's) Dtype.t;
  layout : Layout.t;
  buffer : Buffer.t;
}
(** Elements of [dtype], at the positions that [layout] gives in [buffer]. *)

(** An array whose dtype is known only at run time. *)
type any = Any : ('v, 's) t -> any [@@unboxed]

(** {1 Making arrays}

    A fresh array is contiguous and aligned to 64 bytes. A shape that
    {!Layout.contiguous} refuses is [Invalid_argument]. *)

val v : ('v, 's) Dtype.t -> Layout.t -> Buffer.t -> ('v, 's) t
(** [v dtype layout buffer] is the array of these parts. [buffer] may be dead.

    @raise Invalid_argument
      if [layout] leaves [buffer], or [buffer] is not aligned for [dtype]. *)

val create : ?device:Device.t -> ('v, 's) Dtype.t -> int array -> ('v, 's) t
(** [create dtype shape] is a fresh array with unspecified elements. *)

val zeros : ?device:Device.t -> ('v, 's) Dtype.t -> int array -> ('v, 's) t
(** [zeros dtype shape] is a fresh array of zeros. *)

val full : ?device:Device.t -> ('v, 's) Dtype.t -> int array -> 'v -> ('v, 's) t
(** [full dtype shape x] is a fresh array of [x]. *)

val scalar : ('v, 's) Dtype.t -> 'v -> ('v, 's) t
(** [scalar dtype x] is a fresh host array of rank 0. Any such array may be an
    input of [Ops] beside a GPU's arrays: it travels as an argument of the
    launch. *)

val arange :
  ?device:Device.t ->
  ?start:int ->
  ?step:int ->
  ('v, 's) Dtype.t ->
  int ->
  ('v, 's) t
(** [arange ~start ~step dtype stop] is a fresh vector of the integers from
    [start], which defaults to 0, by [step], which defaults to 1, that come
    before [stop]. Each rounds once to a float dtype.

    @raise Invalid_argument
      if [step] is 0, if a value is outside an integer [dtype], or if [dtype] is
      [Bool] or [Bit]. *)

val linspace :
  ?device:Device.t ->
  (float, 's) Dtype.t ->
  float ->
  float ->
  int ->
  (float, 's) t
(** [linspace dtype first last count] is a fresh vector of [count] evenly spaced
    numbers, with both ends. They are computed in [Float64]. If [count] is 1, it
    holds [first]. *)

val init : ('v, 's) Dtype.t -> int array -> (int array -> 'v) -> ('v, 's) t
(** [init dtype shape f] is a fresh array of [f i] at each index [i], in C
    order. [f] may keep [i]. *)

val of_array : ('v, 's) Dtype.t -> int array -> 'v array -> ('v, 's) t
(** [of_array dtype shape values] is a fresh array of [values], in C order.

    @raise Invalid_argument if their number is not the shape's. *)

(** {1 Elements and parts} *)

val get : ('v, 's) t -> int array -> 'v
(** [get a i] is the element at index [i].

    @raise Invalid_argument if [i] is out of bounds. *)

val set : ('v, 's) t -> int array -> 'v -> unit
(** [set a i x] stores [x] at index [i].

    @raise Invalid_argument if [i] is out of bounds. *)

val dtype : ('v, 's) t -> ('v, 's) Dtype.t
(** [dtype a] is [a.dtype]. *)

val layout : ('v, 's) t -> Layout.t
(** [layout a] is [a.layout]. *)

val buffer : ('v, 's) t -> Buffer.t
(** [buffer a] is [a.buffer]. *)

val device : ('v, 's) t -> Device.t
(** [device a] is its buffer's device. *)

val shape : ('v, 's) t -> int array
(** [shape a] is a fresh array of the extents. *)

val rank : ('v, 's) t -> int
(** [rank a] is the number of axes. *)

val numel : ('v, 's) t -> int
(** [numel a] is the number of elements. *)

val dim : ('v, 's) t -> int -> int
(** [dim a axis] is the extent of [axis].

    @raise Invalid_argument if [a] has no such axis. *)

val expect : ('v, 's) Dtype.t -> any -> ('v, 's) t
(** [expect dtype (Any a)] is [a].

    @raise Invalid_argument if [a] has another dtype. *)

val equal : ('v, 's) t -> ('v, 's) t -> bool
(** [equal a b] is whether two host arrays have one shape and the same bits in
    each element. So NaN equals itself, and [0.] is not [-0.]. *)

val donate : why:string -> ('v, 's) t -> ('v, 's) t option
(** [donate ~why a] is the one live array on [a]'s memory: every earlier buffer
    is dead, for the reason [why], of which 64 KiB are kept. It is [None] when
    {!Claim.exclusive} would be. Another mapping of the same file is another
    memory, and still reaches the bytes.

    @raise Errors.Refused if [a] is dead. *)

(** {1 Views}

    A view shares its array's buffer. None copies. A movement that does not fit
    the array is [Invalid_argument]. *)

val move : Move.t -> ('v, 's) t -> ('v, 's) t option
(** [move m a] is [a] after [m], or [None] for a reshape that needs a copy. *)

val reshape : int array -> ('v, 's) t -> ('v, 's) t
(** [reshape shape a] is [a]'s elements, in C order, with [shape]. One extent
    may be [-1], and is then inferred.

    @raise Invalid_argument if only a copy would do. *)

val permute : int array -> ('v, 's) t -> ('v, 's) t
(** [permute p a] has [a]'s axis [p.(i)] as its axis [i]. *)

val transpose : ('v, 's) t -> ('v, 's) t
(** [transpose a] has [a]'s axes in reverse. *)

val swap_axes : int -> int -> ('v, 's) t -> ('v, 's) t
(** [swap_axes i j a] has [a]'s axes [i] and [j] exchanged. *)

val unsqueeze : axis:int -> ('v, 's) t -> ('v, 's) t
(** [unsqueeze ~axis a] has one more axis, of extent 1, which is [axis] of the
    result. *)

val broadcast : int array -> ('v, 's) t -> ('v, 's) t
(** [broadcast shape a] repeats [a] to fill [shape], by NumPy's rule. *)

val index : axis:int -> int -> ('v, 's) t -> ('v, 's) t
(** [index ~axis i a] is [a] at [i] on [axis], without that axis. A negative [i]
    counts from the end. *)

val slice :
  axis:int -> ?start:int -> ?stop:int -> ?step:int -> ('v, 's) t -> ('v, 's) t
(** [slice ~axis ~start ~stop ~step a] is what Python writes [start:stop:step]
    on [axis]. *)

val bitcast : ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t
(** [bitcast dtype a] is [a]'s bits read as [dtype]. A narrower [dtype] appends
    an axis, and a wider one consumes the last. [a] may be dead.

    @raise Invalid_argument
      if the last axis does not hold exactly one whole, aligned [dtype]. *)

(** {1 Copies}

    Copies are bit for bit, between any layouts and any two devices. If a device
    fails during one, it is [Lost]. *)

val copy : ('v, 's) t -> ('v, 's) t
(** [copy a] is a fresh array of [a]'s elements, on [a]'s device, or on the host
    if that is a file. *)

val contiguous : ('v, 's) t -> ('v, 's) t
(** [contiguous a] is [a] itself if it is in C order, and otherwise [copy a]. *)

val to_device : Device.t -> ('v, 's) t -> ('v, 's) t
(** [to_device d a] is a fresh array of [a]'s elements on [d], even if [a] is
    there already. *)

val transfer : src:('v, 's) t -> dst:('v, 's) t -> unit
(** [transfer ~src ~dst] copies [src] into [dst], which has its shape. *)

(** {1 Bigarrays}

    Both directions share the bytes and keep them alive, through [Bigarray]'s
    subarrays and reshapes too. *)

val of_bigarray : ('v, 's, Bigarray.c_layout) Bigarray.Genarray.t -> ('v, 's) t
(** [of_bigarray b] is [b] as an array.

    @raise Invalid_argument if its kind is [char], [int] or [nativeint]. *)

val to_bigarray :
  ('v, 's) Bigarray.kind ->
  ('v, 's) t ->
  ('v, 's, Bigarray.c_layout) Bigarray.Genarray.t
(** [to_bigarray kind a] is [a] as a Bigarray.

    @raise Invalid_argument if [a] is not contiguous, or its rank is above 16.
    @raise Errors.Refused as {!Buffer.to_bigstring} does. *)
