(** Built-in kernels, on the host or on one GPU.

    Each returns [out] if it is given, and otherwise a fresh contiguous array.
    Inputs broadcast by NumPy's rule, and [out] does not. An elementwise
    kernel's [out] may be one of its inputs.

    Integer arithmetic wraps. Floats narrower than 32 bits compute in [Float32]
    and round once. Results do not depend on the number of threads or on the
    instruction set, the payloads of NaNs aside.

    Shapes that do not fit, and any other overlap with [out], are [Refused]. An
    operation that means nothing for a dtype is [Invalid_argument]: {!sub},
    {!div} and {!neg} on [Bool] and [Bit], and order on complex numbers. So are
    operands on different devices. *)

type ('v, 's) t := ('v, 's) Strided.t
type ('v, 's) unary := ?out:('v, 's) t -> ('v, 's) t -> ('v, 's) t

type ('v, 's) binary :=
  ?out:('v, 's) t -> ('v, 's) t -> ('v, 's) t -> ('v, 's) t

type mask := (bool, Dtype.bool_elt) t
type positions := (int64, Bigarray.int64_elt) t
type ('v, 's) test := ?out:mask -> ('v, 's) t -> ('v, 's) t -> mask

type ('v, 's) reduce :=
  ?out:('v, 's) t ->
  ?axes:int list ->
  ?keep_dims:bool ->
  ('v, 's) t ->
  ('v, 's) t

(** {1 Moving elements} *)

val fill : ('v, 's) t -> 'v -> unit
(** [fill a x] stores [x] in every element of [a]. *)

val cast : ?out:('w, 'r) t -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t
(** [cast dtype a] is [a] converted. A float converts as in {!Dtype.of_float},
    and an integer rounds once to a float and keeps its low bits in an integer.
    A complex number gives its real part, but is true if either part is not
    zero. *)

val concat : ?out:('v, 's) t -> axis:int -> ('v, 's) t list -> ('v, 's) t
(** [concat ~axis pieces] is any number of [pieces], end to end along [axis].
    Their other extents must be equal.

    @raise Invalid_argument if there is no piece, or no such axis. *)

val where : ?out:('v, 's) t -> mask -> ('v, 's) t -> ('v, 's) t -> ('v, 's) t
(** [where mask a b] is [a] where [mask] is true, and [b] elsewhere. *)

(** {1 Elementwise} *)

val add : ('v, 's) binary
(** [add a b] is [a + b], and "or" on truth values. *)

val sub : ('v, 's) binary
(** [sub a b] is [a - b]. *)

val mul : ('v, 's) binary
(** [mul a b] is [a * b], and "and" on truth values. *)

val div : ('v, 's) binary
(** [div a b] is [a / b]. Integer division truncates, and by zero gives 0. *)

val minimum : ('v, 's) binary
(** [minimum a b] is the lesser, or NaN if either is. [-0.] is below [0.], and
    [false] below [true]. *)

val maximum : ('v, 's) binary
(** [maximum a b] is the greater, in {!minimum}'s order, or NaN if either is. *)

val neg : ('v, 's) unary
(** [neg a] is [-a]. *)

val abs : ('v, 's) unary
(** [abs a] is the magnitude. A complex one has imaginary part 0. *)

val sqrt : (float, 's) unary
(** [sqrt a] is the square root. *)

val round : (float, 's) unary
(** [round a] is the nearest integer, ties to even. *)

val floor : (float, 's) unary
(** [floor a] is the greatest integer that is not above [a]. *)

val equal : ('v, 's) test
(** [equal a b] is [a = b] as numbers: NaN equals nothing, and [0. = -0.]. *)

val less : ('v, 's) test
(** [less a b] is [a < b]. *)

(** {1 Reductions}

    [axes] defaults to all of them. With [keep_dims], which defaults to [false],
    the reduced axes stay, with extent 1. An axis that is repeated or missing is
    [Invalid_argument]. *)

val sum :
  ?out:('w, 'r) t ->
  ?axes:int list ->
  ?keep_dims:bool ->
  ('w, 'r) Dtype.t ->
  ('v, 's) t ->
  ('w, 'r) t
(** [sum dtype a] adds [a]'s elements into [dtype], with no cast copy:
    [sum Int64] counts a [Bit] mask and totals a [Uint8] image. Each element is
    first converted as by {!cast}, to [Float32] if [dtype] is a narrower float.
    Float sums are pairwise, in an order that depends on [a]'s layout alone. The
    sum of nothing is zero.

    @raise Invalid_argument if [dtype] is [Bool] or [Bit]. *)

val min : ('v, 's) reduce
(** [min a] reduces by {!minimum}.

    @raise Invalid_argument if a reduced axis is empty. *)

val max : ('v, 's) reduce
(** [max a] reduces by {!maximum}.

    @raise Invalid_argument if a reduced axis is empty. *)

val argmax :
  ?out:positions -> ?axis:int -> ?keep_dims:bool -> ('v, 's) t -> positions
(** [argmax ~axis a] is the position along [axis] of the first NaN, or else of
    the first of the greatest elements. The two zeros tie. With no [axis], it is
    the position among all the elements, in C order.

    @raise Invalid_argument if there is no element to choose from. *)
